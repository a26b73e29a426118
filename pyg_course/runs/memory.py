"""What a model remembers by node id, and whether a new graph has those nodes or only their names."""

import logging
from dataclasses import replace

import numpy as np
import torch
from pandas.util import hash_array
from torch import Tensor

from pyg_course.data.ids import find_ids
from pyg_course.data.named_graph import NamedGraph
from pyg_course.errors import InputError
from pyg_course.graph.unordered import pair_keys
from pyg_course.runs.model_folder import State

log = logging.getLogger(__name__)
_BITS_AN_EDGE = 8
_SAMPLED_EDGES = 100_000
_EDGES_TO_TELL = 4
_NODES_TO_TELL = 100
_SHARE_KEPT = 0.25


def remembering(
    state: State, graph: NamedGraph, labels: Tensor | None = None, is_training: Tensor | None = None
) -> State:
    """With the `labels` that it reads, if any. A state that then has rows by id also gets the means to
    recognise their graph: a bit for each edge's hash, and one number that sums up each node's features.
    """
    data = graph.data
    memory = dict(state.memory)
    if labels is not None:
        memory |= {"labels": labels, "is_training": data.train_mask if is_training is None else is_training}
    if not memory:
        return state
    bits = np.zeros(_BITS_AN_EDGE * max(data.num_edges, 1024), bool)
    bits[_places(data.edge_index, data.num_nodes, len(bits))] = True
    constants = state.constants | {"edge_bits": torch.from_numpy(np.packbits(bits))}
    return replace(
        state, ids=graph.ids.tolist(), memory=memory | {"summary": _summary(data.x)}, constants=constants
    )


def remembered_rows(ids: list[str], graph: NamedGraph) -> Tensor:
    """Each node's place among the remembered `ids`, or -1."""
    return torch.from_numpy(find_ids(np.array(ids, dtype=object), graph.ids, graph.schema.format_1))


def recognised(state: State, graph: NamedGraph) -> State:
    """The state for this graph. If these are other nodes, it is refused, or stripped if it can do without."""
    if not state.ids:
        return state
    rows, y = remembered_rows(state.ids, graph), graph.data.y
    what, new = (
        " and ".join(name for name in ("positions", "groups", "labels") if name in state.memory),
        int((rows < 0).sum()),
    )
    if (unlike := _difference(state, graph, rows)) or new == len(rows):
        reason = f"the nodes here have the same ids, but {unlike}" if unlike else "none is here"
        if state.memory.keys() & {"positions", "groups"} or y is None or y.isnan().all():
            raise InputError(
                f"this model relies on the {what} of the nodes that it was trained on, and {reason}. Give that "
                "graph with the new part added, or train anew; `nodes --conv kipf` trains a network for any graph"
            )
        log.warning("The model's stored labels are left out, and only the table's are used: %s.", reason)
        return replace(state, ids=[], memory={name: rows[:0] for name, rows in state.memory.items()})
    if graph.schema.format_1:
        log.warning(
            "This model applies its stored %s by id, and in format 1 cannot check that the graph is the same.",
            what,
        )
    if new:
        log.warning(
            "%s nodes are new. This model remembers %s by id, so it knows a new node only through its features "
            "and its known neighbours; train anew if they have none or are many.", f"{new:,}", what,
        )  # fmt: skip
    return state


def _difference(state: State, graph: NamedGraph, rows: Tensor) -> str | None:
    """Why the nodes here, whose `rows` in the model's memory are not -1, are other nodes of the same names."""
    if "edge_bits" not in state.constants:
        return None
    ends = rows[graph.data.edge_index]
    ends = ends[:, (ends >= 0).all(0) & (ends[0] != ends[1])]
    bits, pairs = np.unpackbits(state.constants["edge_bits"].numpy()), ends.size(1)
    if len(pair_keys(ends[:, :1000], len(state.ids)).unique()) >= _EDGES_TO_TELL:
        random = torch.Generator().manual_seed(0)
        first, second = torch.randint(pairs, (2, _SAMPLED_EDGES), generator=random)
        # Ends paired at random show how many edges would be found by chance, with hubs or in a dense graph.
        shuffled = torch.stack([ends[0, first], ends[1, second]])
        found, by_chance = (
            bits[_places(sample[:, sample[0] != sample[1]], len(state.ids), len(bits))].mean()
            for sample in (ends[:, first], shuffled)
        )
        # A part of the old graph has only old edges, and a grown one has all of them.
        old = bits.sum() * (1 if graph.schema.columns.directed else 2)
        if found - by_chance < _SHARE_KEPT * (1 - by_chance) * min(1, old / pairs):
            return "the edges between them are not the ones that it was trained on"
    known = rows >= 0
    if "labels" in state.memory and known.sum() >= _NODES_TO_TELL:
        both = torch.stack([state.memory["summary"][rows[known]], _summary(graph.data.x)[known]])
        if both.double().corrcoef()[0, 1] < 2 / known.sum() ** 0.5:  # NaN, and so false, without features
            return "their features bear no relation to those that it was trained on"
    return None


def _places(edge_index: Tensor, num_nodes: int, size: int) -> np.ndarray:
    return hash_array(pair_keys(edge_index, num_nodes).numpy()) % np.uint64(size)


def _summary(x: Tensor) -> Tensor:
    return x @ torch.arange(1, x.size(1) + 1).square().sin()  # fixed weights with no pattern
