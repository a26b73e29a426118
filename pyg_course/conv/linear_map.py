"""The W of every layer."""

import torch
from torch import Tensor
from torch_geometric.nn import Linear as LazyLinear

from pyg_course import kernels
from pyg_course.graph import Features, SparseFeatures


class Linear(LazyLinear):
    """PyG's `Linear` (a width of -1 is read from the first input), faster, and open to sparse features."""

    def forward(self, x: Features, bias: Tensor | None = None) -> Tensor:
        """`bias` is for a layer that keeps its own, to add it wherever that costs least."""
        bias = self.bias if bias is None else bias
        if not torch.jit.is_tracing() and x.size(-1) != self.weight.size(1):
            raise ValueError(
                f"the layer takes {self.weight.size(1)} features per node, but x has {x.size(-1)}"
            )
        if isinstance(x, SparseFeatures):
            return x.linear(self.weight, bias)
        return kernels.linear(x, self.weight, bias)


def glorot_linear(in_channels: int, out_channels: int, bias: bool = False) -> Linear:
    return Linear(in_channels, out_channels, bias, weight_initializer="glorot", bias_initializer="zeros")
