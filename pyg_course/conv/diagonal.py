from typing import Any

import torch
from torch.nn import Parameter

from pyg_course.conv.algebra import I, Operator
from pyg_course.conv.operator import OperatorConv


class DiagonalConv(OperatorConv):
    """A sum in which the node's own weight is learned:

        H = (A + (1 + ε) I) X W + b

    ε is `eps`, one number that starts at 0.
    On a sampled batch, a node's sum is scaled by its edges in the whole graph over its edges in the batch.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of the output.
        bias: Whether to add b.
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E], `edge_weight` [E] → [..., N, out_channels].
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, bias, **kwargs)
        self.eps = Parameter(torch.zeros(1))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        torch.nn.init.zeros_(self.eps)

    def operator(self, A: Operator) -> Operator:
        return A + I.times(1 + self.eps)
