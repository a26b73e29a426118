"""Pairs of nodes: splitting edges, drawing non-edges, and counting common neighbours."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course.errors import InputError
from pyg_course.graph import Adjacency
from pyg_course.graph.unordered import key_pairs, pair_keys
from pyg_course.tasks.scores import link_scores


class Pairs(NamedTuple):
    positive: Tensor  # [2, P] held-out edges
    negative: Tensor  # [2, P] pairs that are an edge in neither direction


class LinkSplit(NamedTuple):
    graph: Data  # the training edges: all that the layers ever see
    validation: Pairs
    test: Pairs


def linked_keys(edge_index: Tensor, num_nodes: int) -> Tensor:
    """The sorted keys of the distinct pairs that an edge joins; loops are not links."""
    return pair_keys(edge_index[:, edge_index[0] != edge_index[1]], num_nodes).unique()


def count_non_edges(keys: Tensor, num_nodes: int) -> int:
    free = num_nodes * (num_nodes - 1) // 2 - len(keys)
    if not len(keys) or not free:
        cause = "every pair of nodes is already linked" if len(keys) else "no edge joins two different nodes"
        raise InputError(f"learning from pairs needs both edges and non-edges, but {cause}")
    return free


def _non_edges(keys: Tensor, num_nodes: int, count: int, random: np.random.Generator) -> Tensor:
    """`count` distinct non-edges, uniformly and without retries, however dense the graph."""
    nodes = torch.arange(num_nodes)
    row_start = nodes * (2 * num_nodes - nodes - 1) // 2  # pairs (low, high) numbered row by row
    low, high = key_pairs(keys, num_nodes)
    taken = row_start[low] + high - low - 1
    free_rank = torch.from_numpy(random.choice(count_non_edges(keys, num_nodes), count, replace=False))
    number = free_rank + torch.searchsorted(taken - torch.arange(len(taken)), free_rank, right=True)
    low = torch.searchsorted(row_start, number, right=True) - 1
    return torch.stack([low, number - row_start[low] + low + 1])


def split_links(data: Data, validation: float = 0.05, test: float = 0.1, seed: int = 0) -> LinkSplit:
    """Hold out shares of the unordered pairs, each with as many non-edges (fewer in a nearly complete graph).

    No held-out edge stays in the graph in either direction, and no non-edge is in both splits.
    """
    if not (validation > 0 and test > 0 and validation + test < 1):
        raise InputError(
            f"the validation and test shares must be above 0 and sum to under 1, not {validation} and {test}"
        )
    nodes, random = data.num_nodes, np.random.default_rng(seed)
    edge_index = Adjacency.of(data).edge_index
    keys = linked_keys(edge_index.cpu(), nodes)
    sizes, free = (
        [max(1, round(share * len(keys))) for share in (validation, test)],
        count_non_edges(keys, nodes),
    )
    if sum(sizes) >= len(keys) or free < 2:
        raise InputError(
            f"{len(keys)} edge(s) and {free} non-edge(s) are too few to split for link prediction"
        )
    held_out = keys[random.choice(len(keys), sum(sizes), replace=False)]
    negative = _non_edges(keys, nodes, min(sum(sizes), free), random)
    negatives = negative.tensor_split([max(1, negative.size(1) * sizes[0] // sum(sizes))], dim=1)
    kept = ~torch.isin(pair_keys(edge_index, nodes), held_out.to(edge_index.device))
    on_edges = {name: data[name][kept] for name in ("edge_weight", "edge_attr") if name in data}
    graph = Data(x=data.x, edge_index=edge_index[:, kept], num_nodes=nodes, **on_edges)
    return LinkSplit(graph, *map(Pairs, key_pairs(held_out, nodes).split(sizes, dim=1), negatives))


def neighbor_matrix(edge_index: Tensor, num_nodes: int) -> Any:
    """The symmetric 0/1 adjacency matrix without loops, in scipy's CSR form."""
    import scipy.sparse

    low, high = key_pairs(linked_keys(edge_index.cpu(), num_nodes), num_nodes).numpy()
    upper = scipy.sparse.csr_array((np.ones(len(low), np.float32), (low, high)), shape=(num_nodes, num_nodes))
    return (upper + upper.T).tocsr()


def common_neighbors(matrix: Any, pairs: Tensor) -> Tensor:
    counts = [
        matrix[part[0]].multiply(matrix[part[1]]).sum(axis=1)
        for part in map(Tensor.numpy, pairs.split(8192, dim=1))
    ]
    return torch.from_numpy(np.concatenate(counts)).float()


def common_neighbor_scores(split: LinkSplit) -> dict[str, dict[str, float]]:
    """What `evaluate` would give for a model that only counts common neighbours."""
    matrix = neighbor_matrix(split.graph.edge_index, split.graph.num_nodes)
    parts = {"validation": split.validation, "test": split.test}
    return {
        name: link_scores(*(common_neighbors(matrix, kind) for kind in pairs))
        for name, pairs in parts.items()
    }
