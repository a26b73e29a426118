from torch import Tensor

from pyg_course.conv.aggregating import AggregatingConv, ones
from pyg_course.conv.base import Nodes
from pyg_course.graph import GraphLike
from pyg_course.kernels import Coefficients


class _ExtremumConv(AggregatingConv):
    def forward(self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None) -> Tensor:
        features, graph = self.read(x, edge_index, edge_weight)
        return self.convolve(features, graph, Coefficients(own=ones(graph)))


class MaxConv(_ExtremumConv):
    """Each node adds, feature by feature, the largest value among its neighbours:

        hᵢ = (xᵢ + maxⱼ xⱼ) W + b

    No neighbours give a maximum of 0, and tied neighbours share the gradient evenly.
    Shapes: `x` [N, in_channels] → [N, out_channels]. Edge weights are refused.
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, bias, aggr="max")


class MinConv(_ExtremumConv):
    """`MaxConv` with the smallest value: hᵢ = (xᵢ + minⱼ xⱼ) W + b."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, bias, aggr="min")
