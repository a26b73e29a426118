from typing import Literal, get_args

from torch import Tensor

from pyg_course.conv.aggregating import AggregatingConv, mean_of_neighbors
from pyg_course.conv.base import Nodes
from pyg_course.conv.linear import glorot_linear
from pyg_course.graph import GraphLike
from pyg_course.kernels import Coefficients

Aggregation = Literal["sum", "mean", "max", "min"]


class SelfWeightConv(AggregatingConv):
    """The node and its neighbours each get their own linear map:

        H = A X W + X Ψ + b

    W is `lin` and Ψ is `lin_self`. `aggr` replaces the sum A X by the neighbours' mean D⁻¹A X, maximum
    or minimum; the last two refuse edge weights. Shapes: `x` [N, in_channels] → [N, out_channels].
    For a bipartite graph, `in_channels` may be a pair (senders, receivers).
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: Aggregation = "sum",
        bias: bool = True,
    ) -> None:
        if aggr not in get_args(Aggregation):
            raise ValueError(f"aggr must be one of {get_args(Aggregation)}, not {aggr!r}")
        senders, receivers = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        super().__init__(senders, out_channels, bias, aggr="sum" if aggr == "mean" else aggr)
        self.averages = aggr == "mean"
        self.lin_self = glorot_linear(receivers, out_channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin_self.reset_parameters()

    def forward(self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None) -> Tensor:
        senders, receivers, graph = self.read_pair(x, edge_index, edge_weight)
        by = mean_of_neighbors(graph, senders.dtype) if self.averages else Coefficients(graph.edge_weight)
        return self.lin_self(receivers).add_(self.convolve(senders, graph, by, receivers))
