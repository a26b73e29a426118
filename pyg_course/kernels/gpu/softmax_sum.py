"""Triton kernels for attention, with the arguments of their CPU twins.

A program owns one row and a group of heads, and holds [edges, heads, channels] blocks. The node
itself is walked as one more edge, just before its row. `num_edges` locates its dropout factor.
"""

import triton
import triton.language as tl

from pyg_course.kernels.gpu.walk import find_row, load_row, load_rows, tile


@triton.jit
def _cells(heads, has_head, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    """The [heads, channels] offsets within a row, and which of them exist."""
    channels = tl.arange(0, BLOCK)
    return heads[:, None] * CHANNELS + channels[None, :], has_head[:, None] & (channels < CHANNELS)[None, :]


@triton.jit
def _load_blocks(matrix, rows, live, WIDTH: tl.constexpr, cells, inside):
    places = matrix + rows[:, None, None] * WIDTH + cells[None, :, :]
    return tl.load(places, live[:, None, None] & inside[None, :, :], other=0).to(tl.float32)


@triton.jit
def _next(neighbor, edge, keep, row, position, start, end, num_edges, heads, has_head,
          HEADS: tl.constexpr, STEP: tl.constexpr):  # fmt: skip
    """The next STEP other ends, which of them count, and their dropout factors."""
    slots = position + tl.arange(0, STEP)
    listed = (slots >= start) & (slots < end)
    other = tl.where(listed, tl.load(neighbor + slots, listed, other=0).to(tl.int64), row)
    live = (slots < start) | (other != row)
    if keep is not None:
        number = tl.where(listed, tl.load(edge + slots, listed, other=0).to(tl.int64), num_edges + row)
        kept = load_rows(keep, number, live, HEADS, heads, has_head)
    else:
        kept = tl.full((STEP, 1), 1.0, tl.float32)
    return other, live, kept


@triton.jit
def _weights(score, live, offset, slope):
    """The softmax weights, and the same times the activation's slope."""
    steepness = tl.where(score > 0, 1.0, slope)
    weight = tl.exp(tl.where(live[:, None], score * steepness - offset, -float("inf")))
    return weight, weight * steepness


@triton.jit
def attention(ptr, neighbor, edge, by_degree, h, scores, keep, out, log_sum, slope, num_own, num_edges,
              HEADS: tl.constexpr, CHANNELS: tl.constexpr, GROUP: tl.constexpr, BLOCK: tl.constexpr,
              STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    i, start, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        heads, has_head = tile(HEADS, GROUP)
        cells, inside = _cells(heads, has_head, CHANNELS, BLOCK)
        receiver = load_row(scores + HEADS, i, 2 * HEADS, heads, has_head)
        top, norm = tl.full((GROUP,), -float("inf"), tl.float32), tl.zeros((GROUP,), tl.float32)
        total, position = tl.zeros((GROUP, BLOCK), tl.float32), start - 1
        while position < end:  # an online softmax: rescale what is summed whenever the top score rises
            j, live, kept = _next(
                neighbor, edge, keep, i, position, start, end, num_edges, heads, has_head, HEADS, STEP
            )
            score = load_rows(scores, j, live, 2 * HEADS, heads, has_head) + receiver[None, :]
            score = tl.where(live[:, None], tl.where(score > 0, score, score * slope), -float("inf"))
            new_top = tl.maximum(top, tl.max(score, 0))
            weight, shrink = tl.exp(score - new_top[None, :]), tl.exp(top - new_top)
            messages = (weight * kept)[:, :, None] * _load_blocks(h, j, live, HEADS * CHANNELS, cells, inside)
            total, norm, top = (
                total * shrink[:, None] + tl.sum(messages, 0),
                norm * shrink + tl.sum(weight, 0),
                new_top,
            )
            position += STEP
        tl.store(out + i * HEADS * CHANNELS + cells, total / norm[:, None], inside)
        tl.store(log_sum + i * HEADS + heads, top + tl.log(norm), has_head)


@triton.jit
def attention_receivers(ptr, neighbor, edge, by_degree, h, scores, keep, log_sum, grad, summary, grad_receiver,
                        slope, num_own, num_edges, HEADS: tl.constexpr, CHANNELS: tl.constexpr, GROUP: tl.constexpr,
                        BLOCK: tl.constexpr, STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    i, start, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        heads, has_head = tile(HEADS, GROUP)
        cells, inside = _cells(heads, has_head, CHANNELS, BLOCK)
        receiver, offset = (
            load_row(scores + HEADS, i, 2 * HEADS, heads, has_head),
            load_row(log_sum, i, HEADS, heads, has_head),
        )
        grad_i, position = load_row(grad, i, HEADS * CHANNELS, cells, inside), start - 1
        pulls = tl.zeros((STEP, GROUP), tl.float32)
        sloped_pulls, sloped = tl.zeros_like(pulls), tl.zeros_like(pulls)
        while position < end:
            j, live, kept = _next(
                neighbor, edge, keep, i, position, start, end, num_edges, heads, has_head, HEADS, STEP
            )
            score = load_rows(scores, j, live, 2 * HEADS, heads, has_head) + receiver[None, :]
            weight, steep = _weights(score, live, offset[None, :], slope)
            pull = kept * tl.sum(
                _load_blocks(h, j, live, HEADS * CHANNELS, cells, inside) * grad_i[None, :, :], 2
            )
            pulls, sloped_pulls, sloped = pulls + weight * pull, sloped_pulls + steep * pull, sloped + steep
            position += STEP
        mean_pull, row = tl.sum(pulls, 0), summary + i * 3 * HEADS + heads
        tl.store(row, receiver, has_head)
        tl.store(row + HEADS, offset, has_head)
        tl.store(row + 2 * HEADS, mean_pull, has_head)
        tl.store(
            grad_receiver + i * HEADS + heads,
            tl.sum(sloped_pulls, 0) - mean_pull * tl.sum(sloped, 0),
            has_head,
        )


@triton.jit
def attention_senders(ptr, neighbor, edge, by_degree, h, scores, keep, summary, grad, grad_h, grad_sender,
                      slope, num_own, num_edges, HEADS: tl.constexpr, CHANNELS: tl.constexpr, GROUP: tl.constexpr,
                      BLOCK: tl.constexpr, STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    j, start, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        heads, has_head = tile(HEADS, GROUP)
        cells, inside = _cells(heads, has_head, CHANNELS, BLOCK)
        sender, h_j = (
            load_row(scores, j, 2 * HEADS, heads, has_head),
            load_row(h, j, HEADS * CHANNELS, cells, inside),
        )
        total, grad_scores = tl.zeros((GROUP, BLOCK), tl.float32), tl.zeros((STEP, GROUP), tl.float32)
        position = start - (j < num_own).to(tl.int64)
        while position < end:
            i, live, kept = _next(
                neighbor, edge, keep, j, position, start, end, num_edges, heads, has_head, HEADS, STEP
            )
            score = sender[None, :] + load_rows(summary, i, live, 3 * HEADS, heads, has_head)
            weight, steep = _weights(
                score, live, load_rows(summary + HEADS, i, live, 3 * HEADS, heads, has_head), slope
            )
            grad_i = _load_blocks(grad, i, live, HEADS * CHANNELS, cells, inside)
            total += tl.sum((weight * kept)[:, :, None] * grad_i, 0)
            mean_pull = load_rows(summary + 2 * HEADS, i, live, 3 * HEADS, heads, has_head)
            grad_scores += steep * (kept * tl.sum(grad_i * h_j[None, :, :], 2) - mean_pull)
            position += STEP
        tl.store(grad_h + j * HEADS * CHANNELS + cells, total, inside)
        tl.store(grad_sender + j * HEADS + heads, tl.sum(grad_scores, 0), has_head)
