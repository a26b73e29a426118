"""CPU kernels for attention. `aggregation.py` explains the arguments that all kernels share, and
`kernels/softmax_sum.py` the rest.

Only one log-sum-exp per node and head is kept, and the backward kernels recompute the weights from it.
With `loops`, a row's walk starts one place early, and that place is the node itself.
"""

from typing import Any

import numpy as np
from numpy import ndarray as Array

from pyg_course.kernels.cpu.aggregation import Kernel, lookahead, upcoming
from pyg_course.kernels.cpu.compiling import inline
from pyg_course.kernels.cpu.simd import exp, fold, full, load, log, prefetch, spread, store, where


def _tile(heads: int, channels: int, key_channels: int) -> tuple[int, int, int, int]:
    """The heads handled at once, their widths in `value` and in `key`, and how far to look ahead."""
    passes = -(-heads // max(1, 256 // channels))
    group = -(-heads // passes)
    return group, group * channels, group * key_channels, lookahead(group * max(channels, 2 * key_channels))


@inline
def _terms(key: Any, query: Any, slope: float, is_dot: int) -> tuple[Any, Any, Any]:
    """What each channel adds to the score, and its derivatives by the key and by the query."""
    if is_dot:
        return key * query, query, key
    both = key + query
    steepness = where(both > 0, both * 0 + 1, slope)
    return both * steepness, steepness, steepness


@inline
def _place(edge: Array, e: int, start: int, row: int) -> Any:
    """The row of `keep` for place e of a walk."""
    return np.int64(edge[e]) if e >= start else edge.size + row


def attention(heads: int, channels: int, key_channels: int, is_dot: int, loops: int) -> Kernel:
    group, width, key_width, ahead = _tile(heads, channels, key_channels)

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, value: Array, key: Array,
               query: Array, scale: Array, keep: Array, out: Array, log_sum: Array,
               slope: float) -> None:  # fmt: skip
        for tile in range(0, heads, group):
            head = min(tile, heads - group)
            column, key_column = head * channels, head * key_channels
            factors = load(scale, 0, key_column, key_width)
            for i in range(first, last):
                start, query_i = ptr[i], load(query, i, key_column, key_width)
                total, norm, top = full(out, width, 0), full(out, group, 0), full(out, group, -np.inf)
                for e in range(start - (loops and i < len(key)), ptr[i + 1]):
                    j: Any = i
                    if e >= start:
                        soon, j = upcoming(index, e + ahead), np.int64(index[e])
                        prefetch(value, soon, column, width)
                        prefetch(key, soon, key_column, key_width)
                        if loops and j == i:
                            continue
                    terms, _, _ = _terms(load(key, j, key_column, key_width), query_i, slope, is_dot)
                    # An online softmax: a new top score weighs 1, and shrinks what is summed so far.
                    score = fold(factors * terms, group)
                    rises = score > top
                    lesser = exp(where(rises, top - score, score - top))
                    weight, shrink, top = (
                        where(rises, 1, lesser),
                        where(rises, lesser, 1),
                        where(rises, score, top),
                    )
                    norm = norm * shrink + weight
                    if keep.size:
                        weight = weight * load(keep, _place(edge, e, start, i), head, group)
                    message = spread(weight, channels) * load(value, j, column, width)
                    total = total * spread(shrink, channels) + message
                norm = where(norm == 0, 1, norm)
                store(out, i, column, total * spread(1 / norm, channels))
                store(log_sum, i, head, top + log(norm))

    return kernel


def attention_receivers(heads: int, channels: int, key_channels: int, is_dot: int, loops: int) -> Kernel:
    """The gradient of each query over `scale`, and the `summary` that its senders will need."""
    group, width, key_width, ahead = _tile(heads, channels, key_channels)

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, value: Array, key: Array,
               query: Array, scale: Array, keep: Array, log_sum: Array, grad: Array, summary: Array,
               grad_query: Array, slope: float) -> None:  # fmt: skip
        for tile in range(0, heads, group):
            head = min(tile, heads - group)
            column, key_column = head * channels, head * key_channels
            factors = load(scale, 0, key_column, key_width)
            for i in range(first, last):
                start, query_i = ptr[i], load(query, i, key_column, key_width)
                offset, grad_i = load(log_sum, i, head, group), load(grad, i, column, width)
                mean_pull, pulled, plain = (
                    full(grad, group, 0),
                    full(grad, key_width, 0),
                    full(grad, key_width, 0),
                )
                for e in range(start - (loops and i < len(key)), ptr[i + 1]):
                    j: Any = i
                    if e >= start:
                        soon, j = upcoming(index, e + ahead), np.int64(index[e])
                        prefetch(value, soon, column, width)
                        prefetch(key, soon, key_column, key_width)
                        if loops and j == i:
                            continue
                    terms, _, by_query = _terms(load(key, j, key_column, key_width), query_i, slope, is_dot)
                    weight = exp(fold(factors * terms, group) - offset)
                    pull = weight * fold(grad_i * load(value, j, column, width), group)
                    if keep.size:
                        pull = pull * load(keep, _place(edge, e, start, i), head, group)
                    mean_pull = mean_pull + pull
                    pulled = pulled + spread(pull, key_channels) * by_query
                    plain = plain + spread(weight, key_channels) * by_query
                store(summary, i, head, offset)
                store(summary, i, heads + head, mean_pull)
                store(grad_query, i, key_column, pulled - spread(mean_pull, key_channels) * plain)

    return kernel


def attention_senders(heads: int, channels: int, key_channels: int, is_dot: int, loops: int) -> Kernel:
    """Rows are senders here: the gradients of their values, and of their keys over `scale`."""
    group, width, key_width, ahead = _tile(heads, channels, key_channels)
    summary_width = heads + group

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, value: Array, key: Array,
               query: Array, scale: Array, keep: Array, summary: Array, grad: Array, grad_value: Array,
               grad_key: Array, slope: float) -> None:  # fmt: skip
        for tile in range(0, heads, group):
            head = min(tile, heads - group)
            column, key_column = head * channels, head * key_channels
            factors = load(scale, 0, key_column, key_width)
            for j in range(first, last):
                start, key_j, value_j = (
                    ptr[j],
                    load(key, j, key_column, key_width),
                    load(value, j, column, width),
                )
                total, key_total = full(grad, width, 0), full(grad, key_width, 0)
                for e in range(start - (loops and j < len(query)), ptr[j + 1]):
                    i: Any = j
                    if e >= start:
                        soon, i = upcoming(index, e + ahead), np.int64(index[e])
                        prefetch(grad, soon, column, width)
                        prefetch(query, soon, key_column, key_width)
                        prefetch(summary, soon, head, summary_width)
                        if loops and i == j:
                            continue
                    terms, by_key, _ = _terms(key_j, load(query, i, key_column, key_width), slope, is_dot)
                    weight = kept = exp(fold(factors * terms, group) - load(summary, i, head, group))
                    if keep.size:
                        kept = weight * load(keep, _place(edge, e, start, j), head, group)
                    grad_i = load(grad, i, column, width)
                    total = total + spread(kept, channels) * grad_i
                    pull = kept * fold(grad_i * value_j, group) - weight * load(
                        summary, i, heads + head, group
                    )
                    key_total = key_total + spread(pull, key_channels) * by_key
                store(grad_value, j, column, total)
                store(grad_key, j, key_column, key_total)

    return kernel
