"""Node features that are mostly zeros, such as word counts."""

from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from pyg_course.graph.adjacency import Adjacency
from pyg_course.kernels import Coefficients, has_kernels

_MAX_DENSITY = 0.05


class SparseFeatures(NamedTuple):
    """X as a bipartite graph from columns to nodes, so that X W is one more weighted sum."""

    pattern: Adjacency
    values: Tensor

    @staticmethod
    def if_sparse(x: Tensor) -> "Features":
        """`x` in this form if that is faster, else `x` itself."""
        if x.size(1) < 64 or not has_kernels(x) or x.count_nonzero() > _MAX_DENSITY * x.numel():
            return x
        node, column = x.nonzero().unbind(1)
        pattern = Adjacency(torch.stack([column, node]), None, (x.size(1), x.size(0)))
        return SparseFeatures(pattern, x[node, column])

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.num_receivers, self.pattern.num_senders

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    def size(self, dim: int) -> int:
        return self.shape[dim]

    def linear(self, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self.pattern.sum(weight.t(), Coefficients(weight=self.values), bias)

    def to_dense(self) -> Tensor:
        column, node = self.pattern.edge_index
        return self.values.new_zeros(self.shape).index_put_((node, column), self.values)


Features: TypeAlias = Tensor | SparseFeatures
