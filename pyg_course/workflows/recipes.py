"""The candidates that the commands try, cut to a budget of work and to the machine's memory.

Work is counted from sizes, never from the clock, so a seed repeats a run.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import psutil
import torch
from torch_geometric.data import Data

from pyg_course.data.graphs import NamedGraph
from pyg_course.errors import InputError
from pyg_course.flags import given
from pyg_course.models.structure import POSITION_WIDTH
from pyg_course.settings import Settings
from pyg_course.workflows.contest import Candidate
from pyg_course.workflows.labelled import CONSTANT, PROPAGATION
from pyg_course.workflows.run import Run
from pyg_course.workflows.unlabelled import COMMON_NEIGHBORS

log = logging.getLogger(__name__)

# A unit of work is about a nanosecond of one core.
_BUDGET = 60e9  # for each candidate
_MIN_EPOCHS = 60
_MAX_FULL_EPOCH = 4e9
_SAMPLED_SEEDS = 1_500_000  # over all epochs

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
_PLAIN = Candidate(
    "kipf", Settings(head="none", input_dropout=0.3, weight_decay=5e-4, validate_every=2), "degrees"
)
_ON_NODES = [
    Candidate("mean, with labels and positions", replace(_DEEP, dropout=0.5, label_inputs=0.7), "positions"),
    _PLAIN,
    Candidate(
        "deep mean, with labels", replace(_DEEP, layers=6, lr=0.01, epochs=300, label_inputs=0.5), "degrees"
    ),
    Candidate("attention", replace(_DEEP, conv="attention", heads=4, layers=3), "degrees"),
    Candidate(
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
    Candidate(
        "kipf, with positions",
        replace(_LINKS, conv="kipf", layers=2, hops=0, unit_length=0, node_dropout=0, dropout=0.2),
        "positions",
    ),
    Candidate("smoothed features", _LINKS),
    Candidate("smoothed, with positions", _LINKS, "positions"),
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
    Candidate("node-edge", replace(_MOLECULES, layers=2, update="simultaneous", input_dropout=0.2)),
    Candidate(
        "self-weight, with MLPs",
        replace(_MOLECULES, conv="self-weight", aggr="sum", mlp=True, norm="batch", dropout=0.1),
    ),
    Candidate(
        "wide node-edge", replace(_MOLECULES, hidden=128, layers=2, norm="batch", dropout=0.1, lr=0.002)
    ),
]


def for_nodes(graph: NamedGraph, run: Run) -> list[Candidate]:
    data, outputs = graph.data, sum(target.width for target in graph.schema.targets)
    features_only = [Candidate("features only", _FEATURES_ONLY, is_baseline=True)] if data.x.size(1) else []
    networks = [_PLAIN] if run.values.get("conv") else _ON_NODES
    return [
        CONSTANT,
        PROPAGATION,
        *_on_one_graph(features_only + networks, data, run, int(data.train_mask.sum()), outputs=outputs),
    ]


def for_links(data: Data, run: Run) -> list[Candidate]:
    usable = [candidate for candidate in _ON_LINKS if data.x.size(1) or candidate.structure != "none"]
    return [COMMON_NEIGHBORS, *_on_one_graph(usable, data, run, data.num_nodes, pairs=data.num_edges)]


def for_clustering(data: Data, run: Run) -> Candidate:
    # A handful of columns would put all nodes on a few directions, whatever the edges say.
    candidate = (
        Candidate("smoothed features", _CLUSTERS)
        if data.x.size(1) >= 32
        else Candidate("smoothed positions", _CLUSTERS, "positions")
    )
    return _on_one_graph([candidate], data, run, data.num_nodes, pairs=data.num_edges)[0]


def for_graphs(graphs: Sequence[Data], run: Run) -> list[Candidate]:
    nodes, edges = sum(graph.num_nodes for graph in graphs), sum(graph.num_edges for graph in graphs)
    features_only = Candidate(
        "features only", replace(_MOLECULES, conv="none", layers=1, epochs=50), is_baseline=True
    )
    candidates = _within_budget(
        [features_only, *_ON_GRAPHS], lambda s: _work(s, nodes, edges, 0), min_epochs=15
    )
    return [CONSTANT, *_with_overrides(candidates, run)]


def _work(s: Settings, nodes: int, edges: int, features: int, pairs: int = 0) -> float:
    """Of one epoch on the whole graph."""
    per_edge = {"attention": 0.6, "node-edge": 8.0}.get(s.conv, 0.15)
    return (
        s.hidden * (nodes * (20 * s.layers + 3 * s.hops + 0.05 * features) + edges * per_edge * s.depth)
        + 300 * pairs
    )


def _within_budget(candidates: list[Candidate], work: Any, min_epochs: int) -> list[Candidate]:
    """Fewer epochs where needed; a network that would get too few is dropped, unless it is the first."""
    kept: list[Candidate] = []
    for candidate in candidates:
        settings = _settings(candidate)
        affordable = int(_BUDGET / max(work(settings), 1))
        if affordable >= min_epochs or all(earlier.is_baseline for earlier in kept):
            kept.append(
                candidate._replace(
                    settings=replace(settings, epochs=min(settings.epochs, max(affordable, min_epochs)))
                )
            )
    return kept


def _on_one_graph(
    candidates: list[Candidate], data: Data, run: Run, seeds: int, pairs: int = 0, outputs: int = 0
) -> list[Candidate]:
    nodes, edges, features = data.num_nodes, data.num_edges, data.x.size(1) + POSITION_WIDTH
    features += 4 * outputs  # each is an input, a logit, a gradient and a prediction
    first = next(candidate for candidate in candidates if not candidate.is_baseline)
    hidden = run.values.get("hidden") or _settings(first).hidden
    memory = psutil.virtual_memory().total
    # Inputs, the graph in both directions, and the few layers of states that inference holds at once.
    resident = 4 * nodes * (3 * features + 5 * hidden) + 56 * edges + 48 * hidden * (hidden + features)
    if resident > memory:
        raise InputError(
            f"{nodes:,} nodes and {edges:,} edges need about {resident / 2**30:,.1f} GiB, but this machine has "
            f"{memory / 2**30:.1f}; use fewer feature columns, a smaller --hidden or a part of the graph"
        )
    if run.device.type == "cuda":
        memory = torch.cuda.get_device_properties(run.device).total_memory
    fits = resident + 200 * nodes * hidden < 0.7 * memory  # training keeps every layer's states
    quick = _work(_settings(first), nodes, edges, features, pairs) < _MAX_FULL_EPOCH
    run.values["loader"] = loader = run.values.get("loader") or ("full" if fits and quick else "neighbor")
    log.info("Training with the %s loader on %s.", loader, run.device)
    if loader != "neighbor":
        return _with_overrides(
            _within_budget(candidates, lambda s: _work(s, nodes, edges, features, pairs), _MIN_EPOCHS), run
        )
    sampled = []
    for candidate in candidates[: candidates.index(first) + 1]:
        epochs = min(50, max(2, math.ceil(_SAMPLED_SEEDS / (4 if pairs else 1) / seeds)))
        settings, size = _settings(candidate), min(1024, max(32, seeds // 8))
        settings = replace(
            settings, hops=min(settings.hops, 2), epochs=epochs, batch_size=size, validate_every=1
        )
        sampled.append(candidate._replace(settings=settings))
    return _with_overrides(sampled, run)


def _with_overrides(candidates: list[Candidate], run: Run) -> list[Candidate]:
    """The user's settings bind every network. Naming the layer leaves only one."""
    asked = given(Settings, run.values)
    shared = {
        name: value
        for name, value in asked.items()
        if name in ("epochs", "device", "loader", "parts", "batch_size")
    }
    baselines = [c._replace(settings=replace(_settings(c), **shared)) for c in candidates if c.is_baseline]
    networks = [c for c in candidates if not c.is_baseline]
    if "conv" in asked:
        name = asked["conv"] + ", with positions" * (networks[0].structure == "positions")
        networks = [networks[0]._replace(name=name)]
    elif "fan_out" in asked or ("weight_decay" in asked and isinstance(asked["weight_decay"], list)):
        networks = networks[:1]  # such a list fits one depth only
    return baselines + [c._replace(settings=replace(_settings(c), **asked)) for c in networks]


def _settings(candidate: Candidate) -> Settings:
    assert candidate.settings is not None
    return candidate.settings
