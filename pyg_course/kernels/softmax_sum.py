"""Attention: each receiver's mean of its neighbours' values, weighted by a softmax of scores."""

from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_course.kernels import reference
from pyg_course.kernels.launch import absent, empty, for_kernel, launch, precise
from pyg_course.kernels.linear import linear
from pyg_course.kernels.rows import Rows


class Scoring(NamedTuple):
    """Per head, the score of j → i is Σ scale LeakyReLU(keyⱼ + queryᵢ) over the head's channels.

    With no `slope`, it is Σ scale keyⱼ queryᵢ, and `scale` is not learned.
    """

    key: Tensor  # [senders, heads × key channels]
    query: Tensor  # [receivers, heads × key channels]
    scale: Tensor  # [heads, key channels]
    slope: float | None


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, value: Tensor, key: Tensor, query: Tensor, scale: Tensor, keep: Tensor,
        incoming: Rows, outgoing: Rows, slope: float | None, loops: bool,
    ) -> Tensor:  # fmt: skip
        heads, receivers = scale.size(0), query.size(0)
        shape = [heads, value.size(1) // heads, scale.size(1), int(slope is None), int(loops)]
        out, log_sum = empty(value, receivers, value.size(1)), empty(scale, receivers, heads)
        inputs = [*incoming, value, key, query, scale.view(1, -1), keep]
        launch("attention", shape, inputs, [out, log_sum], slope or 0.0)
        ctx.save_for_backward(value, key, query, scale, keep, log_sum)  # callers may change `out` in place
        ctx.call = incoming, outgoing, slope, loops, shape
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        value, key, query, scale, keep, log_sum = ctx.saved_tensors
        (incoming, outgoing, slope, loops, shape), others = ctx.call, [None] * 5
        if reference.is_needed(grad):
            slow = partial(reference.attention, incoming, keep=keep, slope=slope, loops=loops)
            return *reference.gradients(slow, [value, key, query, scale], grad), *others
        grad, factors = grad.contiguous(), scale.view(1, -1)
        given = [value, key, query, factors, keep]
        summary, grad_query = empty(scale, query.size(0), 2 * shape[0]), empty(query, *query.shape)
        inputs = [*incoming, *given, log_sum, grad]
        launch("attention_receivers", shape, inputs, [summary, grad_query], slope or 0.0)
        grad_value, grad_key = empty(value, *value.shape), empty(key, *key.shape)
        inputs = [*outgoing, *given, summary, grad]
        launch("attention_senders", shape, inputs, [grad_value, grad_key], slope or 0.0)
        grad_scale = None
        if ctx.needs_input_grad[3]:  # LeakyReLU(z) is z times its own derivative
            grad_scale = (_column_dots(grad_key, key) + _column_dots(grad_query, query)).view_as(scale)
        return grad_value, grad_key.mul_(factors), grad_query.mul_(factors), grad_scale, *others


def _column_dots(a: Tensor, b: Tensor) -> Tensor:
    """In blocks of rows on the CPU, where the products then stay in the cache."""
    rows = max(1, 2**18 // a.size(1) if a.is_cpu and not torch.compiler.is_compiling() else a.size(0))
    blocks = zip(a.split(rows), b.split(rows), strict=True)
    return torch.stack([(x * y).sum(0, dtype=precise(a.dtype)) for x, y in blocks]).sum(0)


def attention(
    value: Tensor, by: Scoring, incoming: Rows, outgoing: Rows, loops: bool, keep: Tensor | None = None
) -> Tensor:
    """Σⱼ αᵢⱼ valueⱼ per head, where α is the softmax of the scores into i; 0 if there are none.

    `value` is [senders, heads × channels]. With `loops`, the listed loops are left out, and one is added
    for each i that is both a sender and a receiver. `keep` is [edges + added loops, heads] and multiplies α.
    """
    source, dtype = for_kernel(value), precise(value.dtype)
    key, query = (for_kernel(t.to(dtype) if t.is_cpu else t) for t in by[:2])
    if torch.compiler.is_compiling():  # it refuses one tensor in two places
        key, query = key.view_as(key), query.view_as(query)
    keep = absent(value, dtype, 2) if keep is None else keep.to(dtype).contiguous()
    scale = by.scale.to(dtype).contiguous()
    out = _Attention.apply(source, key, query, scale, keep, incoming, outgoing, by.slope, loops)
    return out if out.dtype == value.dtype else out.to(value.dtype)


def head_scores(h: Tensor, *phis: Tensor) -> tuple[Tensor, ...]:
    """For each φ of shape [1, heads, channels], its dot product with each head of each row of `h`."""
    heads, h = phis[0].size(1), for_kernel(h)
    # As a block-diagonal matrix, φ gives every score in one thin product.
    blocks = torch.eye(heads, dtype=phis[0].dtype, device=h.device)[:, :, None]
    matrix = (torch.stack(phis) * blocks).reshape(len(phis) * heads, -1)
    with torch.autocast(h.device.type, enabled=False):
        return linear(h, matrix.to(h.dtype)).to(precise(h.dtype)).split(heads, dim=1)


def additive(key: Tensor, query: Tensor, slope: float) -> Scoring:
    """LeakyReLU(keyⱼ + queryᵢ), from one number per node and head."""
    return Scoring(key, query, key.new_ones(key.size(1), 1), slope)
