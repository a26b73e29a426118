"""An extremum that records which neighbour gave it, so that its gradient need not walk the edges."""

from itertools import pairwise

import numpy as np
from numpy import ndarray as Array

from pyg_course.kernels.cpu.aggregation import CACHED, Kernel, lookahead, upcoming
from pyg_course.kernels.cpu.compiling import compiled
from pyg_course.kernels.cpu.simd import full, load, prefetch, store, where
from pyg_course.kernels.cpu.threads import share, thread_count

_LINE = 16  # floats in a cache line, which two threads must not share
_ROWS_AHEAD = 2


def extremum_winners(width: int, largest: int) -> Kernel:
    """As `extremum`, without NaN. It also fills `winner`, and sets `is_tied` where a column has no single one."""
    tile = min(width, 128)
    ahead, worst = lookahead(tile), -np.inf if largest else np.inf

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, x: Array, own: Array, winner: Array,
               is_tied: Array, out: Array, _: float) -> None:  # fmt: skip
        is_tied[first:last] = False
        for start in range(0, width, tile):
            column = min(start, width - tile)
            for i in range(first, last):
                best = full(x, tile, worst if ptr[i + 1] > ptr[i] else 0.0)
                won = full(winner, tile, -1)
                for e in range(ptr[i], ptr[i + 1]):
                    if x.size > CACHED:
                        prefetch(x, upcoming(index, e + ahead), column, tile)
                    j = np.uint32(index[np.uint64(e)])
                    value = load(x, j, column, tile)
                    wins = value > best if largest else best > value
                    won, best = where(wins, j, where(value == best, -1, won)), where(wins, value, best)
                store(out, i, column, best + load(own, i, column, tile) if own.size else best)
                store(winner, i, column, won)
                for c in range(column, column + tile):
                    is_tied[i] |= winner[i, c] < 0

    return kernel


def to_winners(is_far: int) -> Kernel:
    def kernel(first: int, last: int, winner: Array, is_tied: Array, grad: Array, out: Array) -> None:
        for i in range(len(winner)):
            if is_tied[i]:
                continue
            soon = min(i + _ROWS_AHEAD, len(winner) - 1)
            for c in range(np.uint64(first), np.uint64(last)):
                if is_far:
                    prefetch(out, winner[soon, c], c, 1)
                out[np.uint32(winner[i, c]), c] += grad[i, c]

    return kernel


def add_to_winners(winner: Array, is_tied: Array, grad: Array, out: Array) -> None:
    """Each thread takes some columns, so no two write to one place, and the order of sums is fixed."""
    arguments, lines = (winner, is_tied, grad, out), -(-out.shape[1] // _LINE)
    kernel = compiled(to_winners, (int(out.size > CACHED),), (0, 0, *arguments))
    threads = min(thread_count(), lines) if out.size > CACHED else 1
    cuts = [min(out.shape[1], _LINE * (lines * k // threads)) for k in range(threads + 1)]
    share(lambda span: kernel(*span, *arguments), pairwise(cuts), threads)
