"""Cora or CiteSeer: classify the papers, predict citations, or cluster without labels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pyg_course import Settings, plots
from pyg_course.flags import exit_status, parse, pick
from pyg_course.options import ClusterOptions, DataRoot, LinkOptions, PlanetoidOptions, RunOptions

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "cora.yaml"
PICTURES = ("embedding.png", "graph.png", "learning_curves.png")


@dataclass(frozen=True)
class Goal:
    """What to learn.

    Args:
        task: The papers' topics, missing citations, or clusters.
    """

    task: Literal["nodes", "links", "cluster"] = "nodes"


def main() -> None:
    groups = [PlanetoidOptions, DataRoot, Goal, LinkOptions, ClusterOptions, RunOptions, Settings]
    values = parse(groups, __doc__, default_config=CONFIG)
    # Imported only now, so that --help and mistakes in the flags do not wait for torch.
    from pyg_course.models.structure import positions
    from pyg_course.workflows.contest import Candidate
    from pyg_course.workflows.labelled import study_nodes
    from pyg_course.workflows.published import class_names, planetoid
    from pyg_course.workflows.report import write_report
    from pyg_course.workflows.run import Run
    from pyg_course.workflows.unlabelled import COMMON_NEIGHBORS, study_clusters, study_links

    settings, graph = pick(Settings, values), planetoid(values["dataset"], values["data_root"])
    run = Run(values, values["dataset"].lower(), "python scripts/train_cora.py", PICTURES)
    network, panels = Candidate("network", settings), {"Raw features": graph.data.x.numpy()}

    if values["task"] == "links":
        result = study_links(run, graph, [COMMON_NEIGHBORS, network], pick(LinkOptions, values).top)
    elif values["task"] == "cluster":
        result = study_clusters(run, graph, network, values["clusters"])
    else:
        result = study_nodes(run, graph, [network])
    if settings.pair_loss:
        plain = study_nodes(
            run, graph, [Candidate("plain", replace(settings, pair_loss=False, label_weight=1.0))]
        )
        result.metrics["baselines"]["without the pair loss"] = {
            key: plain.metrics[key] for key in ("validation", "test")
        }
        panels["Without the pair loss"] = plain.embedding
    panels["With the pair loss" if settings.pair_loss else "Learned embedding"] = result.embedding
    run.publish(result)

    edges, topics = graph.data.edge_index, class_names(graph)
    run.draw("embedding.png", lambda path: plots.embeddings(path, panels, topics))
    run.draw(
        "graph.png",
        lambda path: plots.large_graph(path, edges.numpy(), positions(edges, len(topics), 0).numpy(), topics),
    )
    write_report(run, result)


if __name__ == "__main__":
    raise SystemExit(exit_status(main))
