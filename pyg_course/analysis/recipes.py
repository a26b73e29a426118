"""The candidates that the commands try, cut to a budget of work and to the machine's memory.

Work is counted from sizes, never from the clock, so a seed repeats a run.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import psutil
import torch

from pyg_course import GraphSet, InputError, Settings
from pyg_course.analysis.predictors import (
    Clusterer,
    CommonNeighbors,
    GraphNetwork,
    LabelPropagation,
    LinkNetwork,
    Network,
    NodeNetwork,
    Predictor,
)
from pyg_course.data.graphs import NamedGraph
from pyg_course.models.structure import POSITION_WIDTH
from pyg_course.training import choose_device

Given = Mapping[str, Any]  # the settings that the user gave
# A unit of work is about a nanosecond of one core.
_BUDGET = 60e9  # for each candidate
_MIN_EPOCHS = 60
_MAX_FULL_EPOCH = 4e9
_SAMPLED_SEEDS = 1_500_000  # over all epochs

_CONSTANT = LabelPropagation("majority class or mean", (0.0,))
_PROPAGATION = LabelPropagation("label propagation", (0.9, 0.5, 0.99))
_DEEP = Settings(
    conv="self-weight",
    aggr="mean",
    stem=True,
    skip=True,
    norm="layer",
    dropout=0.2,
    lr=0.005,
    validate_every=5,
)
_SMOOTH = Settings(conv="none", layers=1, lr=0.005, validate_every=5)
_FEATURES_ONLY = Settings(conv="none", dropout=0.2, weight_decay=1e-4, validate_every=5)
_PLAIN = NodeNetwork(
    "kipf", Settings(head="none", input_dropout=0.3, weight_decay=5e-4, validate_every=2), "degrees"
)
_ON_NODES = [
    NodeNetwork(
        "mean, with labels and positions", replace(_DEEP, dropout=0.5, label_inputs=0.7), "positions"
    ),
    _PLAIN,
    NodeNetwork(
        "deep mean, with labels", replace(_DEEP, layers=6, lr=0.01, epochs=300, label_inputs=0.5), "degrees"
    ),
    NodeNetwork("attention", replace(_DEEP, conv="attention", heads=4, layers=3), "degrees"),
    NodeNetwork(
        "smoothed, with positions",
        replace(_SMOOTH, layers=2, hops=4, teleport=0.1, head="none", lr=0.01, weight_decay=1e-4),
        "positions",
    ),
]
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
_ON_LINKS = [
    LinkNetwork(
        "kipf, with positions",
        replace(_LINKS, conv="kipf", layers=2, hops=0, unit_length=0, node_dropout=0, dropout=0.2),
        "positions",
    ),
    LinkNetwork("smoothed features", _LINKS),
    LinkNetwork("smoothed, with positions", _LINKS, "positions"),
]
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
    epochs=150,
    validate_every=1,
)
_ON_GRAPHS = [
    GraphNetwork("node-edge", replace(_MOLECULES, layers=2, update="simultaneous", input_dropout=0.2)),
    GraphNetwork(
        "self-weight, with MLPs",
        replace(_MOLECULES, conv="self-weight", aggr="sum", mlp=True, norm="batch", dropout=0.1),
    ),
    GraphNetwork(
        "wide node-edge", replace(_MOLECULES, hidden=128, layers=2, norm="batch", dropout=0.1, lr=0.002)
    ),
]


def for_nodes(graph: NamedGraph, given: Given) -> list[Predictor]:
    features_only = [NodeNetwork("features only", _FEATURES_ONLY, is_baseline=True)] * bool(
        graph.data.x.size(1)
    )
    networks = features_only + ([_PLAIN] if "conv" in given else _ON_NODES)
    outputs = sum(target.width for target in graph.schema.targets)
    return [
        _CONSTANT,
        _PROPAGATION,
        *_on_one_graph(networks, graph, given, int(graph.data.train_mask.sum()), outputs),
    ]


def for_links(graph: NamedGraph, given: Given) -> list[Predictor]:
    usable = [network for network in _ON_LINKS if graph.data.x.size(1) or network.structure != "none"]
    return [CommonNeighbors(), *_on_one_graph(usable, graph, given, graph.data.num_nodes)]


def for_clusters(graph: NamedGraph, given: Given, count: int | None) -> list[Network]:
    # A handful of columns would put all nodes on a few directions, whatever the edges say.
    structure: Any = "none" if graph.data.x.size(1) >= 32 else "positions"
    name = "smoothed features" if structure == "none" else "smoothed positions"
    return _on_one_graph(
        [Clusterer(name, _CLUSTERS, structure, count=count)], graph, given, graph.data.num_nodes
    )


def for_graphs(graphs: GraphSet, given: Given) -> list[Predictor]:
    nodes, edges = graphs.union.num_nodes, graphs.union.num_edges
    features_only = GraphNetwork(
        "features only", replace(_MOLECULES, conv="none", layers=1, epochs=50), is_baseline=True
    )
    networks = _within_budget(
        [features_only, *_ON_GRAPHS], lambda s: _work(s, nodes, edges, 0), min_epochs=15
    )
    return [_CONSTANT, *_as_given(networks, given)]


def _work(s: Settings, nodes: int, edges: int, features: int, pairs: int = 0) -> float:
    """Of one epoch on the whole graph."""
    per_edge = 8.0 if s.updates_edges else 0.6 if s.conv == "attention" else 0.15
    return (
        s.hidden * (nodes * (20 * s.layers + 3 * s.hops + 0.05 * features) + edges * per_edge * s.depth)
        + 300 * pairs
    )


def _within_budget(
    networks: Sequence[Network], work: Callable[[Settings], float], min_epochs: int
) -> list[Network]:
    """Fewer epochs where needed; a network that would get too few is dropped, unless it is the first."""
    kept: list[Network] = []
    for network in networks:
        affordable = int(_BUDGET / max(work(network.settings), 1))
        if affordable >= min_epochs or all(earlier.is_baseline for earlier in kept):
            kept.append(_with(network, epochs=min(network.settings.epochs, max(affordable, min_epochs))))
    return kept


def _on_one_graph(
    networks: Sequence[Network], graph: NamedGraph, given: Given, seeds: int, outputs: int = 0
) -> list[Network]:
    """`seeds` nodes are trained on. Networks with no `outputs` learn from pairs."""
    nodes, edges = graph.data.num_nodes, graph.data.num_edges
    # Each output is also an input, a logit, a gradient and a prediction.
    features, pairs = graph.data.x.size(1) + POSITION_WIDTH + 4 * outputs, 0 if outputs else edges
    first = next(network for network in networks if not network.is_baseline)
    hidden, memory = given.get("hidden", first.settings.hidden), psutil.virtual_memory().total
    # Inputs, the graph in both directions, and the few layers of states that inference holds at once.
    resident = 4 * nodes * (3 * features + 5 * hidden) + 56 * edges + 48 * hidden * (hidden + features)
    if resident > memory:
        raise InputError(
            f"{nodes:,} nodes and {edges:,} edges need about {resident / 2**30:,.1f} GiB, but this machine has "
            f"{memory / 2**30:.1f}; use fewer feature columns, a smaller --hidden or a part of the graph"
        )
    if (device := choose_device(given.get("device", "auto"))).type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    elif device.type == "mps":
        memory = torch.mps.recommended_max_memory()
    fits = resident + 200 * nodes * hidden < 0.7 * memory  # training keeps every layer's states
    quick = _work(first.settings, nodes, edges, features, pairs) < _MAX_FULL_EPOCH
    given = {"loader": "full" if fits and quick else "neighbor", **given}
    if given["loader"] != "neighbor":
        return _as_given(
            _within_budget(networks, lambda s: _work(s, nodes, edges, features, pairs), _MIN_EPOCHS), given
        )
    epochs = min(50, max(2, math.ceil(_SAMPLED_SEEDS / (4 if pairs else 1) / seeds)))
    schedule = {"epochs": epochs, "batch_size": min(1024, max(32, seeds // 8)), "validate_every": 1}
    sampled = networks[: networks.index(first) + 1]
    return _as_given([_with(each, hops=min(each.settings.hops, 2), **schedule) for each in sampled], given)


def _as_given(candidates: list[Network], given: Given) -> list[Network]:
    """The user's settings bind every network. Naming the layer leaves only one."""
    shared = {
        name: given[name]
        for name in given.keys() & ("epochs", "device", "replay", "loader", "parts", "batch_size")
    }
    networks = [network for network in candidates if not network.is_baseline]
    if "conv" in given:
        networks = [
            replace(
                networks[0], name=given["conv"] + ", with positions" * (networks[0].structure == "positions")
            )
        ]
    elif "fan_out" in given or isinstance(given.get("weight_decay"), list):
        networks = networks[:1]  # such a list fits one depth only
    return [_with(each, **shared) for each in candidates if each.is_baseline] + [
        _with(each, **given) for each in networks
    ]


def _with(network: Network, **settings: Any) -> Network:
    return replace(network, settings=replace(network.settings, **settings))
