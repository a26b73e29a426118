"""Run a CPU kernel over the rows of a compressed graph."""

from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from pyg_course.kernels.cpu import aggregation, softmax_sum, winners
from pyg_course.kernels.cpu.compiling import compiled
from pyg_course.kernels.cpu.threads import share, thread_count

_WORK_PER_TASK = 4_000_000  # edges × columns; below this, waking a thread costs more than it saves
_ROW_COST = 3  # writing a row, in edges


_kernels: dict[tuple[Any, ...], Any] = {}  # quicker to look up than by every argument's type


def launch(name: str, shape: list[int], tensors: list[Tensor], scalar: float) -> None:
    ptr, index, edge, *arrays = map(Tensor.numpy, tensors[:3] + tensors[4:])
    arguments, key = (ptr, index, edge, *arrays, scalar), (name, *shape, tensors[4].dtype)
    if (kernel := _kernels.get(key)) is None:
        factory = next(
            vars(module)[name] for module in (aggregation, softmax_sum, winners) if name in vars(module)
        )
        kernel = _kernels[key] = compiled(factory, tuple(shape), (0, 0, *arguments))
    rows = len(ptr) - 1
    cost = len(index) + _ROW_COST * rows
    work = cost * max(arrays[0].shape[1], 48)
    if work < _WORK_PER_TASK or (threads := thread_count()) == 1:
        kernel(0, rows, *arguments)
        return
    tasks_each = min(8, work // (_WORK_PER_TASK * threads) + 1)
    # Tasks of equal cost, not of equal row counts, so that hubs do not pile up on one thread.
    stride = rows // 1024 + 1
    spent = ptr[::stride] + _ROW_COST * np.arange(0, rows + 1, stride)
    cuts = np.searchsorted(spent, np.arange(threads * tasks_each) * (cost / (threads * tasks_each)))
    bounds = [*np.minimum(cuts * stride, rows).tolist(), rows]
    share(lambda span: kernel(*span, *arguments), pairwise(bounds), threads)
