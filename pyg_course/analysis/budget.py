"""Cutting candidates to a budget of work and to the machine's memory.

Work is counted from sizes, never from the clock, so a seed repeats a run.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import psutil
import torch

from pyg_course import InputError, Settings
from pyg_course.analysis.predictors import Network
from pyg_course.data.named_graph import NamedGraph
from pyg_course.models.structure import POSITION_WIDTH
from pyg_course.training import choose_device

Given = Mapping[str, Any]  # the settings that the user gave
# A unit of work is about a nanosecond of one core.
_BUDGET = 30e9  # for each network
MIN_EPOCHS = 60
_MAX_FULL_EPOCH = 4e9
_SAMPLED_SEEDS = 1_500_000  # over all epochs
_TABLE_OUTPUTS = 100  # above this many classes, labels would take more columns than trees can search
_TABLE_SPREADING = 2e9  # edges × outputs
_BYTES_A_PAIR = 170
_BYTES_A_GRAPH = 70_000


def affords_table(graph: NamedGraph, outputs: int) -> bool:
    """Whether a `NodeTable` is within reach."""
    data = graph.data
    columns = min(data.x.size(1), 200) + 2 * min(data.x.size(1), 64) + 2 * outputs + 40
    fits = 32 * data.num_nodes * columns < psutil.virtual_memory().total
    return fits and outputs <= _TABLE_OUTPUTS and data.num_edges * (outputs + 8) < _TABLE_SPREADING


def affords_descriptors(graphs: int) -> bool:
    return _BYTES_A_GRAPH * graphs < psutil.virtual_memory().total


def require_room_for_lists(graph: NamedGraph, top: int) -> None:
    data, memory = graph.data, psutil.virtual_memory().total
    sources = data.num_nodes - (int(data.is_target.sum()) if "is_target" in data else 0)
    needed = (
        _BYTES_A_PAIR * sources * min(44 + 3 * top, data.num_nodes)
        + 5000 * data.num_nodes
        + 100 * data.num_edges
    )
    if needed > memory:
        raise InputError(
            f"{top:,} links for each of {sources:,} nodes need about {needed / 2**30:,.1f} GiB, but this machine has "
            f"{memory / 2**30:.1f}; use a smaller --top or a part of the graph"
        )


def work(s: Settings, nodes: int, edges: int, features: int, pairs: int = 0) -> float:
    """Of one epoch on the whole graph."""
    per_edge = 8.0 if s.updates_edges else 0.6 if s.conv == "attention" else 0.15
    return (
        s.hidden * (nodes * (20 * s.layers + 3 * s.hops + 0.05 * features) + edges * per_edge * s.depth)
        + 300 * pairs
    )


def within_budget(
    networks: Sequence[Network], work: Callable[[Settings], float], min_epochs: int
) -> list[Network]:
    """Fewer epochs where needed; a network that would get too few is dropped, unless it is the first."""
    kept: list[Network] = []
    for network in networks:
        affordable = int(_BUDGET / max(work(network.settings), 1))
        if affordable >= min_epochs or not kept:
            kept.append(_with(network, epochs=min(network.settings.epochs, max(affordable, min_epochs))))
    return kept


def on_one_graph(
    networks: Sequence[Network], graph: NamedGraph, given: Given, seeds: int, outputs: int = 0
) -> list[Network]:
    """`seeds` nodes are trained on. Networks with no `outputs` learn from pairs."""
    nodes, edges = graph.data.num_nodes, graph.data.num_edges
    # Each output is also an input, a logit, a gradient and a prediction.
    features, pairs = graph.data.x.size(1) + POSITION_WIDTH + 4 * outputs, 0 if outputs else edges
    first = networks[0]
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
    quick = work(first.settings, nodes, edges, features, pairs) < _MAX_FULL_EPOCH
    given = {"loader": "full" if fits and quick else "neighbor", **given}
    if given["loader"] != "neighbor":
        return as_given(
            within_budget(networks, lambda s: work(s, nodes, edges, features, pairs), MIN_EPOCHS), given
        )
    epochs = min(50, max(2, math.ceil(_SAMPLED_SEEDS / (4 if pairs else 1) / seeds)))
    schedule = {"epochs": epochs, "batch_size": min(1024, max(32, seeds // 8)), "validate_every": 1}
    return as_given([_with(first, hops=min(first.settings.hops, 2), **schedule)], given)


def as_given(networks: list[Network], given: Given) -> list[Network]:
    """The user's settings bind every network. Naming the layer leaves only one."""
    if "conv" in given:
        networks = [
            replace(
                networks[0], name=given["conv"] + ", with positions" * (networks[0].structure == "positions")
            )
        ]
    elif "fan_out" in given or isinstance(given.get("weight_decay"), list):
        networks = networks[:1]  # such a list fits one depth only
    return [_with(each, **given) for each in networks]


def _with(network: Network, **settings: Any) -> Network:
    return replace(network, settings=replace(network.settings, **settings))
