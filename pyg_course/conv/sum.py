from torch import Tensor

from pyg_course.conv.aggregating import AggregatingConv, ones
from pyg_course.conv.base import Nodes
from pyg_course.graph import GraphLike
from pyg_course.kernels import Coefficients


class SumConv(AggregatingConv):
    """Each node adds up its neighbours and itself:

        H = (A + I) X W + b

    Shapes: `x` [N, in_channels] → [N, out_channels]. The output grows with the degree.
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, bias)

    def forward(self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None) -> Tensor:
        features, graph = self.read(x, edge_index, edge_weight)
        return self.convolve(features, graph, Coefficients(weight=graph.edge_weight, own=ones(graph)))
