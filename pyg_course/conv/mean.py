from torch import Tensor

from pyg_course.conv.aggregating import AggregatingConv, mean_of_neighbors, ones
from pyg_course.conv.base import Nodes
from pyg_course.graph import GraphLike


class MeanConv(AggregatingConv):
    """Each node adds the mean of its neighbours to itself:

        H = (D⁻¹A + I) X W + b

    The node is not part of the mean, and no neighbours give a mean of 0.
    Shapes: `x` [N, in_channels] → [N, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, bias)

    def forward(self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None) -> Tensor:
        features, graph = self.read(x, edge_index, edge_weight)
        return self.convolve(
            features, graph, mean_of_neighbors(graph, features.dtype)._replace(own=ones(graph))
        )
