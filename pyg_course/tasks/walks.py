"""Weighted counts of the short walks from a node, as evidence for its missing links.

A node's walks stop at a fixed amount of work, so time is linear in the nodes even beside a giant hub. A walk
that must be cut keeps a hub's best-connected neighbours, and goes on from the nodes most like its start.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

from pyg_course.kernels.cpu.compiling import compiled, inline
from pyg_course.kernels.cpu.simd import full, load, maximum, store
from pyg_course.kernels.cpu.threads import share, thread_count

# Two steps, u - z - v. Each common neighbour z counts 1, 1/√d, 1/d, or its edge's weight over √d.
COMMON, ROOTED, ALLOCATED, WEIGHTED = range(4)
# Three steps, u - z - w - v: eight ways to count w by its likeness to u. The first two are named.
WALKED, ITEM_TO_ITEM = 4, 5
_FAR = 12  # four, five and six steps, where a neighbourhood is small
KINDS = 15
_SEEN = 15  # the last of a node's 16 floats, which fill one cache line

_STEPS = 10_000  # edges followed at each distance
_FROM_ONE = 600  # of those, from one node
_ONWARD = 400  # nodes from which the third step is taken
_SMALL = 400


class Walks:
    """On a symmetric matrix in scipy's CSR form. In a two-sided graph, only the other side is proposed."""

    def __init__(self, matrix: Any, is_target: Array | None) -> None:
        self.size, self.ptr = matrix.shape[0], matrix.indptr.astype(np.int64)
        self.degrees = np.diff(self.ptr).astype(np.float32)
        rows = np.repeat(np.arange(self.size), np.diff(self.ptr))
        order = np.argsort(rows * (self.size + 1) - np.diff(self.ptr)[matrix.indices], kind="stable")
        self.neighbor, self.weight = (
            matrix.indices[order].astype(np.int32),
            matrix.data[order].astype(np.float32),
        )
        self.side = np.full(self.size, -1, np.int8) if is_target is None else is_target.astype(np.int8)

    def propose(self, sources: Tensor, count: int) -> Tensor:
        """Up to `count` pairs for each source, with nodes that it is not linked to."""
        found = np.full((len(sources), count), -1, np.int32)
        self._run(sources.numpy(), np.empty(0, np.int64), found.reshape(-1), np.empty((0, 16), np.uint16))
        row, column = np.nonzero(found >= 0)
        return torch.stack([sources[row], torch.from_numpy(found[row, column])])

    def count(self, pairs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The `KINDS` counts for each pair, in bfloat16 and in an order that the second result gives; and for each
        node that starts a pair, its highest counts to a node that it could be linked to.
        """
        starts, order = pairs[0].int().sort(stable=True)
        sources, sizes = starts.unique_consecutive(return_counts=True)
        ptr = np.concatenate([[0], sizes.cumsum(0).numpy()])
        counts, place = np.empty((len(order), 16), np.uint16), torch.empty_like(starts)
        best = self._run(sources.long().numpy(), ptr, pairs[1].int()[order].numpy(), counts)
        place[order] = torch.arange(len(order), dtype=torch.int32)
        return (
            torch.from_numpy(counts).view(torch.bfloat16)[:, :KINDS],
            place,
            torch.from_numpy(best[:, :KINDS]),
        )

    def _run(self, sources: Array, asked_ptr: Array, asked: Array, counts: Array) -> Array:
        best = np.zeros((self.size, 16), np.float32)
        arguments = (
            self.ptr,
            self.neighbor,
            self.weight,
            self.degrees,
            self.side,
            sources,
            asked_ptr,
            asked,
            counts,
            best,
        )
        kernel, threads = compiled(walk_from, (), (0, 0, *arguments)), thread_count()
        cuts = np.linspace(0, len(sources), 4 * threads + 1, dtype=int).tolist()
        share(lambda span: kernel(*span, *arguments), pairwise(cuts), threads)
        return best


@inline
def _step(ptr: Array, neighbor: Array, node: int, most: int, amounts: Any, column: int, width: int, totals: Array,
          seen: Array, count: int) -> int:  # fmt: skip
    """Add `amounts` to the totals of the node's first neighbours. Returns the new number of nodes seen."""
    for e in range(np.uint64(ptr[node]), np.uint64(min(ptr[node + 1], ptr[node] + most))):
        other = np.uint32(neighbor[e])
        seen[np.uint64(count)] = (
            other  # kept only if new; writing always avoids a branch that cannot be predicted
        )
        count += totals[other, _SEEN] == 0
        totals[other, _SEEN] = 1
        store(totals, other, column, load(totals, other, column, width) + amounts)
    return count


@inline
def _highest(scores: Array, count: int) -> Array:
    """Their places, highest first."""
    places = np.flatnonzero(scores > 0)
    if len(places) > count:
        least = np.partition(scores[places], len(places) - count)[len(places) - count]
        places = np.concatenate((np.flatnonzero(scores > least), np.flatnonzero(scores == least)))[:count]
    return places[np.argsort(-scores[places], kind="mergesort")]


def walk_from() -> Callable[..., None]:
    """Without `asked_ptr`, it fills `asked` with proposals; with it, `counts` for the asked nodes."""

    def kernel(first: int, last: int, ptr: Array, neighbor: Array, weight: Array, degrees: Array, side: Array,
               sources: Array, asked_ptr: Array, asked: Array, counts: Array, best: Array) -> None:  # fmt: skip
        totals, amounts = np.zeros((len(degrees), 16), np.float32), np.zeros((1, 8), np.float32)
        seen, linked_to = np.empty(len(degrees) + 1, np.int32), np.full(len(degrees), -1, np.int32)
        bits, roots = totals.view(np.uint32), np.sqrt(degrees)
        for row in range(first, last):
            u, count = sources[row], 0
            linked_to[neighbor[ptr[u] : ptr[u + 1]]] = linked_to[u] = u

            left = _STEPS
            for e in range(
                ptr[u + 1] - 1, max(ptr[u], ptr[u + 1] - _STEPS // 4) - 1, -1
            ):  # least linked first
                z, most = neighbor[e], min(_FROM_ONE, max(8, left // (e - ptr[u] + 1)))
                amounts[0, COMMON], amounts[0, ROOTED], amounts[0, ALLOCATED] = (
                    1,
                    1 / roots[z],
                    1 / degrees[z],
                )
                amounts[0, WEIGHTED] = weight[e] / roots[z]
                count = _step(ptr, neighbor, z, most, load(amounts, 0, 0, 4), 0, 4, totals, seen, count)
                left -= min(most, ptr[z + 1] - ptr[z])

            likeness, left = np.empty(count, np.float32), _STEPS
            for k in range(count):
                likeness[k] = totals[seen[k], ROOTED] / roots[seen[k]] * (seen[k] != u)
            for k in _highest(likeness, _ONWARD):
                w = seen[k]
                common, cosine = totals[w, COMMON], totals[w, COMMON] ** 2 / (degrees[u] * degrees[w])
                amounts[0, 0], amounts[0, 1] = (
                    totals[w, ALLOCATED] / degrees[w],
                    totals[w, ROOTED] / degrees[w],
                )
                amounts[0, 2], amounts[0, 3], amounts[0, 4] = likeness[k], cosine, cosine * cosine
                amounts[0, 5], amounts[0, 6] = likeness[k] ** 3, common * (common - 1) / degrees[w]
                amounts[0, 7] = common / degrees[w] * (linked_to[w] == u)
                count = _step(ptr, neighbor, w, _FROM_ONE, load(amounts, 0, 0, 8), 4, 8, totals, seen, count)
                if (left := left - min(_FROM_ONE, ptr[w + 1] - ptr[w])) <= 0:
                    break

            for column in range(_FAR, KINDS):
                for k in range(count if count < _SMALL else 0):
                    chance = totals[seen[k], WALKED if column == _FAR else column - 1] / degrees[seen[k]]
                    if chance > 0:
                        count = _step(
                            ptr,
                            neighbor,
                            seen[k],
                            32,
                            full(totals, 1, chance),
                            column,
                            1,
                            totals,
                            seen,
                            count,
                        )

            highest, open_count = full(totals, 16, 0), 0
            for k in range(count):  # those that it could be linked to move to the front
                v = seen[k]
                if linked_to[v] != u and (side[u] < 0 or side[v] != side[u]):
                    highest = maximum(highest, load(totals, np.uint32(v), 0, 16))
                    seen[k], seen[open_count] = seen[open_count], v
                    open_count += 1
            store(best, u, 0, highest)

            if asked_ptr.size:
                for place in range(asked_ptr[row], asked_ptr[row + 1]):
                    for column in range(16):
                        counts[place, column] = (bits[np.uint32(asked[place]), column] + 0x8000) >> 16
            else:
                promise, wanted = np.zeros(open_count, np.float32), len(asked) // len(sources)
                for column, share_of_best in (
                    (ALLOCATED, 1.0),
                    (WALKED, 0.7),
                    (7, 0.7),
                    (_FAR, 0.05),
                    (_FAR + 1, 0.02),
                ):
                    scale = share_of_best / max(best[u, column], 1e-30)
                    for k in range(open_count if best[u, column] else 0):
                        promise[k] += scale * totals[np.uint32(seen[k]), column]
                for rank, k in enumerate(_highest(promise, wanted)):
                    asked[row * wanted + rank] = seen[k]
            for k in range(count):
                store(totals, np.uint32(seen[k]), 0, full(totals, 16, 0))

    return kernel
