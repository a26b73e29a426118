"""How a Triton program finds its row and walks its edges."""

import triton
import triton.language as tl

LONG_ROW = tl.constexpr(128)


@triton.jit
def find_row(ptr, by_degree, LONG: tl.constexpr):
    """This program's row, its span of edges, and whether this launch (of long or short rows) owns it."""
    row = tl.load(by_degree + tl.program_id(0)).to(tl.int64)
    start, end = tl.load(ptr + row), tl.load(ptr + row + 1)
    return row, start, end, (end - start > LONG_ROW) == LONG


@triton.jit
def next_edges(neighbor, position, end, STEP: tl.constexpr):
    """The next STEP slots, which of them exist, and their other ends."""
    slots = position + tl.arange(0, STEP)
    live = slots < end
    return slots, live, tl.load(neighbor + slots, live, other=0).to(tl.int64)


@triton.jit
def tile(WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    """This program's columns, and which of them exist."""
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    return columns, columns < WIDTH


@triton.jit
def load_row(matrix, row, stride, columns, inside):
    return tl.load(matrix + row * stride + columns, inside, other=0).to(tl.float32)


@triton.jit
def load_rows(matrix, rows, live, stride, columns, inside):
    places = matrix + rows[:, None] * stride + columns[None, :]
    return tl.load(places, live[:, None] & inside[None, :], other=0).to(tl.float32)
