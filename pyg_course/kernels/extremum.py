"""The componentwise maximum or minimum over neighbours."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_course.kernels import reference
from pyg_course.kernels.launch import absent, empty, for_kernel, launch
from pyg_course.kernels.rows import Rows, compress, ranges, wants_gradient

_MIN_VALUES = 2_000_000  # edges × width; below this, two more walks cost less than sorting out the ties


def _records_winners(x: Tensor, incoming: Rows) -> bool:
    """On a GPU, sending gradients to them would take atomics, and results would no longer repeat."""
    if not x.is_cpu or torch.compiler.is_compiling() or len(incoming.edge) * x.size(1) < _MIN_VALUES:
        return False
    return not x.detach().sum().isnan()


class _Extremum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, incoming: Rows, outgoing: Rows, sign: float, add_own: bool, records: bool
    ) -> Tensor:
        out = empty(x, incoming.ptr.numel() - 1, x.size(1))
        inputs, record = [*incoming, x, x if add_own else absent(x, x.dtype, 2)], []
        if records:
            record = [empty(incoming.edge, *out.shape), torch.empty(len(out), dtype=torch.bool, device="cpu")]
            launch("extremum_winners", [x.size(1), int(sign > 0)], inputs, [*record, out])
        else:
            launch("extremum", [x.size(1)], inputs, [out], sign)
        ctx.save_for_backward(x, *record)
        ctx.call = incoming, outgoing, sign, add_own
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, *record), (incoming, outgoing, sign, add_own), others = ctx.saved_tensors, ctx.call, [None] * 5
        if reference.is_needed(grad):
            slow = partial(reference.extremum, incoming, largest=sign > 0, add_own=add_own)
            return *reference.gradients(slow, [x], grad), *others
        grad = grad.contiguous()
        own_grad = grad if add_own else absent(x, x.dtype, 2)
        if not record or 2 * incoming.ptr.diff()[record[1]].sum() > len(incoming.edge):
            return _shared(x, incoming, outgoing, grad, own_grad, sign), *others
        from pyg_course.kernels.cpu.winners import add_to_winners

        tied = record[1].nonzero()[:, 0]
        places, owners = ranges(incoming.ptr, tied)
        senders = incoming.neighbor[places].long()
        parts = compress(owners, senders, len(tied), len(x)), compress(senders, owners, len(x), len(tied))
        grad_x = _shared(x, *parts, grad[tied], own_grad, sign)
        add_to_winners(*(t.numpy() for t in (*record, grad, grad_x)))
        return grad_x, *others


def _shared(x: Tensor, incoming: Rows, outgoing: Rows, grad: Tensor, own_grad: Tensor, sign: float) -> Tensor:
    """The gradient of `x`, by finding each extremum again and counting its ties."""
    width = x.size(1)
    shares, grad_x = empty(x, grad.size(0), 2 * width), empty(x, x.size(0), width)
    launch("extremum_shares", [width], [*incoming, x, grad], [shares], sign)
    launch("extremum_backward", [width], [*outgoing, x, shares, own_grad], [grad_x])
    return grad_x


def extremum(x: Tensor, incoming: Rows, outgoing: Rows, largest: bool, add_own: bool) -> Tensor:
    """The extremum of each receiver's neighbours (0 if it has none), plus its own row if `add_own`.

    Tied neighbours share the gradient evenly.
    """
    records = wants_gradient(x) and _records_winners(x, incoming)
    out = _Extremum.apply(for_kernel(x), incoming, outgoing, 1.0 if largest else -1.0, add_own, records)
    return out if out.dtype == x.dtype else out.to(x.dtype)
