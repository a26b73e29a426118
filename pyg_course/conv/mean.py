from typing import Any

from pyg_course.conv.algebra import I, Operator, mean
from pyg_course.conv.operator import OperatorConv


class MeanConv(OperatorConv):
    """Each node adds the mean of its neighbours to itself:

        H = (D⁻¹A + I) X W + b

    The node is not part of the mean, and no neighbours give a mean of 0. Edge weights make it a weighted
    mean, and must not be negative. On a sampled batch it is the mean of the sampled neighbours; under
    the graph's own weights, an unbiased estimate of the weighted mean.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of the output.
        bias: Whether to add b.
        kwargs: `flow`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E], `edge_weight` [E] → [..., N, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, bias, aggr="mean", **kwargs)

    def operator(self, A: Operator) -> Operator:
        return mean(A) + I
