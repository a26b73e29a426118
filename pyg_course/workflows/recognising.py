"""Whether a graph is the one that a model remembers nodes of, or only numbers its nodes alike."""

import numpy as np
import torch
from pandas.util import hash_array
from torch import Tensor
from torch_geometric.data import Data

from pyg_course.graph.unordered import pair_keys
from pyg_course.saving import Trained

_BITS_AN_EDGE = 8
_SAMPLED_EDGES = 100_000
_EDGES_TO_TELL = 4
_NODES_TO_TELL = 100
_SHARE_KEPT = 0.25


def remember_graph(trained: Trained, data: Data) -> None:
    """Keep a bit for each edge's hash, and one number that sums up each node's features."""
    bits = np.zeros(_BITS_AN_EDGE * max(data.num_edges, 1024), bool)
    bits[_places(data.edge_index, data.num_nodes, len(bits))] = True
    trained.constants["edge_bits"] = torch.from_numpy(np.packbits(bits))
    trained.memory["summary"] = _summary(data.x)


def difference(trained: Trained, data: Data, rows: Tensor) -> str | None:
    """Why the nodes here, whose `rows` in the model's memory are not -1, are other nodes of the same names."""
    if "edge_bits" not in trained.constants:
        return None
    ends = rows[data.edge_index]
    ends = ends[:, (ends >= 0).all(0) & (ends[0] != ends[1])]
    bits, pairs = np.unpackbits(trained.constants["edge_bits"].numpy()), ends.size(1)
    if len(pair_keys(ends[:, :1000], len(trained.ids)).unique()) >= _EDGES_TO_TELL:
        random = torch.Generator().manual_seed(0)
        first, second = torch.randint(pairs, (2, _SAMPLED_EDGES), generator=random)
        # Ends paired at random show how many edges would be found by chance, with hubs or in a dense graph.
        shuffled = torch.stack([ends[0, first], ends[1, second]])
        found, by_chance = (
            bits[_places(sample[:, sample[0] != sample[1]], len(trained.ids), len(bits))].mean()
            for sample in (ends[:, first], shuffled)
        )
        # A part of the old graph has only old edges, and a grown one has all of them.
        old = bits.sum() * (1 if trained.schema.columns.directed else 2)
        if found - by_chance < _SHARE_KEPT * (1 - by_chance) * min(1, old / pairs):
            return "the edges between them are not the ones that it was trained on"
    known = rows >= 0
    if "labels" in trained.memory and known.sum() >= _NODES_TO_TELL:
        both = torch.stack([trained.memory["summary"][rows[known]], _summary(data.x)[known]])
        if both.double().corrcoef()[0, 1] < 2 / known.sum() ** 0.5:  # NaN, and so false, without features
            return "their features bear no relation to those that it was trained on"
    return None


def _places(edge_index: Tensor, num_nodes: int, size: int) -> np.ndarray:
    return hash_array(pair_keys(edge_index, num_nodes).numpy()) % np.uint64(size)


def _summary(x: Tensor) -> Tensor:
    return x @ torch.arange(1, x.size(1) + 1).square().sin()  # fixed weights with no pattern
