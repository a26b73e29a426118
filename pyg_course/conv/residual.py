from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch_geometric.nn.inits import reset
from torch_geometric.nn.resolver import activation_resolver

from pyg_course.conv.arguments import Nodes, Size, dense
from pyg_course.conv.operator import OperatorConv
from pyg_course.graph import GraphLike

Combine = Literal["concat", "sum", "max"]


class ResidualConv(OperatorConv):
    """The neighbours go through the map and the activation g, and then join the untouched node:

        H = [g(A X W + b) ; X]

    This is the only layer with its activation inside, so its `update` sees A X W alone.
    On a sampled batch, a node's sum is scaled by its edges in the whole graph over its edges in the batch.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of A X W.
        combine: "concat", or "sum" or "max" to join the two componentwise, which needs equal widths.
        act: g, as a function or by name.
        bias: Whether to add b.
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E], `edge_weight` [E] → [..., N, out_channels + in_channels];
        without "concat", [..., N, out_channels].
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        combine: Combine = "concat",
        act: str | Callable[[Tensor], Tensor] = "relu",
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        if combine not in get_args(Combine):
            raise ValueError(f"combine must be one of {get_args(Combine)}, not {combine!r}")
        super().__init__(in_channels, out_channels, bias, **kwargs)
        self.combine = combine
        self.act = torch.nn.ReLU(inplace=True) if act == "relu" else activation_resolver(act)
        if in_channels != -1:
            self._check_width(in_channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset(self.act)

    def forward(
        self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        sides = self.read(x, edge_index, edge_weight, size)
        neighbors = self.act(self.convolve(sides, self.lin, self.bias))
        if sides.receivers is None:
            return neighbors
        own = dense(sides.receivers)
        self._check_width(own.size(-1))
        if self.combine == "concat":
            return torch.cat([neighbors, own], dim=-1)
        return neighbors + own if self.combine == "sum" else torch.maximum(neighbors, own)

    def _check_width(self, width: int) -> None:
        if self.combine != "concat" and width != self.out_channels:
            raise ValueError(
                f"combine={self.combine!r} needs equal widths, not {width} and {self.out_channels}"
            )
