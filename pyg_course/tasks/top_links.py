"""Each node's best new links, a block of scores at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_course.errors import InputError
from pyg_course.tasks.clustering import cluster_centres, nearest_centre
from pyg_course.tasks.link_split import neighbor_matrix

EXACT_NODES = 30_000
_BLOCK_SCORES = 2**22
_CELLS_SEARCHED = 12

Block = tuple[Tensor, Tensor, Tensor]  # nodes, their candidates in rising order, and the scores between them


def top_links(
    h: Tensor,
    edge_index: Tensor,
    k: int = 10,
    exact: bool | None = None,
    *,
    sources: Tensor | None = None,
    targets: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """For each node, the `k` likeliest links that `edge_index` lacks in both directions, best first.

    Returns pairs [2, P] and their probabilities σ(hᵢ · hⱼ). The exact search takes time N² but little
    memory. Above 30,000 nodes the default searches only the nearest k-means cells, in time N^1.5.
    `sources` and `targets` are masks of the nodes that get a list and of those that may be on one.
    """
    h = h.detach()
    pairs, logits = _best(_dot_blocks(h, exact, sources, targets), neighbor_matrix(edge_index, len(h)), k)
    return pairs, logits.double().sigmoid()


def top_common_neighbors(edge_index: Tensor, num_nodes: int, k: int) -> tuple[Tensor, Tensor]:
    """Like `top_links`, scored by the count of common neighbours; pairs with none are left out."""
    matrix = neighbor_matrix(edge_index, num_nodes)
    return _best(_count_blocks(matrix), matrix, k)


def _dot_blocks(
    h: Tensor, exact: bool | None, sources: Tensor | None, targets: Tensor | None
) -> Iterator[Block]:
    everyone = torch.arange(len(h))
    groups: Iterable[tuple[Tensor, Tensor]] = [(everyone, everyone)]
    if not (len(h) <= EXACT_NODES if exact is None else exact):
        groups = _nearby_cells(h.float().cpu().numpy())
    for nodes, candidates in groups:
        nodes = nodes if sources is None else nodes[sources.cpu()[nodes]]
        candidates = candidates if targets is None else candidates[targets.cpu()[candidates]]
        others = h[candidates].t()
        for rows in nodes.split(max(1, _BLOCK_SCORES // max(1, len(candidates)))):
            yield rows, candidates, h[rows] @ others


def _nearby_cells(points: np.ndarray) -> Iterator[tuple[Tensor, Tensor]]:
    centres = cluster_centres(points, int(len(points) ** 0.5 / 2) + 1, starts=1)
    used, cell = torch.from_numpy(nearest_centre(points, centres)).unique(return_inverse=True)
    members, centres = cell.argsort(stable=True).split(cell.bincount().tolist()), centres[used.numpy()]
    for k, nearest in enumerate(np.argsort(-centres @ centres.T)[:, :_CELLS_SEARCHED].tolist()):
        yield members[k], torch.cat([members[other] for other in {k, *nearest}]).sort().values


def _count_blocks(matrix: Any) -> Iterator[Block]:
    for rows in torch.arange(matrix.shape[0]).split(64):
        counts = (matrix[rows.numpy()] @ matrix).tocoo()
        candidates, column = np.unique(counts.col, return_inverse=True)
        scores = np.full((len(rows), len(candidates)), -np.inf, np.float32)
        scores[counts.row, column] = counts.data
        yield rows, torch.from_numpy(candidates).long(), torch.from_numpy(scores)


def _best(blocks: Iterator[Block], linked: Any, k: int) -> tuple[Tensor, Tensor]:
    if k < 1:
        raise InputError(f"the number of links per node must be at least 1, not {k}")
    pairs, values = [torch.empty(2, 0, dtype=torch.long)], [torch.empty(0)]
    for rows, candidates, scores in blocks:
        if not scores.numel():
            continue
        known = linked[rows.numpy()].tocoo()
        row = torch.cat([torch.from_numpy(known.row), torch.arange(len(rows))])
        node = torch.cat([torch.from_numpy(known.col), rows])
        column = torch.searchsorted(candidates, node).clamp(max=len(candidates) - 1)
        present = candidates[column] == node
        scores[row[present], column[present]] = -torch.inf
        best, place = (part.cpu() for part in scores.topk(min(k, len(candidates))))
        pairs.append(torch.stack([rows[:, None].expand_as(place), candidates[place]])[:, best > -torch.inf])
        values.append(best[best > -torch.inf])
    order = torch.cat(pairs, dim=1)[0].argsort(stable=True)
    return torch.cat(pairs, dim=1)[:, order], torch.cat(values)[order]
