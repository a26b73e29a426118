"""Zachary's karate club: from the two leaders' clubs alone, predict the club of the other 32 members."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyg_course import Settings, plots
from pyg_course.flags import exit_status, parse, pick
from pyg_course.options import RunOptions

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "karate.yaml"
PICTURES = ("adjacency.png", "groups.png", "training.gif", "learning_curves.png")


@dataclass(frozen=True)
class Karate:
    """The labels.

    Args:
        four_groups: Train on PyG's four communities, with all 34 labels, and report training accuracy.
    """

    four_groups: bool = False


def main() -> None:
    values = parse([Karate, RunOptions, Settings], __doc__, default_config=CONFIG)
    # Imported only now, so that --help and mistakes in the flags do not wait for torch.
    from pyg_course import NodeModel, predict
    from pyg_course.data.karate import load_karate
    from pyg_course.workflows.applying import prediction_table
    from pyg_course.workflows.contest import Candidate
    from pyg_course.workflows.labelled import study_nodes
    from pyg_course.workflows.published import class_names, named
    from pyg_course.workflows.report import write_report
    from pyg_course.workflows.run import Run

    settings = pick(Settings, values)
    data, target = load_karate(values["four_groups"])
    graph, run = named(data, target), Run(values, "karate", "python scripts/karate_transductive.py", PICTURES)

    guesses: list[np.ndarray] = []

    def record(model: NodeModel) -> None:
        guesses.append(prediction_table([target], predict(model, data), graph.ids)["prediction"].to_numpy())

    result = study_nodes(
        run, graph, [Candidate(settings.conv, settings)], record if values["plots"] else None
    )
    run.publish(result)

    edges, truth, labelled = data.edge_index.numpy(), class_names(graph), data.train_mask.numpy()
    scored, score = (
        (labelled, "training accuracy") if labelled.all() else (~labelled, "unlabelled nodes right")
    )
    run.draw("adjacency.png", lambda path: plots.adjacency_matrix(path, edges, len(truth)))
    run.draw("groups.png", lambda path: plots.groups(path, edges, truth, labelled))
    run.draw("training.gif", lambda path: plots.animation(path, edges, truth, guesses, scored, score))
    write_report(run, result)


if __name__ == "__main__":
    raise SystemExit(exit_status(main))
