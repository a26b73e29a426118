"""The weighted sum over neighbours and the per-edge dot product, each the other's gradient."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyg_course.kernels import reference
from pyg_course.kernels.launch import absent, empty, for_kernel, launch, precise
from pyg_course.kernels.rows import Rows


class Coefficients(NamedTuple):
    """outᵢ = receiverᵢ Σ weightₑ senderⱼ xⱼ + ownᵢ xᵢ, summed over the edges e from j to i.

    An absent factor is 1, and an absent `own` is 0. `skip_loops` leaves out edges from i to i.
    """

    weight: Tensor | None = None  # one per edge
    sender: Tensor | None = None  # one per sending node
    receiver: Tensor | None = None  # one per receiving node
    own: Tensor | None = None  # one per receiving node
    skip_loops: bool = False

    def per_edge(self, edge_index: Tensor, dtype: torch.dtype) -> Tensor:
        """All that multiplies xⱼ on each edge, as one differentiable vector."""
        j, i = edge_index[0], edge_index[1]
        factor = (i != j if self.skip_loops else torch.ones_like(i)).to(dtype)
        if self.weight is not None:
            factor = factor * self.weight
        if self.sender is not None:
            factor = factor * self.sender.index_select(0, j)
        if self.receiver is not None:
            factor = factor * self.receiver.index_select(0, i)
        return factor.to(dtype)


def _sum(rows: Rows, x: Tensor, by: Coefficients, bias: Tensor | None = None) -> Tensor:
    dtype = precise(x.dtype)
    factors = [
        absent(x, dtype, 1) if t is None else (t if t.dtype == dtype else t.to(dtype)).contiguous()
        for t in by[:4]
    ]
    row = absent(x, dtype, 2) if bias is None else bias.to(dtype).contiguous().unsqueeze(0)
    out = empty(x, rows.ptr.numel() - 1, x.size(1))
    launch("weighted_sum", [x.size(1)], [*rows, x, *factors, row], [out], by.skip_loops)
    return out


def _dot(rows: Rows, senders: Tensor, receivers: Tensor) -> Tensor:
    out = senders.new_empty(rows.edge.numel(), dtype=precise(senders.dtype))
    launch("edge_dot", [senders.size(1)], [*rows, senders, receivers], [out])
    return out


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor | None,
        own: Tensor | None,
        bias: Tensor | None,
        fixed: Coefficients,
        incoming: Rows,
        outgoing: Rows,
    ) -> Tensor:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] or ctx.needs_input_grad[2] else None, weight, own)
        ctx.graph = fixed, incoming, outgoing
        return _sum(
            incoming, x, Coefficients(weight, fixed.sender, fixed.receiver, own, fixed.skip_loops), bias
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, own), (fixed, incoming, outgoing) = ctx.saved_tensors, ctx.graph
        wants_x, wants_weight, wants_own, wants_bias = ctx.needs_input_grad[:4]
        grad, (total, dot) = grad.contiguous(), _operations(grad)
        transposed = Coefficients(weight, fixed.receiver, fixed.sender, own, fixed.skip_loops)
        return (
            total(outgoing, grad, transposed) if wants_x else None,
            dot(incoming, x, grad) if wants_weight else None,
            dot(_loops(grad), x, grad) if wants_own else None,
            grad.sum(0, dtype=precise(grad.dtype)) if wants_bias else None,
            None,
            None,
            None,
        )


def _operations(grad: Tensor) -> tuple[Any, Any]:
    return (reference.weighted_sum, reference.edge_dot) if reference.is_needed(grad) else (_sum, _dot)


def _loops(like: Tensor) -> Rows:
    """A loop at each row. Dot products along them need no nodes × width temporary."""
    ptr = torch.arange(like.size(0) + 1, device=like.device)
    nodes = ptr[:-1].int()
    return Rows(ptr, nodes, nodes, nodes)


def weighted_sum(
    x: Tensor,
    incoming: Rows,
    outgoing: Rows,
    edge_index: Tensor,
    by: Coefficients,
    bias: Tensor | None = None,
) -> Tensor:
    """What `Coefficients` defines, plus `bias`. `outgoing` is read only for the gradient of `x`."""
    if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in by[:3]):
        by = Coefficients(weight=by.per_edge(edge_index, precise(x.dtype)), own=by.own)
    fixed = Coefficients(sender=by.sender, receiver=by.receiver, skip_loops=by.skip_loops)
    out = _WeightedSum.apply(for_kernel(x), by.weight, by.own, bias, fixed, incoming, outgoing)
    return out if out.dtype == x.dtype else out.to(x.dtype)


class _EdgeDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, incoming: Rows, outgoing: Rows) -> Tensor:
        ctx.save_for_backward(x)
        ctx.graph = incoming, outgoing
        return _dot(incoming, x, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x,), (incoming, outgoing), by = ctx.saved_tensors, ctx.graph, Coefficients(weight=grad)
        total, _ = _operations(grad)
        return total(incoming, x, by).add_(total(outgoing, x, by)), None, None


def edge_dot(x: Tensor, incoming: Rows, outgoing: Rows) -> Tensor:
    """xᵢ · xⱼ for each edge of a graph on the rows of `x`, in the caller's order and in full precision."""
    return _EdgeDot.apply(for_kernel(x), incoming, outgoing)
