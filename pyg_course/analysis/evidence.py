"""What a graph says for a pair of nodes: the walks between them, and how alike their places and features are."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.utils import index_to_mask

from pyg_course import Adjacency, LinkModel, top_links
from pyg_course.models.structure import neighbor_mean, principal_axes, spectrum
from pyg_course.tasks.walks import KINDS, Walks

_BANDS = (0, 1 / 16, 1 / 4, 1 / 2, 1)  # of the eigenvectors
_BLOCK = 1 << 15
END_WIDTH = 2 * KINDS + 2
SHARED_WIDTH = 2 * (len(_BANDS) - 1) + 3


class Evidence:
    """Of a symmetric matrix of edge weights without loops. Nothing here is learned, so it serves any graph."""

    def __init__(self, matrix: Any, x: Tensor, is_target: Tensor | None) -> None:
        self.matrix, self.x, self.is_target, self.size = matrix, x, is_target, matrix.shape[0]
        self.walks = Walks(matrix, None if is_target is None else is_target.numpy())
        self.degrees = torch.from_numpy(self.walks.degrees)
        self.edges = torch.from_numpy(np.stack(matrix.tocoo().coords)).long()
        self._counted: tuple[Tensor | None, Any] = None, None

    @classmethod
    def of(cls, matrix: Any, data: Any, order: Tensor) -> "Evidence":
        """`matrix` has the nodes of `data` as `order` lists them."""
        x = data.x[order]
        x = x @ axes if (axes := principal_axes(x)).numel() else x
        is_target = data.get("is_target")
        return cls(matrix.log1p(), x - x.mean(0), None if is_target is None else is_target[order])

    def without(self, pairs: Tensor) -> "Evidence":
        ends = torch.cat([pairs, pairs.flip(0)], dim=1).numpy()
        hidden = scipy.sparse.csr_array((np.ones(ends.shape[1], np.float32), ends), shape=self.matrix.shape)
        return Evidence((self.matrix - self.matrix.multiply(hidden)).tocsr(), self.x, self.is_target)

    @property
    def sources(self) -> Tensor:
        return torch.arange(self.size) if self.is_target is None else (~self.is_target).nonzero()[:, 0]

    @property
    def targets(self) -> Tensor:
        return torch.arange(self.size) if self.is_target is None else self.is_target.nonzero()[:, 0]

    def keys(self, pairs: Tensor) -> Tensor:
        return pairs[0] * self.size + pairs[1]

    def new(self, pairs: Tensor) -> Tensor:
        """Those that are no edge and no loop, once each and by source."""
        keys, known = (
            torch.from_numpy(np.sort(self.keys(pairs).numpy())).unique_consecutive(),
            self._edge_keys,
        )
        keys = keys[known[torch.searchsorted(known, keys)] != keys]
        pairs = torch.stack([keys // self.size, keys % self.size])
        return pairs[:, pairs[0] != pairs[1]]

    def candidates(self, sources: Tensor, top: int) -> Tensor:
        """For each source: nodes that walks reach, the best-linked ones, and those with the likest features."""
        found = [self.walks.propose(sources, min(40 + 3 * top, self.size))]
        lacking = sources[torch.bincount(found[0][0], minlength=self.size)[sources] < top]
        hubs = self.targets[self.degrees[self.targets].argsort(descending=True, stable=True)]
        # Enough to fill a list even if the first are its neighbours.
        sizes = (self.degrees[lacking].long() + top + 1).clamp(max=len(hubs))
        ranks = torch.arange(int(sizes.sum())) - (sizes.cumsum(0) - sizes).repeat_interleave(sizes)
        found += [
            torch.stack([lacking.repeat_interleave(sizes), hubs[ranks]]),
            torch.cartesian_prod(sources, hubs[:4]).t(),
        ]
        if self.x.size(1):
            asked = index_to_mask(sources, self.size)
            both = torch.cat(self._profiles[:2], dim=1)
            found.append(top_links(both, self.edges, 10 + top, sources=asked, targets=self.is_target)[0])
        return self.new(torch.cat(found, dim=1))

    def counts(self, pairs: Tensor) -> Tensor:
        """Of the walks from each pair's first node to its second."""
        counts, place, _ = self._count(pairs)
        return counts[place[: pairs.size(1)]].float()

    def features(self, pairs: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """In blocks: [2, pairs, END_WIDTH] as seen from either end, and [pairs, SHARED_WIDTH]."""
        (counts, place, best), shared = self._count(pairs), self._likenesses(pairs)
        side = torch.zeros(self.size) if self.is_target is None else self.is_target.float()
        of_nodes, best = torch.stack([self.degrees.log1p(), side], dim=1), best + 1e-12
        for start in range(0, pairs.size(1), _BLOCK):
            ends = pairs[:, start : start + _BLOCK].flatten()
            found = counts.index_select(0, place.view(2, -1)[:, start : start + _BLOCK].flatten()).float()
            relative = (found / best.index_select(0, ends)).clamp_(max=2).sqrt_()
            own = torch.cat([found.mul_(1e3).add_(1).log_(), relative, of_nodes.index_select(0, ends)], dim=1)
            yield own.view(2, -1, END_WIDTH), shared[start : start + _BLOCK].float()

    def _count(self, pairs: Tensor) -> Any:
        """Kept for the last pairs, since every predictor is asked about the same."""
        if self._counted[0] is not pairs:
            self._counted = None, None  # free the last ones first
            self._counted = pairs, self.walks.count(torch.cat([pairs.int(), pairs.flip(0).int()], dim=1))
        return self._counted[1]

    def _likenesses(self, pairs: Tensor) -> Tensor:
        """For ever more eigenvectors, the cosine and the low-rank estimate of the edge; then the features' cosines."""
        found = torch.zeros(pairs.size(1), SHARED_WIDTH, dtype=torch.float16)
        cuts = [round(share * self.spectrum.size(1)) for share in _BANDS]
        bands = [self.spectrum[:, low:high].contiguous() for low, high in pairwise(cuts)]
        lengths = torch.stack([band.square().sum(1) for band in bands], dim=1).cumsum(1).sqrt() + 1e-9
        for start in range(0, pairs.size(1), 64 * _BLOCK):
            (i, j), rows = (part := pairs[:, start : start + 64 * _BLOCK]), slice(start, start + 64 * _BLOCK)
            dots = _dots(part, [*bands, *(self._profiles if self.x.size(1) else [])])
            summed = dots[:, : len(bands)].cumsum(1)
            estimates = summed * (self.degrees[i] * self.degrees[j]).sqrt()[:, None]
            columns = torch.cat(
                [summed / (lengths[i] * lengths[j]), (100 * estimates).asinh(), dots[:, len(bands) :]], dim=1
            )
            found[rows, : columns.size(1)] = columns
        return found

    @cached_property
    def spectrum(self) -> Tensor:
        linked = int((self.degrees > 0).sum())
        return (
            spectrum(self._graph, max(1, min(linked // 4, 128 if self.size < 20_000 else 320)))
            * (self.degrees > 0)[:, None]
        )

    @cached_property
    def _profiles(self) -> list[Tensor]:
        """Each node's own features, those of it and its neighbours, and theirs alone; as unit vectors."""
        around = neighbor_mean(self._graph, self.x)
        return [
            normalize(part, dim=1)
            for part in (self.x, self.x + 2 * around + neighbor_mean(self._graph, around), around)
        ]

    @cached_property
    def _graph(self) -> Adjacency:
        return Adjacency.from_edges(self.edges, self.size, copy=False)

    @cached_property
    def _edge_keys(self) -> Tensor:
        return torch.cat([self.keys(self.edges).sort().values, torch.tensor([self.size**2])])


def _dots(pairs: Tensor, matrices: list[Tensor]) -> Tensor:
    graph = Adjacency.from_edges(pairs, len(matrices[0]), copy=False)
    return torch.stack(
        [LinkModel.logits(h, graph) if h.size(1) else torch.zeros(pairs.size(1)) for h in matrices], dim=1
    )
