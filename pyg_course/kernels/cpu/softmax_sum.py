"""CPU kernels for attention; `aggregation.py` explains the arguments that all kernels share.

`scores` holds each node's sender and receiver halves of φᵀ[h'ⱼ ; h'ᵢ], side by side. Only one
log-sum-exp per node and head is kept, and the backward kernels recompute the weights from it.
A row's loop starts one place early, and that place is the node itself; input loops are skipped.
`keep` is the dropout factor of each edge and then of each node's own term.
"""

from typing import Any

import numpy as np
from numpy import ndarray as Array

from pyg_course.kernels.cpu.aggregation import Kernel, lookahead, upcoming
from pyg_course.kernels.cpu.compiling import inline
from pyg_course.kernels.cpu.simd import exp, fold, full, load, log, maximum, prefetch, spread, store, where


@inline
def _leaky(score: Any, slope: float) -> Any:
    return where(score > 0, score, score * slope)


def attention(heads: int, channels: int) -> Kernel:
    width = heads * channels
    ahead = lookahead(width)

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, h: Array, scores: Array,
               keep: Array, out: Array, log_sum: Array, slope: float) -> None:  # fmt: skip
        for i in range(first, last):
            start, receiver = ptr[i], load(scores, i, heads, heads)
            top = _leaky(load(scores, i, 0, heads) + receiver, slope)
            for e in range(start, ptr[i + 1]):
                prefetch(scores, upcoming(index, e + 24), 0, heads)
                top = maximum(top, _leaky(load(scores, index[e], 0, heads) + receiver, slope))
            total, norm = full(h, width, 0), full(h, heads, 0)
            for e in range(start - 1, ptr[i + 1]):
                j: Any = i
                if e >= start:
                    prefetch(h, upcoming(index, e + ahead), 0, width)
                    j = np.int64(index[e])
                    if j == i:
                        continue
                weight = exp(_leaky(load(scores, j, 0, heads) + receiver, slope) - top)
                norm = norm + weight
                if keep.size:
                    weight = weight * load(keep, edge[e] if e >= start else index.size + i, 0, heads)
                total = total + spread(weight, channels) * load(h, j, 0, width)
            store(out, i, 0, total * spread(1 / norm, channels))
            store(log_sum, i, 0, top + log(norm))

    return kernel


def attention_receivers(heads: int, channels: int) -> Kernel:
    """The gradient of each receiver's score, and the `summary` that its senders will need."""
    width = heads * channels
    ahead = lookahead(width)

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, h: Array, scores: Array,
               keep: Array, log_sum: Array, grad: Array, summary: Array, grad_receiver: Array,
               slope: float) -> None:  # fmt: skip
        for i in range(first, last):
            start, receiver, offset = ptr[i], load(scores, i, heads, heads), load(log_sum, i, 0, heads)
            grad_i = load(grad, i, 0, width)
            mean_pull, sloped_pull, sloped = full(h, heads, 0), full(h, heads, 0), full(h, heads, 0)
            for e in range(start - 1, ptr[i + 1]):
                j: Any = i
                if e >= start:
                    soon, j = upcoming(index, e + ahead), np.int64(index[e])
                    prefetch(h, soon, 0, width)
                    prefetch(scores, soon, 0, heads)
                    if j == i:
                        continue
                score = load(scores, j, 0, heads) + receiver
                weight = exp(_leaky(score, slope) - offset)
                pull = fold(grad_i * load(h, j, 0, width), heads)  # the gradient of this weight
                if keep.size:
                    pull = pull * load(keep, edge[e] if e >= start else index.size + i, 0, heads)
                steep = where(score > 0, weight, weight * slope)
                mean_pull, sloped_pull, sloped = (
                    mean_pull + weight * pull,
                    sloped_pull + steep * pull,
                    sloped + steep,
                )
            store(summary, i, 0, receiver)
            store(summary, i, heads, offset)
            store(summary, i, 2 * heads, mean_pull)
            store(grad_receiver, i, 0, sloped_pull - mean_pull * sloped)

    return kernel


def attention_senders(heads: int, channels: int) -> Kernel:
    """Rows are senders here: the gradients of their messages and of their scores."""
    width, summary_width = heads * channels, 3 * heads
    ahead = lookahead(width)

    def kernel(first: int, last: int, ptr: Array, index: Array, edge: Array, h: Array, scores: Array,
               keep: Array, summary: Array, grad: Array, grad_h: Array, grad_sender: Array,
               slope: float) -> None:  # fmt: skip
        for j in range(first, last):
            start, sender, h_j = ptr[j], load(scores, j, 0, heads), load(h, j, 0, width)
            total, grad_score = full(h, width, 0), full(h, heads, 0)
            for e in range(start - (j < len(grad)), ptr[j + 1]):
                i: Any = j
                if e >= start:
                    soon, i = upcoming(index, e + ahead), np.int64(index[e])
                    prefetch(grad, soon, 0, width)
                    prefetch(summary, soon, 0, summary_width)
                    if i == j:
                        continue
                score, grad_i = sender + load(summary, i, 0, heads), load(grad, i, 0, width)
                weight = exp(_leaky(score, slope) - load(summary, i, heads, heads))
                kept = (
                    load(keep, edge[e] if e >= start else index.size + j, 0, heads)
                    if keep.size
                    else full(h, heads, 1)
                )
                total = total + spread(weight * kept, channels) * grad_i
                pull = kept * fold(grad_i * h_j, heads) - load(summary, i, 2 * heads, heads)
                grad_score = grad_score + where(score > 0, weight, weight * slope) * pull
            store(grad_h, j, 0, total)
            store(grad_sender, j, 0, grad_score)

    return kernel
