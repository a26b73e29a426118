"""Triton kernels for attention, with the arguments of their CPU twins.

A program owns one row and a group of heads, and holds [edges, heads, channels] blocks. With LOOPS, the
node itself is walked as one more edge, just before its row. `num_edges` locates its dropout factor.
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
          HEADS: tl.constexpr, LOOPS: tl.constexpr, STEP: tl.constexpr):  # fmt: skip
    """The next STEP other ends, which of them count, and their dropout factors."""
    slots = position + tl.arange(0, STEP)
    listed = (slots >= start) & (slots < end)
    other = tl.where(listed, tl.load(neighbor + slots, listed, other=0).to(tl.int64), row)
    live = (slots < start) | (other != row) if LOOPS else listed
    if keep is not None:
        number = tl.where(listed, tl.load(edge + slots, listed, other=0).to(tl.int64), num_edges + row)
        kept = load_rows(keep, number, live, HEADS, heads, has_head)
    else:
        kept = tl.full((STEP, 1), 1.0, tl.float32)
    return other, live, kept


@triton.jit
def _scores(keys, queries, factors, live, slope, DOT: tl.constexpr):
    """Each edge's score, and the derivatives of its channels' terms by the key and by the query."""
    if DOT:
        terms, by_key, by_query = keys * queries, queries, keys
    else:
        by_key = tl.where(keys + queries > 0, 1.0, slope)
        terms, by_query = (keys + queries) * by_key, by_key
    return tl.where(live[:, None], tl.sum(factors[None, :, :] * terms, 2), -float("inf")), by_key, by_query


@triton.jit
def attention(ptr, neighbor, edge, by_degree, value, key, query, scale, keep, out, log_sum, slope, num_own, num_edges,
              HEADS: tl.constexpr, CHANNELS: tl.constexpr, KEYS: tl.constexpr, DOT: tl.constexpr, LOOPS: tl.constexpr,
              GROUP: tl.constexpr, BLOCK: tl.constexpr, KEY_BLOCK: tl.constexpr,
              STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    i, start, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        heads, has_head = tile(HEADS, GROUP)
        cells, inside = _cells(heads, has_head, CHANNELS, BLOCK)
        key_cells, in_key = _cells(heads, has_head, KEYS, KEY_BLOCK)
        factors = load_row(scale, 0, 0, key_cells, in_key)
        query_i = load_row(query, i, HEADS * KEYS, key_cells, in_key)[None, :, :]
        top, norm = tl.full((GROUP,), -3e38, tl.float32), tl.zeros((GROUP,), tl.float32)
        total, position = tl.zeros((GROUP, BLOCK), tl.float32), start - LOOPS * (i < num_own).to(tl.int64)
        while position < end:  # an online softmax: rescale what is summed whenever the top score rises
            j, live, kept = _next(
                neighbor, edge, keep, i, position, start, end, num_edges, heads, has_head, HEADS, LOOPS, STEP
            )
            keys = _load_blocks(key, j, live, HEADS * KEYS, key_cells, in_key)
            score, _by_key, _by_query = _scores(keys, query_i, factors, live, slope, DOT)
            new_top = tl.maximum(top, tl.max(score, 0))
            weight, shrink = tl.exp(score - new_top[None, :]), tl.exp(top - new_top)
            values = _load_blocks(value, j, live, HEADS * CHANNELS, cells, inside)
            total = total * shrink[:, None] + tl.sum((weight * kept)[:, :, None] * values, 0)
            norm, top = norm * shrink + tl.sum(weight, 0), new_top
            position += STEP
        norm = tl.where(norm == 0, 1.0, norm)
        tl.store(out + i * HEADS * CHANNELS + cells, total / norm[:, None], inside)
        tl.store(log_sum + i * HEADS + heads, top + tl.log(norm), has_head)


@triton.jit
def attention_receivers(ptr, neighbor, edge, by_degree, value, key, query, scale, keep, log_sum, grad, summary,
                        grad_query, slope, num_own, num_edges, HEADS: tl.constexpr, CHANNELS: tl.constexpr,
                        KEYS: tl.constexpr, DOT: tl.constexpr, LOOPS: tl.constexpr, GROUP: tl.constexpr,
                        BLOCK: tl.constexpr, KEY_BLOCK: tl.constexpr,
                        STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    i, start, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        heads, has_head = tile(HEADS, GROUP)
        cells, inside = _cells(heads, has_head, CHANNELS, BLOCK)
        key_cells, in_key = _cells(heads, has_head, KEYS, KEY_BLOCK)
        factors = load_row(scale, 0, 0, key_cells, in_key)
        query_i = load_row(query, i, HEADS * KEYS, key_cells, in_key)[None, :, :]
        offset = load_row(log_sum, i, HEADS, heads, has_head)
        grad_i = load_row(grad, i, HEADS * CHANNELS, cells, inside)[None, :, :]
        mean_pull, position = tl.zeros((GROUP,), tl.float32), start - LOOPS * (i < num_own).to(tl.int64)
        pulled, plain = tl.zeros((GROUP, KEY_BLOCK), tl.float32), tl.zeros((GROUP, KEY_BLOCK), tl.float32)
        while position < end:
            j, live, kept = _next(
                neighbor, edge, keep, i, position, start, end, num_edges, heads, has_head, HEADS, LOOPS, STEP
            )
            keys = _load_blocks(key, j, live, HEADS * KEYS, key_cells, in_key)
            score, _by_key, by_query = _scores(keys, query_i, factors, live, slope, DOT)
            weight = tl.exp(score - offset[None, :])
            values = _load_blocks(value, j, live, HEADS * CHANNELS, cells, inside)
            pull = weight * kept * tl.sum(values * grad_i, 2)
            mean_pull += tl.sum(pull, 0)
            pulled += tl.sum(pull[:, :, None] * by_query, 0)
            plain += tl.sum(weight[:, :, None] * by_query, 0)
            position += STEP
        tl.store(summary + i * 2 * HEADS + heads, offset, has_head)
        tl.store(summary + i * 2 * HEADS + HEADS + heads, mean_pull, has_head)
        tl.store(grad_query + i * HEADS * KEYS + key_cells, pulled - mean_pull[:, None] * plain, in_key)


@triton.jit
def attention_senders(ptr, neighbor, edge, by_degree, value, key, query, scale, keep, summary, grad, grad_value,
                      grad_key, slope, num_own, num_edges, HEADS: tl.constexpr, CHANNELS: tl.constexpr,
                      KEYS: tl.constexpr, DOT: tl.constexpr, LOOPS: tl.constexpr, GROUP: tl.constexpr,
                      BLOCK: tl.constexpr, KEY_BLOCK: tl.constexpr,
                      STEP: tl.constexpr, LONG: tl.constexpr):  # fmt: skip
    j, start, end, mine = find_row(ptr, by_degree, LONG)
    if mine:
        heads, has_head = tile(HEADS, GROUP)
        cells, inside = _cells(heads, has_head, CHANNELS, BLOCK)
        key_cells, in_key = _cells(heads, has_head, KEYS, KEY_BLOCK)
        factors = load_row(scale, 0, 0, key_cells, in_key)
        key_j = load_row(key, j, HEADS * KEYS, key_cells, in_key)[None, :, :]
        value_j = load_row(value, j, HEADS * CHANNELS, cells, inside)[None, :, :]
        total, key_total = tl.zeros((GROUP, BLOCK), tl.float32), tl.zeros((GROUP, KEY_BLOCK), tl.float32)
        position = start - LOOPS * (j < num_own).to(tl.int64)
        while position < end:
            i, live, kept = _next(
                neighbor, edge, keep, j, position, start, end, num_edges, heads, has_head, HEADS, LOOPS, STEP
            )
            queries = _load_blocks(query, i, live, HEADS * KEYS, key_cells, in_key)
            score, by_key, _by_query = _scores(key_j, queries, factors, live, slope, DOT)
            weight = tl.exp(score - load_rows(summary, i, live, 2 * HEADS, heads, has_head))
            grads = _load_blocks(grad, i, live, HEADS * CHANNELS, cells, inside)
            total += tl.sum((weight * kept)[:, :, None] * grads, 0)
            mean_pull = load_rows(summary + HEADS, i, live, 2 * HEADS, heads, has_head)
            pull = weight * (kept * tl.sum(grads * value_j, 2) - mean_pull)
            key_total += tl.sum(pull[:, :, None] * by_key, 0)
            position += STEP
        tl.store(grad_value + j * HEADS * CHANNELS + cells, total, inside)
        tl.store(grad_key + j * HEADS * KEYS + key_cells, key_total, in_key)
