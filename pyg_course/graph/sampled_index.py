"""The `edge_index` of our loaders' batches."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pyg_course.graph.degrees import WholeGraph


def _keeping_degrees(method: Callable[..., Tensor]) -> Any:
    def moved(self: "SampledIndex", *args: Any, **kwargs: Any) -> Tensor:
        index = method(self, *args, **kwargs)
        return self if index is self else SampledIndex(index, self.whole.to(index.device))

    return moved


class SampledIndex(Tensor):
    """A `[2, E]` tensor that carries the whole graph's degrees, so that `conv(x, edge_index)` is right.

    They survive moving, copying, pickling and PyG's `trim_to_layer`. Any other operation makes
    another graph, and returns an ordinary tensor.
    """

    whole: WholeGraph
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, edge_index: Tensor, whole: WholeGraph) -> "SampledIndex":
        index = edge_index.as_subclass(cls)
        index.whole = whole
        return index

    def __init__(self, edge_index: Tensor, whole: WholeGraph) -> None:
        pass

    to = _keeping_degrees(Tensor.to)
    cpu = _keeping_degrees(Tensor.cpu)
    cuda = _keeping_degrees(Tensor.cuda)
    long = _keeping_degrees(Tensor.long)
    int = _keeping_degrees(Tensor.int)
    clone = _keeping_degrees(Tensor.clone)
    detach = _keeping_degrees(Tensor.detach)
    contiguous = _keeping_degrees(Tensor.contiguous)
    pin_memory = _keeping_degrees(Tensor.pin_memory)

    def narrow(self, dim: Any, start: Any, length: Any) -> Tensor:  # type: ignore[override]
        index = Tensor.narrow(self, dim, start, length)
        return SampledIndex(index, self.whole.first_edges(length)) if dim in (1, -1) and start == 0 else index

    def __reduce_ex__(self, protocol: Any) -> Any:
        return SampledIndex, (self.as_subclass(Tensor), self.whole)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.clone()
