"""Send a kernel call to the device's implementation, in eager and in compiled code."""

import importlib.util
from collections.abc import Sequence
from functools import cache
from types import ModuleType

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from pyg_course.kernels.probe import passes_trial

_HAS_TRITON = importlib.util.find_spec("triton") is not None
_HALVES = (torch.float16, torch.bfloat16)
_HUGE_PAGE_BYTES = 1 << 22
_ABSENT = {
    (dtype, dims): torch.empty((0,) * dims, dtype=dtype, device="cpu")
    for dtype in (torch.float32, torch.float64, *_HALVES)
    for dims in (1, 2)
}


def is_transformed() -> bool:
    """Whether torch.func, forward-mode derivatives or an export must see every operation.

    A kernel is closed to them. `torch.compile` is not among them, as it can call one.
    """
    if torch.compiler.is_compiling():
        return torch.compiler.is_exporting() or torch._C._are_functorch_transforms_active()
    return (
        torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or forward_ad._current_level >= 0
        or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    )


def has_kernels(x: Tensor) -> bool:
    """Whether the fused operations can run now, on this tensor's device and dtype."""
    if is_transformed():
        return False
    if x.is_cpu:
        return x.dtype in (torch.float32, torch.float64, *_HALVES)
    return x.is_cuda and x.dtype in (torch.float32, *_HALVES) and _triton_works(str(x.device))


def _triton_works(device: str) -> bool:
    return _HAS_TRITON and passes_trial(_dispatch, device)


# torch.compile then calls it for real. The public decorator for this imports the compiler, which is slow.
_triton_works._dynamo_marked_constant = True  # type: ignore[attr-defined]


def precise(dtype: torch.dtype) -> torch.dtype:
    """The dtype in which values of `dtype` are accumulated."""
    return dtype if dtype == torch.float64 else torch.float32


def for_kernel(x: Tensor) -> Tensor:
    """Contiguous, and widened on the CPU, whose kernels have no half precision."""
    return (x.float() if x.is_cpu and x.dtype in _HALVES else x).contiguous()


def empty(like: Tensor, rows: int, columns: int) -> Tensor:
    """An output matrix. Large ones come from numpy, which asks for huge pages and so faults far less."""
    size = rows * columns * like.element_size()
    if torch.compiler.is_compiling() or not like.is_cpu or size < _HUGE_PAGE_BYTES:
        return like.new_empty(rows, columns)
    memory = np.empty(size + 64, np.uint8)
    aligned = memory[-memory.ctypes.data % 64 :][:size]
    return torch.from_numpy(aligned.view(like.new_empty(0).numpy().dtype).reshape(rows, columns))


def absent(like: Tensor, dtype: torch.dtype, dims: int) -> Tensor:
    """The empty tensor that stands for an argument which a kernel is not given."""
    if like.is_cpu and not torch.compiler.is_compiling():
        return _ABSENT[dtype, dims]
    return like.new_empty((0,) * dims, dtype=dtype)


def _dispatch(
    name: str, shape: list[int], inputs: list[Tensor], outputs: list[Tensor], scalar: float
) -> None:
    if outputs[0].numel():
        _launcher(outputs[0].is_cpu).launch(name, shape, inputs + outputs, scalar)


@cache
def _launcher(on_cpu: bool) -> ModuleType:
    return importlib.import_module(f"pyg_course.kernels.{'cpu' if on_cpu else 'gpu'}.launcher")


_opaque = torch.library.custom_op("pyg_course::launch", _dispatch, mutates_args=["outputs"])


def launch(
    name: str, shape: list[int], inputs: Sequence[Tensor], outputs: list[Tensor], scalar: float = 0.0
) -> None:
    """Fill `outputs` by the kernel `name`. `inputs` begin with the compressed rows; `shape` is one row's."""
    # The registered operator costs tens of microseconds a call, which only the compiler has use for.
    call = _opaque if torch.compiler.is_compiling() else _dispatch
    call(name, shape, list(inputs), outputs, float(scalar))
