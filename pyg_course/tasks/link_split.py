"""Pairs of nodes: splitting edges, drawing non-edges, and counting common neighbours."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course.data.tensors import looks_two_sided, target_side
from pyg_course.errors import InputError
from pyg_course.graph import Adjacency
from pyg_course.graph.unordered import key_pairs, pair_keys
from pyg_course.splits import LINK_SHARES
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


def count_non_edges(keys: Tensor, num_nodes: int, is_target: Tensor | None = None) -> int:
    targets = 0 if is_target is None else int(is_target.sum())
    free = (targets * (num_nodes - targets) or num_nodes * (num_nodes - 1) // 2) - len(keys)
    if not len(keys) or not free:
        cause = "every pair of nodes is already linked" if len(keys) else "no edge joins two different nodes"
        cause = "every source is already linked to every target" if len(keys) and targets else cause
        raise InputError(f"learning from pairs needs both edges and non-edges, but {cause}")
    return free


def _non_edges(
    keys: Tensor, num_nodes: int, is_target: Tensor | None, count: int, random: np.random.Generator
) -> Tensor:
    """`count` distinct non-edges, uniformly and without retries, however dense the graph."""
    nodes, ends = torch.arange(num_nodes), key_pairs(keys, num_nodes)
    # All pairs are numbered row by row: a row for each lower end, or for each source.
    if is_target is None:
        rows, columns, first_column = nodes, nodes, nodes + 1
    else:
        rows, columns = nodes[~is_target], nodes[is_target]
        first_column = torch.zeros_like(rows)
        source, target = source_first(ends, is_target)
        ends = torch.stack([torch.searchsorted(rows, source), torch.searchsorted(columns, target)])
    lengths = len(columns) - first_column
    row_start = lengths.cumsum(0) - lengths
    taken = (row_start[ends[0]] + ends[1] - first_column[ends[0]]).sort().values
    free_rank = torch.from_numpy(random.choice(int(lengths.sum()) - len(keys), count, replace=False))
    number = free_rank + torch.searchsorted(taken - torch.arange(len(taken)), free_rank, right=True)
    row = torch.searchsorted(row_start, number, right=True) - 1
    return torch.stack([rows[row], columns[number - row_start[row] + first_column[row]]])


def source_first(pairs: Tensor, is_target: Tensor | None) -> Tensor:
    return pairs if is_target is None else pairs.where(~is_target[pairs[0]], pairs.flip(0))


def split_links(
    data: Data,
    validation: float = LINK_SHARES[0],
    test: float = LINK_SHARES[1],
    seed: int = 0,
    two_sided: bool | None = None,
    held_out: tuple[Tensor, Tensor] | None = None,
) -> LinkSplit:
    """Hold out shares of the unordered pairs, each with as many non-edges (fewer in a nearly complete graph).

    No held-out edge stays in the graph in either direction, and no non-edge is in both splits.
    In a `two_sided` graph, each pair is a source and a target, in that order. The targets are those that
    `data.is_target` marks, or else the second row of `edge_index`. By default, a graph is two-sided if it
    has `is_target`, or if no node is in both rows and each row has several.
    `held_out` names the linked pairs [2, P] for validation and for the test, in place of random shares.
    """
    if not (validation > 0 and test > 0 and validation + test < 1):
        raise InputError(
            f"the validation and test shares must be above 0 and sum to under 1, not {validation} and {test}"
        )
    nodes, random = data.num_nodes, np.random.default_rng(seed)
    edge_index = Adjacency.of(data).edge_index
    keys = linked_keys(edge_index.cpu(), nodes)
    sided = Data(edge_index=edge_index, is_target=data.get("is_target"), num_nodes=nodes)
    is_target = (
        target_side(sided).cpu() if (looks_two_sided(sided) if two_sided is None else two_sided) else None
    )
    free = count_non_edges(keys, nodes, is_target)
    sizes = [max(1, round(share * len(keys))) for share in (validation, test)]
    sizes = sizes if held_out is None else [pairs.size(1) for pairs in held_out]
    if sum(sizes) >= len(keys) or free < 2:
        raise InputError(
            f"{len(keys)} edge(s) and {free} non-edge(s) are too few to split for link prediction"
        )
    if held_out is None:
        hidden = keys[random.choice(len(keys), sum(sizes), replace=False)]
    else:
        hidden = pair_keys(torch.cat(held_out, dim=1).cpu(), nodes)
        if not min(sizes) or torch.isin(keys, hidden).sum() < len(hidden):
            raise InputError("held_out needs two sets of linked pairs, with no pair twice")
    negative = _non_edges(keys, nodes, is_target, min(sum(sizes), free), random)
    negatives = negative.tensor_split([max(1, negative.size(1) * sizes[0] // sum(sizes))], dim=1)
    kept = ~torch.isin(pair_keys(edge_index, nodes), hidden.to(edge_index.device))
    on_edges = {name: data[name][kept] for name in ("edge_weight", "edge_attr") if name in data}
    graph = Data(x=data.x, edge_index=edge_index[:, kept], num_nodes=nodes, **on_edges)
    graph.is_target = None if is_target is None else is_target.to(edge_index.device)
    positives = source_first(key_pairs(hidden, nodes), is_target).split(sizes, dim=1)
    return LinkSplit(graph, *map(Pairs, positives, negatives))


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
