"""Counter-based random numbers: the k-th depends only on the seed and k, so loops vectorise."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray as Array

from pyg_course.kernels.cpu.compiling import inline


@inline
def random_bits(seed: int, counter: int) -> np.uint64:
    """The SplitMix64 generator."""
    z = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def fill_dropout_mask() -> Callable[..., None]:
    def kernel(mask: Array, seed: int, rate: float) -> None:
        threshold, kept = np.uint64(rate * 2.0**32), np.float32(1 / (1 - rate))
        for k in range(mask.size):
            mask[k] = kept if random_bits(seed, k) >> np.uint64(32) >= threshold else np.float32(0)

    return kernel
