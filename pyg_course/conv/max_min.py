from typing import Any

from pyg_course.conv.algebra import I, Operator
from pyg_course.conv.operator import OperatorConv


class MaxConv(OperatorConv):
    """Each node adds, feature by feature, the largest value among its neighbours:

        hᵢ = (xᵢ + maxⱼ xⱼ) W + b

    No neighbours give a maximum of 0, and tied neighbours share the gradient evenly. Edge weights are
    refused. On a sampled batch it is the maximum of the sampled neighbours, which cannot be corrected.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of the output.
        bias: Whether to add b.
        kwargs: `flow`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E] → [..., N, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, bias, aggr="max", **kwargs)

    def operator(self, A: Operator) -> Operator:
        return A + I  # A picks the neighbours, and `aggr` takes their maximum in place of their sum


class MinConv(OperatorConv):
    """Each node adds, feature by feature, the smallest value among its neighbours:

        hᵢ = (xᵢ + minⱼ xⱼ) W + b

    No neighbours give a minimum of 0, and tied neighbours share the gradient evenly. Edge weights are
    refused. On a sampled batch it is the minimum of the sampled neighbours, which cannot be corrected.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of the output.
        bias: Whether to add b.
        kwargs: `flow`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E] → [..., N, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, bias, aggr="min", **kwargs)

    def operator(self, A: Operator) -> Operator:
        return A + I  # A picks the neighbours, and `aggr` takes their minimum in place of their sum
