"""Counting sort of an edge list into compressed rows."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray as Array


def counting_sort() -> Callable[..., bool]:
    """A stable sort by `rows`. Returns False, having written nothing amiss, if an index is out of range."""

    def kernel(rows: Array, columns: Array, num_columns: int, ptr: Array, index: Array, edge: Array) -> bool:
        num_rows = ptr.size - 1
        cursor = np.zeros(num_rows, np.uint32)
        for e in range(rows.size):
            if not (0 <= rows[e] < num_rows and 0 <= columns[e] < num_columns):
                return False
            cursor[np.uint32(rows[e])] += 1
        ptr[0] = 0
        for i in range(num_rows):
            ptr[i + 1] = ptr[i] + cursor[i]
            cursor[i] = ptr[i]
        for e in range(rows.size):
            row = np.uint32(rows[e])
            slot = cursor[row]
            cursor[row] = slot + 1
            index[slot], edge[slot] = columns[e], e
        return True

    return kernel
