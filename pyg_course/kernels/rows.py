"""The compressed form of an edge list that every kernel walks."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

MAX_COUNT = 2**31 - 1


class Rows(NamedTuple):
    """Row i holds the entries `ptr[i]` to `ptr[i + 1]`, in the order in which they were listed."""

    ptr: Tensor  # int64 [rows + 1]
    neighbor: Tensor  # int32 [E]: the other end of each edge
    edge: Tensor  # int32 [E]: its position in the caller's list
    by_degree: Tensor  # int32 [rows]: longest row first, for the GPU; empty on the CPU


def _allocate(rows: Tensor, columns: Tensor, num_rows: int, num_columns: int) -> list[Tensor]:
    sizes = (rows.numel(), rows.numel(), 0 if rows.is_cpu else num_rows)
    return [rows.new_empty(num_rows + 1), *(rows.new_empty(size, dtype=torch.int32) for size in sizes)]


def _out_of_range(index: Tensor, count: int) -> IndexError | None:
    low, high = torch.stack(index.aminmax()).tolist() if index.numel() else (0, -1)
    if low >= 0 and high < count:
        return None
    return IndexError(
        f"edge_index names node {low if low < 0 else high}, but there are only {count} nodes (0-based)"
    )


def sort_rows(rows: Tensor, columns: Tensor, num_rows: int) -> list[Tensor]:
    """`Rows` by torch's own operations, for every device but the CPU."""
    ordered, edge = rows.int().sort(stable=True)
    ptr = torch.searchsorted(ordered, torch.arange(num_rows + 1, dtype=torch.int32, device=rows.device))
    return [ptr, columns[edge].int(), edge.int(), ptr.diff().int().argsort(descending=True).int()]


def _compress(rows: Tensor, columns: Tensor, num_rows: int, num_columns: int) -> list[Tensor]:
    if max(rows.numel(), num_rows, num_columns) > MAX_COUNT:
        raise ValueError(f"a graph may have at most {MAX_COUNT:,} nodes and as many edges")
    if rows.is_cpu:
        from pyg_course.kernels.cpu.compiling import run
        from pyg_course.kernels.cpu.sorting import counting_sort

        count, ends = rows.numel(), (rows.contiguous().numpy(), columns.contiguous().numpy())
        parts = [np.empty(num_rows + 1, np.int64), *(np.empty(size, np.int32) for size in (count, count, 0))]
        if run(counting_sort, *ends, num_columns, *parts[:3]):
            return list(map(torch.from_numpy, parts))
    if error := _out_of_range(rows, num_rows) or _out_of_range(columns, num_columns):
        raise error
    return sort_rows(rows, columns, num_rows)


_opaque = torch.library.custom_op("pyg_course::compress", _compress, mutates_args=[])
_opaque.register_fake(_allocate)


def compress(rows: Tensor, columns: Tensor, num_rows: int, num_columns: int) -> Rows:
    """Group int64 edges by `rows`. This is where indices are checked; the kernels trust the result."""
    call = _opaque if torch.compiler.is_compiling() else _compress
    return Rows(*call(rows, columns, num_rows, num_columns))


def wants_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def ranges(ptr: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The entries of `rows`, one row after another, and for each entry its row's position in `rows`."""
    starts = ptr.index_select(0, rows)
    sizes = ptr.index_select(0, rows + 1) - starts
    owner = torch.repeat_interleave(sizes)
    shift = (starts - (sizes.cumsum(0) - sizes)).index_select(0, owner)
    return shift + torch.arange(len(owner), device=ptr.device), owner
