"""Attention over each node and its neighbours."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_course.kernels import reference
from pyg_course.kernels.launch import empty, for_kernel, launch, precise
from pyg_course.kernels.rows import Rows


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, h: Tensor, phi: Tensor, keep: Tensor, incoming: Rows, outgoing: Rows, slope: float
    ) -> Tensor:
        heads, receivers = phi.size(0) // 2, incoming.ptr.numel() - 1
        shape = [heads, h.size(1) // heads]
        with torch.autocast(h.device.type, enabled=False):
            scores = (h @ phi.t()).to(precise(h.dtype))
        out, log_sum = empty(h, receivers, h.size(1)), empty(scores, receivers, heads)
        launch("attention", shape, [*incoming, h, scores, keep], [out, log_sum], slope)
        ctx.save_for_backward(h, phi, keep, scores, log_sum)  # not `out`: callers may change it in place
        ctx.call = incoming, outgoing, slope, shape
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (h, phi, keep, scores, log_sum), (incoming, outgoing, slope, shape) = ctx.saved_tensors, ctx.call
        if reference.is_needed(grad):
            slow = partial(reference.attention, incoming, keep=keep, slope=slope)
            return *reference.gradients(slow, [h, phi], grad), None, None, None, None
        grad, heads, senders, receivers = grad.contiguous(), shape[0], h.size(0), grad.size(0)
        summary, grad_receiver = empty(scores, receivers, 3 * heads), empty(scores, receivers, heads)
        inputs = [*incoming, h, scores, keep, log_sum, grad]
        launch("attention_receivers", shape, inputs, [summary, grad_receiver], slope)
        grad_h, grad_sender = empty(h, senders, h.size(1)), empty(scores, senders, heads)
        inputs = [*outgoing, h, scores, keep, summary, grad]
        launch("attention_senders", shape, inputs, [grad_h, grad_sender], slope)
        grad_receiver = torch.nn.functional.pad(grad_receiver, (0, 0, 0, senders - receivers))
        grad_scores = torch.cat([grad_sender, grad_receiver], dim=1).to(h.dtype)
        return grad_h.addmm_(grad_scores, phi), grad_scores.t() @ h, None, None, None, None


def attention(
    h: Tensor,
    phi_sender: Tensor,
    phi_receiver: Tensor,
    incoming: Rows,
    outgoing: Rows,
    slope: float,
    keep: Tensor | None = None,
) -> Tensor:
    """Σⱼ αᵢⱼ hⱼ per head, where α is the softmax of LeakyReLU(φₛ · hⱼ + φᵣ · hᵢ) over i and its neighbours.

    `h` is [senders, heads × channels], with the receivers as its first rows; each φ is [heads, channels].
    `keep` is [edges + receivers, heads] and multiplies the weights.
    """
    source = for_kernel(h)
    heads = phi_sender.size(0)
    # As a block-diagonal matrix, φ gives every score in one thin product.
    blocks = torch.eye(heads, dtype=phi_sender.dtype, device=h.device)[:, :, None]
    phi = (torch.stack([phi_sender, phi_receiver])[:, None] * blocks).reshape(2 * heads, -1)
    keep = (h.new_empty(0, 0) if keep is None else keep).to(precise(h.dtype)).contiguous()
    return _Attention.apply(source, phi.to(source.dtype), keep, incoming, outgoing, slope).to(h.dtype)
