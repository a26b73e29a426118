from typing import Any

from torch import Tensor

from pyg_course.conv.algebra import Operator, mean
from pyg_course.conv.arguments import Nodes, Size
from pyg_course.conv.linear_map import glorot_linear
from pyg_course.conv.operator import OperatorConv
from pyg_course.graph import GraphLike


class SelfWeightConv(OperatorConv):
    """The node and its neighbours each get their own linear map:

        H = A X W + X Ψ + b

    W is `lin` and Ψ is `lin_self`. A sampled batch is treated as in `SumConv`, `MeanConv` or `MaxConv`.

    Args:
        in_channels: Width of `x`, or a pair (senders, receivers); -1 is read from the first input.
        out_channels: Width of the output.
        aggr: "sum" (or "add"); "mean" for D⁻¹A in place of A; "max" or "min", which refuse edge weights;
            or any other of PyG's aggregations that keeps the width.
        bias: Whether to add b.
        kwargs: `flow`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E], `edge_weight` [E] → [..., N, out_channels].
        With `x` = (senders, None) there is no X Ψ, and `size` gives the number of receivers.
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: Any = "sum",
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        senders, receivers = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        super().__init__(senders, out_channels, bias, aggr=aggr, **kwargs)
        self.lin_self = glorot_linear(receivers, out_channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin_self.reset_parameters()

    def operator(self, A: Operator) -> Operator:
        return mean(A) if self.reduction == "mean" else A

    def forward(
        self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        sides = self.read(x, edge_index, edge_weight, size)
        own = None if sides.receivers is None else self.lin_self(sides.receivers)
        return self.convolve(sides, self.lin, self.bias, plus=own)
