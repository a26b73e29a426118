"""The numba kernel that samples one hop."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray as Array

from pyg_course.kernels.cpu.random import random_bits
from pyg_course.kernels.cpu.simd import prefetch


def sample_hop() -> Callable[..., int]:
    """Draw `counts[k]` of the edges into the k-th node from `first` on, and append unseen senders to `nodes`.

    `place` maps a node to its row in the batch, or -1. `slots` ends as the edges' numbers. Returns the new
    number of nodes. The work is three passes, so that each one's cache misses overlap.
    """

    def kernel(ptr: Array, neighbor: Array, edge: Array, counts: Array, first: int, seen: int, seed: int, nodes: Array,
               place: Array, slots: Array, senders: Array, receivers: Array) -> int:  # fmt: skip
        drawn, taken = 0, np.zeros(0, np.bool_)
        for k in range(counts.size):
            start, count = ptr[nodes[first + k]], counts[k]
            degree = ptr[nodes[first + k] + 1] - start
            if count == degree:
                for step in range(count):
                    slots[drawn + step] = start + step
            else:  # Floyd's algorithm: a uniform subset from `count` random numbers
                if taken.size < degree:
                    taken = np.zeros(2 * degree, np.bool_)
                for step in range(count):
                    top = degree - count + step
                    pick = np.int64(
                        ((random_bits(seed, drawn + step) >> np.uint64(32)) * np.uint64(top + 1))
                        >> np.uint64(32)
                    )
                    pick = top if taken[pick] else pick
                    taken[pick], slots[drawn + step] = True, start + pick
                for step in range(count):
                    taken[slots[drawn + step] - start] = False
            for step in range(count):
                receivers[drawn + step] = first + k
            drawn += count
        neighbor_row, edge_row = neighbor.reshape(1, -1), edge.reshape(1, -1)
        for e in range(drawn):
            slot, soon = np.uint64(slots[e]), slots[min(e + 24, drawn - 1)]
            prefetch(neighbor_row, 0, soon, 1)
            prefetch(edge_row, 0, soon, 1)
            senders[e], slots[e] = neighbor[slot], edge[slot]
        for e in range(drawn):
            node = np.uint64(senders[e])
            is_new = place[node] < 0
            senders[e] = place[node] = seen if is_new else place[node]
            nodes[seen] = node  # kept only if new; writing always avoids a branch that cannot be predicted
            seen += is_new
        return seen

    return kernel
