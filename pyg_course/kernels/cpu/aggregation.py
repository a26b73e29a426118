"""CPU kernels for the weighted sum, the extremum and the per-edge dot product.

Each factory fixes the width at compile time. Its kernel handles rows `first` to `last` of a
compressed graph: row i has the neighbours `index[ptr[i]:ptr[i + 1]]`, and `edge` holds those edges'
positions in the caller's list. An empty array stands for an absent one. Nothing checks bounds.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray as Array

from pyg_course.kernels.cpu.compiling import inline
from pyg_course.kernels.cpu.simd import fold, full, lane, load, maximum, prefetch, store, where

Kernel = Callable[..., None]
CACHED = 100_000  # a matrix of fewer values stays in the cache, and needs no prefetching
_NARROW, _LONG_ROW = 32, 16


def _tile(width: int) -> int:
    """Columns handled at once. Very wide rows go in tiles, the last overlapping the one before."""
    return width if width <= 512 else 256


def lookahead(width: int) -> int:
    """How many edges ahead to prefetch, so that about as many bytes are in flight at any width."""
    return max(4, min(32, 1536 // width))


@inline
def _at(index: Array, position: int) -> Any:
    return np.uint32(index[np.uint64(position)])  # unsigned indices spare numba's test for negative ones


@inline
def upcoming(index: Array, position: int) -> int:
    return _at(index, min(position, index.size - 1))


@inline
def _by_fours(
    index: Array, e: int, end: int, loop: int, x: Array, sender: Array, width: int
) -> tuple[Any, int]:
    """Narrow rows cost less than the tests around them, so four edges share those. Also returns where it stopped."""
    total = full(x, width, 0)
    while e + 4 <= end:
        a, b, c, d = _at(index, e), _at(index, e + 1), _at(index, e + 2), _at(index, e + 3)
        if (a == loop) | (b == loop) | (c == loop) | (d == loop):
            break
        if x.size > CACHED:
            for step in range(4):
                prefetch(x, upcoming(index, e + 32 + step), 0, width)
        p, q, r, s = load(x, a, 0, width), load(x, b, 0, width), load(x, c, 0, width), load(x, d, 0, width)
        if sender.size:
            total = total + (sender[a] * p + sender[b] * q + (sender[c] * r + sender[d] * s))
        else:
            total = total + (p + q + (r + s))
        e += 4
    return total, e


def weighted_sum(width: int) -> Kernel:
    tile, ahead = _tile(width), lookahead(width)

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, x: Array, weight: Array,
               sender: Array, receiver: Array, own: Array, bias: Array, out: Array,
               skip_loops: float) -> None:  # fmt: skip
        for start in range(0, width, tile):
            column = min(start, width - tile)
            for i in range(first, last):
                total, rest = full(x, tile, 0), ptr[i]
                if tile <= _NARROW and ptr[i + 1] - rest >= _LONG_ROW and not weight.size:
                    total, rest = _by_fours(index, rest, ptr[i + 1], i if skip_loops else -1, x, sender, tile)
                for e in range(rest, ptr[i + 1]):
                    if x.size > CACHED:
                        prefetch(x, upcoming(index, e + ahead), column, tile)
                    j = _at(index, e)
                    if skip_loops and j == i:
                        continue
                    factor = sender[j] if sender.size else x.dtype.type(1)
                    if weight.size:
                        factor *= weight[_at(edge, e)]
                    total = total + factor * load(x, j, column, tile)
                if receiver.size:
                    total = total * receiver[i]
                if i < own.size:
                    total = total + own[i] * load(x, i, column, tile)
                if bias.size:
                    total = total + load(bias, 0, column, tile)
                store(out, i, column, total)

    return kernel


def edge_dot(width: int) -> Kernel:
    tile, ahead = _tile(width), lookahead(width)
    whole_tiles = width - width % tile

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, x: Array, y: Array, out: Array,
               _: float) -> None:  # fmt: skip
        for i in range(first, last):
            for e in range(ptr[i], ptr[i + 1]):
                prefetch(x, upcoming(index, e + ahead), 0, tile)
                j = index[e]
                products = full(x, tile, 0)
                for column in range(0, whole_tiles, tile):
                    products = products + load(x, j, column, tile) * load(y, i, column, tile)
                total = lane(fold(products, 1), 0)
                for column in range(whole_tiles, width):
                    total += x[j, column] * y[i, column]
                out[edge[e]] = total

    return kernel


def extremum(width: int) -> Kernel:
    """`out[i] = own[i] + max of the neighbours`; `sign` is -1 for the minimum."""
    tile, ahead = _tile(width), lookahead(width)

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, x: Array, own: Array, out: Array,
               sign: float) -> None:  # fmt: skip
        for start in range(0, width, tile):
            column = min(start, width - tile)
            for i in range(first, last):
                best = full(x, tile, -np.inf if ptr[i + 1] > ptr[i] else 0.0)
                for e in range(ptr[i], ptr[i + 1]):
                    if x.size > CACHED:
                        prefetch(x, upcoming(index, e + ahead), column, tile)
                    best = maximum(best, sign * load(x, index[np.uint64(e)], column, tile))
                best = sign * best
                if own.size:
                    best = best + load(own, i, column, tile)
                store(out, i, column, best)

    return kernel


def extremum_shares(width: int) -> Kernel:
    """Per receiver, side by side: the extremum, and the gradient that each tied neighbour gets."""
    tile, ahead = min(width, 128), lookahead(min(width, 128))

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, x: Array, grad: Array,
               shares: Array, sign: float) -> None:  # fmt: skip
        for start in range(0, width, tile):
            column = min(start, width - tile)
            for i in range(first, last):
                best, ties = full(x, tile, -np.inf), full(x, tile, 0)
                for e in range(ptr[i], ptr[i + 1]):
                    if x.size > CACHED:
                        prefetch(x, upcoming(index, e + ahead), column, tile)
                    value = sign * load(x, index[np.uint64(e)], column, tile)
                    ties = where(value > best, 1, where(value == best, ties + 1, ties))
                    best = where(value > best, value, best)
                store(shares, i, column, sign * best)
                store(shares, i, width + column, load(grad, i, column, tile) / ties)

    return kernel


def extremum_backward(width: int) -> Kernel:
    """Rows are senders here: each collects the shares of the receivers whose extremum it is."""
    tile, ahead = min(width, 128), lookahead(2 * min(width, 128))

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, x: Array, shares: Array,
               own_grad: Array, out: Array, _: float) -> None:  # fmt: skip
        for start in range(0, width, tile):
            column = min(start, width - tile)
            for j in range(first, last):
                value = load(x, j, column, tile)
                total = load(own_grad, j, column, tile) if j < len(own_grad) else full(x, tile, 0)
                for e in range(ptr[j], ptr[j + 1]):
                    if x.size > CACHED:
                        soon = upcoming(index, e + ahead)
                        prefetch(shares, soon, column, tile)
                        prefetch(shares, soon, width + column, tile)
                    i = index[np.uint64(e)]
                    won = value == load(shares, i, column, tile)
                    total = total + where(won, load(shares, i, width + column, tile), 0)
                store(out, j, column, total)

    return kernel
