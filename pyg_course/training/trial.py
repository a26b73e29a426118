"""Find out whether a device can do what the layers need. It can be available and still fail.

On a card too old for this torch, allocating works and the first real operation raises. Apple's GPU lacks
some operations, depending on the versions of torch and macOS.
"""

from functools import cache

import torch
from torch import Tensor


@cache
def check_operations(device: torch.device) -> None:
    """Raises RuntimeError if one is missing on `device`, or disagrees with the CPU."""
    # The caller may have turned gradients off.
    with torch.inference_mode(False), torch.enable_grad():
        found, expected = _results(device), _results(torch.device("cpu"))
    for name, value in expected.items():
        if not torch.allclose(found[name].cpu(), value, rtol=1e-3, atol=1e-4):
            raise RuntimeError(f"a trial of {name} came out wrong")


def _results(device: torch.device) -> dict[str, Tensor]:
    """One small layer of each kind. The numbers are exact in half precision, so TF32 and autocast agree too."""
    x = torch.tensor([[1, -2], [4, 3], [-5, 6], [2, -7]], dtype=torch.float32, device=device).requires_grad_()
    senders, receivers = torch.tensor([[1, 2, 0, 3, 1], [2, 0, 2, 0, 3]], device=device)
    ranked, order = receivers.sort(stable=True)
    messages, index = (x @ x[:2]).float().index_select(0, senders), receivers[:, None].expand(-1, 2)
    blank = torch.zeros_like(x)
    layers = {
        "scatter_add": blank.scatter_add(0, index, messages),
        "scatter_reduce": blank.scatter_reduce(0, index, messages, "amax", include_self=False),
        "index_add": blank.index_add(0, receivers, messages),
        "index_copy": blank.index_copy(0, order[:1], messages[:1]),
    }
    torch.stack(list(layers.values())).square().sum().backward()
    assert x.grad is not None
    return {name: value.detach() for name, value in layers.items()} | {
        "sort": order,
        "searchsorted": torch.searchsorted(ranked, torch.arange(5, device=device)),
        "bincount": receivers.bincount(),
        "unique": receivers.unique(),
        "the backward pass": x.grad,
    }
