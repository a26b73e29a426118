"""The candidates that each command tries."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyg_course import GraphSet, Settings, Target
from pyg_course.analysis import budget
from pyg_course.analysis.budget import Given
from pyg_course.analysis.contest import Entry
from pyg_course.analysis.predictors import (
    Clusterer,
    Communities,
    GraphColumns,
    GraphNetwork,
    Heuristic,
    LabelPropagation,
    LinkNetwork,
    Network,
    NodeColumns,
    NodeNetwork,
    OwnColumns,
    Predictor,
    Ranker,
)
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.data.named_graph import NamedGraph

_LINK_BUDGET = 8e9  # for a network that competes with the ranker
_KERNEL_ROWS = 3500
_MANY_FEATURES = 32

_CONSTANT = LabelPropagation("majority class or mean", (0.0,))
_PROPAGATION = LabelPropagation("label propagation", (0.9, 0.5, 0.99))
_DEEP = Settings(
    conv="self-weight",
    aggr="mean",
    stem=True,
    skip=True,
    norm="layer",
    dropout=0.2,
    lr=0.01,
    validate_every=4,
    patience=24,
)
_SMOOTH = Settings(conv="none", layers=1, lr=0.005, validate_every=5)
_PLAIN = NodeNetwork(
    "kipf", Settings(head="none", input_dropout=0.3, weight_decay=5e-4, validate_every=2), "degrees"
)
_ON_NODES = [
    NodeNetwork(
        "mean, with labels and positions", replace(_DEEP, dropout=0.5, label_inputs=0.7), "positions"
    ),
    NodeNetwork("deep mean, with labels", replace(_DEEP, layers=6, epochs=300, label_inputs=0.5), "degrees"),
]
_ON_FEW_LABELS = NodeNetwork(
    "smoothed features",
    replace(
        _SMOOTH,
        layers=2,
        hops=8,
        teleport=0.1,
        head="none",
        input_dropout=0.5,
        lr=0.01,
        weight_decay=5e-4,
        patience=40,
    ),
)
_LINKS = replace(
    _SMOOTH,
    hidden=128,
    hops=3,
    unit_length=4.0,
    hidden_edges=0.3,
    input_dropout=0.2,
    node_dropout=0.2,
    epochs=150,
)
_LINKS_BY_FEATURES = LinkNetwork("smoothed features", replace(_LINKS, patience=15))
_LINKS_BY_POSITIONS = LinkNetwork("smoothed, with positions", replace(_LINKS, patience=15), "positions")
_LINKS_BY_LAYER = LinkNetwork(
    "", replace(_LINKS, layers=2, hops=0, unit_length=0, node_dropout=0, dropout=0.2), "positions"
)
_CLUSTERS = replace(
    _SMOOTH,
    hidden=128,
    hops=8,
    hidden_edges=0.5,
    input_dropout=0.2,
    lr=0.001,
    weight_decay=1e-4,
    temperature=0.1,
    margin=0.5,
)
_MOLECULES = replace(
    _DEEP,
    conv="node-edge",
    layers=3,
    dropout=0.0,
    head="mlp",
    pooling="all",
    lr=0.003,
    anneal=True,
    batch_size=64,
    epochs=60,
    validate_every=2,
    patience=0,
)
# Each with the factor by which the error of the network before it may exceed the least.
_ON_GRAPHS = {
    GraphNetwork(
        "self-weight, with MLPs",
        replace(_MOLECULES, conv="self-weight", aggr="sum", mlp=True, norm="batch", dropout=0.1),
    ): math.inf,
    GraphNetwork(
        "node-edge", replace(_MOLECULES, layers=2, update="simultaneous", input_dropout=0.2, epochs=100)
    ): 1.05,
}
Recipe = tuple[list[Entry], Predictor]  # and of those, the simple rival


def for_nodes(graph: NamedGraph, given: Given) -> Recipe:
    labels, targets = int(graph.data.train_mask.sum()), graph.schema.targets
    outputs = sum(target.width for target in targets)
    own = [OwnColumns("features only", "forest", is_baseline=True)] * bool(graph.schema.num_features)
    tables = _learners(NodeColumns, "boosted", "neighbours' means", labels, targets) * budget.affords_table(
        graph, outputs
    )
    has_few_labels = graph.data.x.size(1) > labels / 10
    networks = {_PLAIN: math.inf} if "conv" in given else dict.fromkeys(_ON_NODES, math.inf)
    if has_few_labels and "conv" not in given:
        networks = {_ON_FEW_LABELS: math.inf} | dict.fromkeys(_ON_NODES, 1.2)
    fitting = budget.on_one_graph(list(networks), graph, given, labels, outputs)
    others = [_CONSTANT, _PROPAGATION, *own, *(tables[:1] if "conv" in given else tables)]
    return [*map(Entry, others), *_entries(fitting, networks)], [*tables, _PROPAGATION][0]


def without_graph(entries: Sequence[Entry]) -> list[Predictor]:
    """Every learner that suits the node table. Against the forest alone, better learners would pass for the graph."""
    own: list[Predictor] = [each for each, _ in entries if isinstance(each, OwnColumns)]
    learners = [each.learner for each, _ in entries if isinstance(each, NodeColumns)]
    return own and own + [OwnColumns(name, name) for name in learners if name != "forest"]


def for_links(graph: NamedGraph, given: Given, top: int) -> Recipe:
    budget.require_room_for_lists(graph, top)
    data, is_two_sided = graph.data, "is_target" in graph.data
    formulas = [
        *map(
            Heuristic,
            ["item-to-item", "popularity"] if is_two_sided else ["resource allocation", "common neighbours"],
        )
    ]
    has_many = data.x.size(1) >= _MANY_FEATURES
    network = _LINKS_BY_LAYER if "conv" in given else _LINKS_BY_FEATURES if has_many else _LINKS_BY_POSITIONS
    # On the edges alone, walks tell far more than a network. So one is tried where it is cheap, or asked for.
    work = budget.MIN_EPOCHS * budget.work(
        _LINKS, data.num_nodes, data.num_edges, data.x.size(1), data.num_edges
    )
    is_wanted = work < _LINK_BUDGET * (4 if has_many else 1) or given.keys() - {"seed", "device"}
    networks = budget.on_one_graph([network], graph, given, data.num_nodes) if is_wanted else []
    return [*map(Entry, [*formulas, *[Ranker()] * ("conv" not in given), *networks])], formulas[0]


def for_clusters(graph: PreparedGraph, given: Given, count: int | None) -> Recipe:
    """Leiden, unless the count or the layer is given. A network if so, or if many features follow the edges."""
    # A handful of columns would put all nodes on a few directions, whatever the edges say.
    has_many = (graph.correlations > 0).sum() >= _MANY_FEATURES
    network = Clusterer(
        "smoothed features" if has_many else "smoothed positions",
        _CLUSTERS,
        "none" if has_many else "positions",
        count=count,
    )
    rival, needs_network = Communities("Leiden", is_baseline=True), count is not None or "conv" in given
    others = [rival, *[Communities("Leiden at its steadiest resolution")] * (not needs_network)]
    networks = (
        budget.on_one_graph([network], graph.named, given, len(graph)) if needs_network or has_many else []
    )
    return [*map(Entry, [*others, *networks])], rival


def for_graphs(graphs: GraphSet, targets: Sequence[Target], given: Given) -> Recipe:
    nodes, edges, labels = graphs.union.num_nodes, graphs.union.num_edges, int(graphs.masks.train_mask.sum())
    tables = _learners(GraphColumns, "forest", "descriptors", labels, targets) * budget.affords_descriptors(
        len(graphs)
    )
    networks = list(_ON_GRAPHS)[::-1] if "conv" in given else list(_ON_GRAPHS)
    fitting = budget.as_given(
        budget.within_budget(networks, lambda s: budget.work(s, nodes, edges, 0), min_epochs=15), given
    )
    others = [_CONSTANT, *(tables[:1] if "conv" in given else tables)]
    return [*map(Entry, others), *_entries(fitting, _ON_GRAPHS)], [*tables, _CONSTANT][0]


def _learners(kind: Any, rival: str, columns: str, labels: int, targets: Sequence[Target]) -> list[Predictor]:
    """The rival first. Boosting grows a tree for each class, and a kernel's time is cubic in the labels."""
    outputs = sum(target.width for target in targets)
    names = {"boosted": "boosted trees", "forest": "forest", "kernel": "kernel ridge"}
    suits = {
        "boosted": outputs <= 20 and (rival == "boosted" or labels > _KERNEL_ROWS),
        "forest": True,
        "kernel": labels * len(targets) ** (1 / 3) <= _KERNEL_ROWS,
    }
    learners = sorted((name for name in names if suits[name]), key=lambda name: name != rival)
    return [kind(f"{names[name]} on {columns}", name, is_baseline=not k) for k, name in enumerate(learners)]


def _entries(networks: Sequence[Network], gates: Mapping[Any, float]) -> list[Entry]:
    within = {network.name: factor for network, factor in gates.items()}
    return [Entry(network, within.get(network.name, math.inf)) for network in networks]
