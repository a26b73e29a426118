"""Run a CPU kernel over the rows of a compressed graph."""

from itertools import pairwise

import numpy as np
from torch import Tensor

from pyg_course.kernels.cpu import aggregation, attention
from pyg_course.kernels.cpu.compiling import compiled
from pyg_course.kernels.cpu.threads import share, thread_count

_WORK_PER_TASK = 1_500_000  # edges × columns; below this, waking a thread costs more than it saves
_ROW_COST = 3  # writing a row, in edges


def launch(name: str, shape: list[int], tensors: list[Tensor], scalar: float) -> None:
    ptr, index, edge, _, *arrays = (tensor.numpy(force=True) for tensor in tensors)
    arguments = (ptr, index, edge, *arrays, scalar)
    factory = getattr(attention if name.startswith("attention") else aggregation, name)
    kernel = compiled(factory, tuple(shape), (0, 0, *arguments))
    rows, threads = len(ptr) - 1, thread_count()
    cost = len(index) + _ROW_COST * rows
    tasks_each = min(8, cost * max(arrays[0].shape[1], 48) // (_WORK_PER_TASK * threads) + 1)
    if threads == 1 or cost * max(arrays[0].shape[1], 48) < _WORK_PER_TASK:
        kernel(0, rows, *arguments)
        return
    # Tasks of equal cost, not of equal row counts, so that hubs do not pile up on one thread.
    stride = rows // 1024 + 1
    spent = ptr[::stride] + _ROW_COST * np.arange(0, rows + 1, stride)
    cuts = np.searchsorted(spent, np.arange(threads * tasks_each) * (cost / (threads * tasks_each)))
    bounds = [*np.minimum(cuts * stride, rows).tolist(), rows]
    share(lambda span: kernel(*span, *arguments), pairwise(bounds), threads)
