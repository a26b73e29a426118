"""Dropout. On the CPU, torch's random numbers cost more than the layer that they follow."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from pyg_course.kernels.launch import is_transformed


def dropout_mask(shape: Sequence[int], rate: float, device: torch.device) -> Tensor:
    """0 with probability `rate`, else 1 / (1 - rate). It follows torch's seed."""
    if device.type != "cpu" or rate == 1 or torch.compiler.is_compiling() or is_transformed():
        return functional.dropout(torch.ones(shape, device=device), rate)
    from pyg_course.kernels.cpu.compiling import run
    from pyg_course.kernels.cpu.random import fill_dropout_mask

    mask = torch.empty(shape, dtype=torch.float32)
    run(fill_dropout_mask, mask.numpy().reshape(-1), int(torch.randint(2**62, ())), float(rate))
    return mask


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if not training or rate == 0:
        return x
    if not x.is_cpu or is_transformed():
        return functional.dropout(x, rate)
    return x * dropout_mask(x.shape, rate, x.device).to(x.dtype)
