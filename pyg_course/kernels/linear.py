"""The linear map, which is half of a layer's time once the aggregation is fused."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pyg_course.kernels import reference
from pyg_course.kernels.launch import empty, is_transformed

_MIN_ROWS = 2048
_WIDE = 100
_MIN_NARROW_ROWS = 8192  # for a matrix of fewer columns, whose product is too quick to gain sooner


def _own_kernel_wins(rows: int, *widths: int) -> bool:
    if min(widths) < (2 if rows >= _MIN_NARROW_ROWS else _WIDE) or max(widths) > 512:
        return False
    from pyg_course.kernels.cpu.dense import outruns_blas

    return outruns_blas()


def _multiply(x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    out = empty(x, x.size(0), matrix.size(1))
    if not _own_kernel_wins(len(x), *matrix.shape):
        return torch.mm(x, matrix, out=out) if bias is None else torch.addmm(bias, x, matrix, out=out)
    from pyg_course.kernels.cpu.dense import multiply

    row = x.new_empty(0) if bias is None else bias
    multiply(*(t.contiguous().numpy(force=True) for t in (x, matrix, row[None], out)))
    return out


def _multiply_transposed(a: Tensor, b: Tensor) -> Tensor:
    if not _own_kernel_wins(*a.shape, b.size(1)):
        return a.t() @ b
    from pyg_course.kernels.cpu.dense import multiply_transposed

    return torch.from_numpy(multiply_transposed(a.numpy(force=True), b.contiguous().numpy(force=True)))


class _TallLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _multiply(x, weight.t(), bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (wants_x, wants_weight, wants_bias) = ctx.saved_tensors, ctx.needs_input_grad
        grad = grad.contiguous()
        if reference.is_needed(grad):
            return grad @ weight, grad.t() @ x, grad.sum(0) if wants_bias else None
        return (
            _multiply(grad, weight) if wants_x else None,
            _multiply_transposed(grad, x) if wants_weight else None,
            grad.sum(0) if wants_bias else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, faster for tall float32 matrices on the CPU."""
    if torch.compiler.is_compiling() or is_transformed():
        return functional.linear(x, weight, bias)
    tall = x.is_cpu and x.dim() == 2 and x.size(0) >= _MIN_ROWS and x.layout == torch.strided
    if (
        tall
        and x.dtype == weight.dtype == torch.float32
        and weight.is_cpu
        and x.size(1) == weight.size(1)
        and (
            max(weight.shape) >= (64 if len(x) >= _MIN_NARROW_ROWS else _WIDE)
            or _own_kernel_wins(len(x), *weight.shape)
        )
        and not torch.is_autocast_enabled("cpu")
    ):
        return _TallLinear.apply(x, weight, bias)
    return functional.linear(x, weight, bias)
