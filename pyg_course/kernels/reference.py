"""Each kernel in torch's own operations. They hold edges × width values, but have derivatives of any order.

A backward pass turns to these when it is itself differentiated or batched.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from pyg_course.kernels.launch import is_transformed, precise
from pyg_course.kernels.rows import Rows

if TYPE_CHECKING:
    from pyg_course.kernels.weighted_sum import Coefficients


def is_needed(grad: Tensor) -> bool:
    """In a backward pass: whether `create_graph` is on, or `grad` is several gradients at once."""
    if torch.compiler.is_compiling():
        return False
    return torch.is_grad_enabled() or is_transformed() or torch._C._functorch.is_legacy_batchedtensor(grad)


def gradients(function: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor) -> Sequence[Tensor]:
    with torch.enable_grad():
        leaves = [t.view_as(t) if t.requires_grad else t.detach().requires_grad_() for t in inputs]
        out = function(*leaves)
    return torch.autograd.grad(out, leaves, grad, create_graph=torch.is_grad_enabled())


def scatter(values: Tensor, index: Tensor, size: int, reduce: str = "sum", dim: int = -2) -> Tensor:
    """The sum, mean, max or min of the rows (along `dim`) with each index; 0 where there are none."""
    dim %= values.dim()
    shape, along = list(values.shape), [-1 if k == dim else 1 for k in range(values.dim())]
    shape[dim], spread = size, index.view(along).expand_as(values)
    if reduce == "sum":
        return values.new_zeros(shape).scatter_add(dim, spread, values)
    counts = scatter(torch.ones_like(index), index, size, dim=0).view(along)
    if reduce == "mean":
        return (scatter(values, index, size, dim=dim) / counts.clamp(min=1).to(precise(values.dtype))).to(
            values.dtype
        )
    # Starting from 0, as PyG does, would give that 0 a share of the gradient when neighbours tie at 0.
    start = values.new_full(shape, -torch.inf if reduce == "max" else torch.inf)
    return start.scatter_reduce(dim, spread, values, f"a{reduce}").masked_fill(counts == 0, 0)


def edges(rows: Rows) -> Tensor:
    """(neighbour, row) for each edge, in the caller's order."""
    ends = torch.stack(
        [rows.neighbor.long(), torch.repeat_interleave(rows.ptr.diff(), output_size=len(rows.edge))]
    )
    return torch.empty_like(ends).index_copy_(1, rows.edge.long(), ends)


def weighted_sum(rows: Rows, x: Tensor, by: "Coefficients") -> Tensor:
    (j, i), size = (ends := edges(rows)), len(rows.ptr) - 1
    out = scatter(by.per_edge(ends, x.dtype)[:, None] * x.index_select(0, j), i, size)
    if by.own is None:
        return out
    own = by.own[:, None].to(x.dtype) * x.narrow(0, 0, len(by.own))
    return out + functional.pad(own, (0, 0, 0, size - len(by.own)))


def edge_dot(rows: Rows, senders: Tensor, receivers: Tensor) -> Tensor:
    j, i = edges(rows)
    return (senders.index_select(0, j) * receivers.index_select(0, i)).sum(1, dtype=precise(senders.dtype))


def extremum(rows: Rows, x: Tensor, largest: bool, add_own: bool) -> Tensor:
    (j, i), size = edges(rows), len(rows.ptr) - 1
    best = scatter(x.index_select(0, j), i, size, "max" if largest else "min")
    return best + x[:size] if add_own else best


def attention(
    rows: Rows, value: Tensor, key: Tensor, query: Tensor, scale: Tensor, keep: Tensor,
    slope: float | None, loops: bool,
) -> Tensor:  # fmt: skip
    ends, nodes = edges(rows), torch.arange(min(len(key), len(query)) * loops, device=value.device)
    counted = functional.pad((ends[0] != ends[1]) | (not loops), (0, len(nodes)), value=True)
    j, i = torch.cat([ends, nodes.expand(2, -1)], dim=1)[:, counted]
    terms = key[j] * query[i] if slope is None else functional.leaky_relu(key[j] + query[i], slope)
    alpha = softmax((terms.view(-1, *scale.shape) * scale).sum(2), i, len(query))
    alpha = (alpha * keep[counted] if keep.numel() else alpha).to(value.dtype)
    return scatter(alpha.repeat_interleave(value.size(1) // len(scale), dim=1) * value[j], i, len(query))


def softmax(scores: Tensor, index: Tensor, size: int) -> Tensor:
    """Over the rows with each index."""
    weights = (scores - scatter(scores.detach(), index, size, "max").index_select(-2, index)).exp()
    return weights / scatter(weights, index, size).index_select(-2, index)
