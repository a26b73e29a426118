"""Cora or CiteSeer: classify the papers, predict citations, or cluster without labels."""

from collections.abc import Iterable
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

    def __post_init__(self) -> None:
        for name, value in (("top", self.top), ("clusters", self.clusters)):
            if value is not None and value < 1:
                raise pc.InputError(f"--{name} is {value}, but must be at least 1")
        for name, task in (("top", "links"), ("clusters", "cluster")):
            if self.task != task and getattr(self, name) != getattr(Citations, name):
                print(f"Without effect unless --task is {task}: --{name}.")


def load(goal: Citations) -> Any:
    """Data: PyG's Planetoid graph with its public split, and names for its nodes and classes."""
    from pyg_course.data.graphs import read_graph  # only now, so that --help does not wait for torch
    from pyg_course.data.planetoid import load_planetoid, topics

    data = load_planetoid(goal.dataset, goal.data_root)
    if (goal.clusters or 0) > data.num_nodes:
        raise pc.InputError(f"--clusters must be at most the {data.num_nodes:,} papers, not {goal.clusters}")
    return data, read_graph(data).named_classes(topics(goal.dataset))


def classify(data: Any, target: pc.Target, settings: pc.Settings, checkpoint: Path) -> runs.Trial:
    # Model: add conv=YourLayer, or put any module with forward(x, edge_index) here.
    model = pc.NodeModel(data.num_features, target, settings)

    # Loader: the whole graph at each step, sampled neighbourhoods, or parts of a partition.
    loader: Any = None
    if settings.loader == "neighbor":
        hops = max(getattr(model, "settings", settings).depth, 1)
        loader = pc.neighbor_loader(
            data, settings.fan_out or [10] * hops, settings.batch_size, data.train_mask, shuffle=True
        )
    elif settings.loader == "cluster":
        loader = pc.cluster_loader(
            data, settings.parts, settings.parts_per_batch, shuffle=True, seed=settings.seed
        )

    history = pc.fit(model, data, loader, settings=settings, checkpoint=checkpoint)
    scores, embedding = pc.evaluate(model, data), pc.predict(model, data, embeddings=True)
    scores["test"] |= pc.separation(embedding[data.test_mask], data.y[data.test_mask])
    return runs.Trial(settings.seed, scores, model, history)


def predict_links(data: Any, graph: Any, goal: Citations, seeded: Iterable[pc.Settings], folder: Any) -> Any:
    """--task links: hide some citations from the layers, and see whether the model finds them."""
    trials, counted = [], []
    for settings in seeded:
        split = pc.split_links(data, seed=settings.seed)
        model = pc.LinkModel(data.num_features, settings)  # or add conv=YourLayer
        history = pc.fit(model, split, checkpoint=folder.checkpoint("network", settings.seed))
        trials.append(runs.Trial(settings.seed, pc.evaluate(model, split), model, history))
        counted.append(runs.Trial(settings.seed, pc.common_neighbor_scores(split)))

    pairs, scores = pc.top_links(pc.predict(trials[0].model, data), data.edge_index, goal.top)
    table, metrics = (
        runs.link_table(graph, pairs, scores),
        runs.summarise("network", trials, {"common neighbours": counted}),
    )
    return runs.network_result(graph, data, trials[0], metrics, table, top=goal.top)


def cluster(data: Any, graph: Any, goal: Citations, seeded: Iterable[pc.Settings], folder: Any) -> Any:
    """--task cluster: learn an embedding without labels. The topics only score its clusters."""
    trials, found = [], []
    for settings in seeded:
        model = pc.EmbeddingModel(data.num_features, settings)  # or add conv=YourLayer
        history = pc.fit(model, data, checkpoint=folder.checkpoint("network", settings.seed))
        embedding = pc.predict(model, data)
        found.append(pc.cluster_nodes(embedding, data.edge_index, goal.clusters, settings.seed))
        scores = pc.cluster_scores(embedding, found[-1].centres, data.edge_index, data.y[:, 0])
        trials.append(runs.Trial(settings.seed, {"test": scores}, model, history))

    table, metrics = runs.cluster_table(graph, found[0].groups), runs.summarise("network", trials)
    return runs.network_result(graph, data, trials[0], metrics, table, centres=found[0].centres)


def draw(data: Any, target: pc.Target, panels: dict[str, Any], folder: Any) -> None:
    """Pictures: the embeddings beside the raw features, and the graph."""
    topics = plots.class_names(target.classes or (), data.y)
    places = pc.positions(data.edge_index, data.num_nodes).numpy()
    folder.draw("embedding.png", plots.embeddings, {"Raw features": data.x.numpy(), **panels}, topics)
    folder.draw("graph.png", plots.large_graph, data.edge_index.numpy(), places, topics)


def main() -> None:
    goal, options, settings = runs.read_flags(__doc__, CONFIG, Citations, runs.RunOptions, pc.Settings)
    data, graph = load(goal)
    command, (target,), panels = "python scripts/train_cora.py", graph.schema.targets, {}
    folder = runs.open_folder(goal.dataset.lower(), command, goal, options, settings, pictures=PICTURES)

    def trials_of(name: str, settings: pc.Settings) -> list[runs.Trial]:
        return [
            classify(data, target, each, folder.checkpoint(name, each.seed))
            for each in options.seeded(settings)
        ]

    if goal.task == "nodes":
        trials, baselines = trials_of("network", settings), {}
        if settings.pair_loss:  # the same network without it shows what it changes
            plain = trials_of("plain", replace(settings, pair_loss=False, label_weight=1.0))
            baselines["without the pair loss"] = plain
            panels["Without the pair loss"] = pc.predict(plain[0].model, data, embeddings=True).numpy()
        result = runs.network_result(graph, data, trials[0], runs.summarise("network", trials, baselines))
    else:
        learn = predict_links if goal.task == "links" else cluster
        result = learn(graph.data, graph, goal, options.seeded(settings), folder)
    runs.save(folder, result)
    panels["With the pair loss" if settings.pair_loss else "Learned embedding"] = result.embedding
    draw(data, target, panels, folder)
    runs.write_report(folder, result)


if __name__ == "__main__":
    raise SystemExit(runs.exit_status(main))
