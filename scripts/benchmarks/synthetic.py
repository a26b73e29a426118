"""Random graphs with hubs, for benchmarks."""

import numpy as np
import torch
from torch import Tensor


def skewed_graph(num_nodes: int, num_edges: int, seed: int = 0) -> Tensor:
    """A symmetric `edge_index` whose endpoints are drawn with weight (rank + 5)^-0.6; ids are shuffled."""
    random = np.random.default_rng(seed)
    ids = random.permutation(num_nodes)
    half = num_edges // 2
    edge_index = np.empty((2, 2 * half), np.int64)
    low, high = 5**0.4, (num_nodes + 5) ** 0.4
    for side in range(2):
        rank = random.uniform(low, high, half) ** 2.5 - 5  # the inverse of the weights' running total
        edge_index[side, :half] = edge_index[1 - side, half:] = ids[
            rank.astype(np.int64).clip(0, num_nodes - 1)
        ]
    return torch.from_numpy(edge_index)
