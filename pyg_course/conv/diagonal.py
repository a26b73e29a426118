import torch
from torch import Tensor
from torch.nn import Parameter

from pyg_course.conv.aggregating import AggregatingConv
from pyg_course.conv.base import Nodes
from pyg_course.graph import GraphLike
from pyg_course.kernels import Coefficients


class DiagonalConv(AggregatingConv):
    """A sum in which the node's own weight is learned:

        H = (A + (1 + ε) I) X W + b

    ε is `eps`, one number that starts at 0. Shapes: `x` [N, in_channels] → [N, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, bias)
        self.eps = Parameter(torch.zeros(1))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        torch.nn.init.zeros_(self.eps)

    def forward(self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None) -> Tensor:
        features, graph = self.read(x, edge_index, edge_weight)
        diagonal = (1 + self.eps).expand(graph.num_receivers)
        return self.convolve(features, graph, Coefficients(weight=graph.edge_weight, own=diagonal))
