"""Triton kernels for the weighted sum, the extremum and the per-edge dot product.

They take the arguments of their CPU twins, with None for an absent array. A program owns one row
and one tile of columns, and accumulates in float32. None uses atomics, so results repeat bit for bit.
"""

import triton
import triton.language as tl

from pyg_course.kernels.gpu.walk import find_row, load_row, load_rows, next_edges, tile


@triton.jit
def weighted_sum(ptr, neighbor, edge, by_degree, x, weight, sender, receiver, own, bias, out, skip_loops, num_own,
                 WIDTH: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    i, position, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        columns, inside = tile(WIDTH, BLOCK)
        totals = tl.zeros((STEP, BLOCK), tl.float32)
        while position < end:
            slots, live, j = next_edges(neighbor, position, end, STEP)
            if skip_loops != 0:
                live = live & (j != i)
            values = load_rows(x, j, live, WIDTH, columns, inside)
            if sender is not None:
                values *= tl.load(sender + j, live, other=0)[:, None]
            if weight is not None:
                values *= tl.load(weight + tl.load(edge + slots, live, other=0), live, other=0)[:, None]
            totals += values
            position += STEP
        total = tl.sum(totals, 0)
        if receiver is not None:
            total *= tl.load(receiver + i)
        if own is not None:
            if i < num_own:
                total += tl.load(own + i) * load_row(x, i, WIDTH, columns, inside)
        if bias is not None:
            total += load_row(bias, 0, WIDTH, columns, inside)
        tl.store(out + i * WIDTH + columns, total, inside)


@triton.jit
def edge_dot(ptr, neighbor, edge, by_degree, x, y, out, unused, num_own,
             WIDTH: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    i, position, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        while position < end:
            slots, live, j = next_edges(neighbor, position, end, STEP)
            total = tl.zeros((STEP,), tl.float32)
            for first in range(0, WIDTH, BLOCK):
                columns = first + tl.arange(0, BLOCK)
                y_i = load_row(y, i, WIDTH, columns, columns < WIDTH)
                total += tl.sum(load_rows(x, j, live, WIDTH, columns, columns < WIDTH) * y_i[None, :], 1)
            tl.store(out + tl.load(edge + slots, live, other=0), total, live)
            position += STEP


@triton.jit
def _best_and_ties(neighbor, position, end, x, sign, columns, inside,
                   WIDTH: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr):  # fmt: skip
    bests, ties = tl.full((STEP, BLOCK), -float("inf"), tl.float32), tl.zeros((STEP, BLOCK), tl.float32)
    while position < end:
        _, live, j = next_edges(neighbor, position, end, STEP)
        values = tl.where(live[:, None], sign * load_rows(x, j, live, WIDTH, columns, inside), -float("inf"))
        ties = tl.where(values > bests, 1.0, ties + ((values == bests) & live[:, None]).to(tl.float32))
        bests = tl.maximum(bests, values, propagate_nan=tl.PropagateNan.ALL)
        position += STEP
    best = tl.where(tl.max((bests != bests).to(tl.int32), 0) > 0, float("nan"), tl.max(bests, 0))
    return sign * best, tl.sum(tl.where(bests == best[None, :], ties, 0.0), 0)


@triton.jit
def extremum(ptr, neighbor, edge, by_degree, x, own, out, sign, num_own,
             WIDTH: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    i, start, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        columns, inside = tile(WIDTH, BLOCK)
        best, _ = _best_and_ties(neighbor, start, end, x, sign, columns, inside, WIDTH, BLOCK, STEP)
        best = tl.where(end > start, best, 0.0)
        if own is not None:
            best += load_row(own, i, WIDTH, columns, inside)
        tl.store(out + i * WIDTH + columns, best, inside)


@triton.jit
def extremum_shares(ptr, neighbor, edge, by_degree, x, grad, shares, sign, num_own,
                    WIDTH: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    i, start, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        columns, inside = tile(WIDTH, BLOCK)
        best, ties = _best_and_ties(neighbor, start, end, x, sign, columns, inside, WIDTH, BLOCK, STEP)
        share = load_row(grad, i, WIDTH, columns, inside) / tl.maximum(ties, 1.0)
        tl.store(shares + i * 2 * WIDTH + columns, best, inside)
        tl.store(shares + i * 2 * WIDTH + WIDTH + columns, share, inside)


@triton.jit
def extremum_backward(ptr, neighbor, edge, by_degree, x, shares, own_grad, out, unused, num_own,
                      WIDTH: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    j, position, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        columns, inside = tile(WIDTH, BLOCK)
        x_j, totals = load_row(x, j, WIDTH, columns, inside), tl.zeros((STEP, BLOCK), tl.float32)
        while position < end:
            _, live, i = next_edges(neighbor, position, end, STEP)
            won = load_rows(shares, i, live, 2 * WIDTH, columns, inside) == x_j[None, :]
            totals += tl.where(won, load_rows(shares + WIDTH, i, live, 2 * WIDTH, columns, inside), 0.0)
            position += STEP
        total = tl.sum(totals, 0)
        if own_grad is not None:
            if j < num_own:
                total += load_row(own_grad, j, WIDTH, columns, inside)
        tl.store(out + j * WIDTH + columns, total, inside)
