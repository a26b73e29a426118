"""Cora or CiteSeer: classify the papers, predict citations, or cluster without labels."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pyg_course as pc
from pyg_course import plots, runs

CONFIG = Path(__file__).resolve().parents[1] / "configs" / "cora.yaml"
PICTURES = ("embedding.png", "graph.png", "learning_curves.png")


@dataclass(frozen=True)
class Citations:
    """The graph, and what to learn from it.

    Args:
        dataset: Cora or CiteSeer.
        data_root: Where public data lies; by default PYG_COURSE_DATA, else the user's cache folder.
        task: The papers' topics, missing citations, or clusters.
        top: For links, the new ones to list for each paper.
        clusters: For clusters, their number; chosen by modularity when not given.
    """

    dataset: str = "Cora"
    data_root: str | None = None
    task: Literal["nodes", "links", "cluster"] = "nodes"
    top: int = 10
    clusters: int | None = None


def main() -> None:
    goal, options, settings = runs.read_flags(__doc__, CONFIG, Citations, runs.RunOptions, pc.Settings)
    import torch  # only now, so that --help does not wait for it

    from pyg_course.data.graphs import read_graph
    from pyg_course.data.planetoid import load_planetoid, topics

    # Data: PyG's Planetoid graph, with its public split.
    data, target = load_planetoid(goal.dataset, goal.data_root), topics(goal.dataset)
    graph, panels = read_graph(data).named_classes(target), {"Raw features": data.x.numpy()}
    folder = runs.open_folder(
        goal.dataset.lower(), "python scripts/train_cora.py", goal, options, settings, pictures=PICTURES
    )
    seeds = options.seeds_from(settings.seed)

    def classify(name: str, settings: pc.Settings) -> runs.Trial:
        torch.manual_seed(settings.seed)

        # Model: add conv=YourLayer, or put any module with forward(x, edge_index) here.
        model = pc.NodeModel(data.num_features, target, settings)

        # Loader: the whole graph at each step, sampled neighbourhoods, or parts of a partition.
        loader: Any = None
        if settings.loader == "neighbor":
            fan_out = settings.fan_out or [10] * settings.depth or [0]
            loader = pc.neighbor_loader(data, fan_out, settings.batch_size, data.train_mask, shuffle=True)
        elif settings.loader == "cluster":
            loader = pc.cluster_loader(
                data, settings.parts, settings.parts_per_batch, shuffle=True, seed=settings.seed
            )

        history = pc.fit(
            model, data, loader, settings=settings, checkpoint=folder.checkpoint(name, settings.seed)
        )
        scores, embedding = pc.evaluate(model, data), pc.predict(model, data, embeddings=True)
        scores["test"] |= pc.separation(embedding[data.test_mask], data.y[data.test_mask])
        return runs.Trial(settings.seed, scores, model, history)

    if goal.task == "nodes":
        trials, baselines = [classify("network", replace(settings, seed=seed)) for seed in seeds], {}
        if settings.pair_loss:  # the same network without it shows what it changes
            plain = [
                classify("plain", replace(settings, seed=seed, pair_loss=False, label_weight=1.0))
                for seed in seeds
            ]
            baselines["without the pair loss"] = plain
            panels["Without the pair loss"] = pc.predict(plain[0].model, data, embeddings=True).numpy()
        result = runs.network_result(graph, data, trials[0], runs.summarise("network", trials, baselines))
    else:
        learn = predict_links if goal.task == "links" else cluster
        result = learn(graph, goal, [replace(settings, seed=seed) for seed in seeds], folder)
    runs.save(folder, result)

    # Pictures
    panels["With the pair loss" if settings.pair_loss else "Learned embedding"] = result.embedding
    names, places = (
        plots.class_names(target.classes or (), data.y),
        pc.positions(data.edge_index, data.num_nodes),
    )
    folder.draw("embedding.png", plots.embeddings, panels, names)
    folder.draw("graph.png", plots.large_graph, data.edge_index.numpy(), places.numpy(), names)
    runs.write_report(folder, result)


def predict_links(graph: Any, goal: Citations, each_seed: list[pc.Settings], folder: Any) -> Any:
    """Hide some citations from the layers, and see whether the model finds them."""
    import torch

    data, trials, counted = graph.data, [], []
    for settings in each_seed:
        split = pc.split_links(data, seed=settings.seed)
        torch.manual_seed(settings.seed)
        model = pc.LinkModel(data.num_features, settings)
        history = pc.fit(model, split, checkpoint=folder.checkpoint("network", settings.seed))
        trials.append(runs.Trial(settings.seed, pc.evaluate(model, split), model, history))
        counted.append(runs.Trial(settings.seed, pc.common_neighbor_scores(split)))

    pairs, scores = pc.top_links(pc.predict(trials[0].model, data), data.edge_index, goal.top)
    metrics = runs.summarise("network", trials, {"common neighbours": counted})
    return runs.network_result(
        graph, data, trials[0], metrics, runs.link_table(graph, pairs, scores), top=goal.top
    )


def cluster(graph: Any, goal: Citations, each_seed: list[pc.Settings], folder: Any) -> Any:
    """Learn an embedding from the edges alone. The topics only score its clusters."""
    import torch

    data, trials, found = graph.data, [], []
    for settings in each_seed:
        torch.manual_seed(settings.seed)
        model = pc.EmbeddingModel(data.num_features, settings)
        history = pc.fit(model, data, checkpoint=folder.checkpoint("network", settings.seed))
        embedding = pc.predict(model, data)
        found.append(pc.cluster_nodes(embedding, data.edge_index, goal.clusters, settings.seed))
        scores = pc.cluster_scores(embedding, found[-1].centres, data.edge_index, data.y[:, 0])
        trials.append(runs.Trial(settings.seed, {"test": scores}, model, history))

    table, metrics = runs.cluster_table(graph, found[0].groups), runs.summarise("network", trials)
    return runs.network_result(graph, data, trials[0], metrics, table, centres=found[0].centres)


if __name__ == "__main__":
    raise SystemExit(runs.exit_status(main))
