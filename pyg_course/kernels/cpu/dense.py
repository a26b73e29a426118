"""Tall matrix products for AMD processors with AVX-512, where torch's BLAS reaches half the peak."""

from functools import cache
from itertools import pairwise

import llvmlite.binding
import numpy as np
from numpy import ndarray as Array

from pyg_course.kernels.cpu.aggregation import Kernel
from pyg_course.kernels.cpu.compiling import compiled, inline
from pyg_course.kernels.cpu.simd import full, load, prefetch, store
from pyg_course.kernels.cpu.threads import share, thread_count

_TILE = 64  # six rows of 64 floats fill 24 of the 32 vector registers
_BLOCK = 96  # rows that stay in the cache while all their tiles are computed


@cache
def outruns_blas() -> bool:
    is_amd = llvmlite.binding.get_host_cpu_name().startswith("znver")
    return is_amd and bool(llvmlite.binding.get_host_cpu_features().get("avx512f"))


@inline
def _product(a: Array, b: Array, bias: Array, out: Array, tile: int, soon: Array) -> None:
    """out = a b + bias, fetching `soon` meanwhile. Tiles that would stick out overlap their neighbour."""
    fetched = 0
    for start in range(0, b.shape[1], tile):
        column, end = min(start, b.shape[1] - tile), len(a) - 1
        for r0 in range(0, len(a), 6):
            r1, r2, r3, r4, r5 = (
                min(r0 + 1, end),
                min(r0 + 2, end),
                min(r0 + 3, end),
                min(r0 + 4, end),
                min(r0 + 5, end),
            )
            a0, a1, a2, a3, a4, a5 = a[r0], a[r1], a[r2], a[r3], a[r4], a[r5]
            t0 = t1 = t2 = t3 = t4 = t5 = load(bias, 0, column, tile) if bias.size else full(b, tile, 0)
            for k in range(len(b)):
                prefetch(soon, 0, min(fetched, soon.size), 1)
                fetched += 4
                row = load(b, k, column, tile)
                t0, t1, t2 = t0 + a0[k] * row, t1 + a1[k] * row, t2 + a2[k] * row
                t3, t4, t5 = t3 + a3[k] * row, t4 + a4[k] * row, t5 + a5[k] * row
            for r, total in ((r0, t0), (r1, t1), (r2, t2), (r3, t3), (r4, t4), (r5, t5)):
                store(out, r, column, total)


def tall_product(tile: int) -> Kernel:
    def kernel(first: int, last: int, x: Array, matrix: Array, bias: Array, out: Array) -> None:
        for start in range(first, last, _BLOCK):
            end = min(start + _BLOCK, last)
            _product(x[start:end], matrix, bias, out[start:end], tile, x[end : end + _BLOCK])

    return kernel


def summed_outer_products(tile: int) -> Kernel:
    def kernel(first: int, last: int, a: Array, b: Array, out: Array) -> None:
        part = np.empty_like(out)
        for start in range(first, last, _BLOCK):
            end = min(start + _BLOCK, last)
            _product(a[start:end].T, b[start:end], part[:0], part, tile, b[end : end + _BLOCK])
            out += part

    return kernel


def _spans(rows: int) -> list[tuple[int, int]]:
    """Cuts that do not depend on the thread count, so that neither does the rounding."""
    return list(pairwise(np.linspace(0, rows, min(32, 2 * (rows // 8192 + 1)) + 1, dtype=int).tolist()))


def multiply(x: Array, matrix: Array, bias: Array, out: Array) -> None:
    """out = x matrix + bias."""
    kernel = compiled(tall_product, (min(_TILE, out.shape[1]),), (0, 0, x, matrix, bias, out))
    share(lambda span: kernel(*span, x, matrix, bias, out), _spans(len(x)), thread_count())


def multiply_transposed(a: Array, b: Array) -> Array:
    """aᵀ b."""
    spans = _spans(len(a))
    parts = np.zeros((len(spans), a.shape[1], b.shape[1]), a.dtype)
    kernel = compiled(summed_outer_products, (min(_TILE, b.shape[1]),), (0, 0, a, b, parts[0]))
    share(lambda k: kernel(*spans[k], a, b, parts[k]), range(len(spans)), thread_count())
    return parts.sum(0)
