"""The componentwise maximum or minimum over neighbours."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_course.kernels import reference
from pyg_course.kernels.launch import absent, empty, for_kernel, launch
from pyg_course.kernels.rows import Rows


class _Extremum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, incoming: Rows, outgoing: Rows, sign: float, add_own: bool) -> Tensor:
        ctx.save_for_backward(x)
        ctx.call = incoming, outgoing, sign, add_own
        out = empty(x, incoming.ptr.numel() - 1, x.size(1))
        launch("extremum", [x.size(1)], [*incoming, x, x if add_own else absent(x, x.dtype, 2)], [out], sign)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        # Finding the extrema again costs about what storing them would, and holds no memory meanwhile.
        (x,), (incoming, outgoing, sign, add_own) = ctx.saved_tensors, ctx.call
        if reference.is_needed(grad):
            slow = partial(reference.extremum, incoming, largest=sign > 0, add_own=add_own)
            return *reference.gradients(slow, [x], grad), None, None, None, None
        grad, width = grad.contiguous(), x.size(1)
        shares, grad_x = empty(x, grad.size(0), 2 * width), empty(x, x.size(0), width)
        launch("extremum_shares", [width], [*incoming, x, grad], [shares], sign)
        own_grad = grad if add_own else absent(x, x.dtype, 2)
        launch("extremum_backward", [width], [*outgoing, x, shares, own_grad], [grad_x])
        return grad_x, None, None, None, None


def extremum(x: Tensor, incoming: Rows, outgoing: Rows, largest: bool, add_own: bool) -> Tensor:
    """The extremum of each receiver's neighbours (0 if it has none), plus its own row if `add_own`.

    Tied neighbours share the gradient evenly.
    """
    out = _Extremum.apply(for_kernel(x), incoming, outgoing, 1.0 if largest else -1.0, add_own)
    return out if out.dtype == x.dtype else out.to(x.dtype)
