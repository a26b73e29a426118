"""Decision trees as plain tensors, which can be stored without a pickle."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray as Array
from torch import Tensor

_BLOCK = 256  # rows that go down one tree before the next, so that it stays in the cache


class Tree(NamedTuple):
    """Children come after their parent. `values` has a row for each node, of which only the leaves' count."""

    is_leaf: Array
    feature: Array
    threshold: Array  # a row goes left if its feature is at most this
    children: Array  # [nodes, 2]
    values: Array
    column: int = 0  # the first output that it adds to


class Trees(NamedTuple):
    """A sum of trees."""

    roots: Tensor  # [trees, 2]: its first node, and the first output that it adds to
    splits: Tensor  # [nodes, 3]: feature, left child, right child; for a leaf, -1 and its row in `leaves`
    thresholds: Tensor
    leaves: Tensor
    offset: Tensor  # what each output starts from

    @staticmethod
    def of(trees: Iterable[Tree], offset: Array) -> "Trees":
        roots, splits, thresholds, leaves, node, leaf = [], [], [], [], 0, 0
        for tree in trees:
            rows = np.column_stack([tree.feature, tree.children.astype(np.int64) + node])
            rows[tree.is_leaf] = -1
            rows[tree.is_leaf, 1] = leaf + np.arange(tree.is_leaf.sum())
            # Rounding down keeps every float32 input on its side.
            near = tree.threshold.clip(-3e38, 3e38).astype(np.float32)
            thresholds.append(np.where(near > tree.threshold, np.nextafter(near, np.float32(-np.inf)), near))
            roots.append((node, tree.column))
            splits.append(rows.astype(np.int32))
            leaves.append(tree.values[tree.is_leaf].astype(np.float32))
            node, leaf = node + len(rows), leaf + len(leaves[-1])
        parts = np.array(roots, np.int32), *map(np.concatenate, (splits, thresholds, leaves))
        return Trees(*map(torch.from_numpy, (*parts, offset.astype(np.float32))))

    def fits(self, inputs: int) -> bool:
        """Whether every walk ends, and stays inside the arrays. The kernel checks nothing."""
        kinds = [(part.dtype, part.dim()) for part in self]
        whole, real = torch.int32, torch.float32
        if kinds != [(whole, 2), (whole, 2), (real, 1), (real, 2), (real, 1)]:
            return False
        (feature, left, right), (root, column), nodes = self.splits.t(), self.roots.t(), len(self.splits)
        children_follow = (left.minimum(right) > torch.arange(nodes)) & (left.maximum(right) < nodes)
        is_sound = torch.where(
            feature < 0, (left >= 0) & (left < len(self.leaves)), children_follow & (feature < inputs)
        )
        starts_well = (
            (root >= 0) & (root < nodes) & (column >= 0) & (column <= len(self.offset) - self.leaves.size(1))
        )
        return len(self.thresholds) == nodes and bool(is_sound.all() and starts_well.all())

    def __call__(self, x: Tensor) -> Tensor:
        from pyg_course.kernels.cpu.compiling import compiled
        from pyg_course.kernels.cpu.threads import share, thread_count

        if not self.fits(x.size(1)):
            raise ValueError("the trees do not fit their inputs")
        out = self.offset.repeat(len(x), 1)
        arguments = tuple(part.contiguous().numpy() for part in (*self[:4], x.float(), out))
        kernel = compiled(walk_trees, (), (0, 0, *arguments))
        share(
            lambda span: kernel(*span, *arguments),
            pairwise([*range(0, len(x), _BLOCK), len(x)]),
            thread_count(),
        )
        return out


def walk_trees() -> Callable[..., None]:
    def kernel(first: int, last: int, roots: Array, splits: Array, thresholds: Array, leaves: Array, x: Array,
               out: Array) -> None:  # fmt: skip
        for tree in range(len(roots)):
            for i in range(first, last):
                node = np.uint32(roots[tree, 0])
                while splits[node, 0] >= 0:
                    node = np.uint32(splits[node, 1 + (x[i, np.uint32(splits[node, 0])] > thresholds[node])])
                for k in range(leaves.shape[1]):
                    out[i, roots[tree, 1] + k] += leaves[splits[node, 1], k]

    return kernel
