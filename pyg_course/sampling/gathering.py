"""Copying a batch's features, which on large graphs takes longer than sampling it."""

from typing import Any

import torch
from torch import Tensor

from pyg_course.kernels.launch import empty

_LARGE_BYTES = 1 << 25  # smaller copies reuse freed memory


class _Gathered(Tensor):
    """A matrix whose rows PyG's loaders copy into huge pages. All that is made from it is an ordinary tensor."""

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function is torch.index_select and args[1:2] == (0,) and kwargs == {"out": None}:
                x, _, rows = args
                if len(rows) * x[0].nbytes >= _LARGE_BYTES and not x.requires_grad:
                    kwargs = {"out": empty(x, len(rows), x.size(1))}
            return function(*args, **kwargs or {})

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.clone()


def quick_to_gather(x: Any) -> Any:
    is_matrix = type(x) is Tensor and x.layout == torch.strided and x.dim() == 2 and x.dtype == torch.float32
    is_large = is_matrix and x.is_cpu and x.nbytes >= _LARGE_BYTES and not x.requires_grad
    return x.as_subclass(_Gathered) if is_large else x
