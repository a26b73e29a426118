from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import Tensor
from torch_geometric.nn.inits import reset
from torch_geometric.nn.resolver import activation_resolver

from pyg_course.conv.aggregating import AggregatingConv
from pyg_course.conv.base import Nodes, dense
from pyg_course.graph import GraphLike
from pyg_course.kernels import Coefficients

Combine = Literal["concat", "sum", "max"]


class ResidualConv(AggregatingConv):
    """The neighbours go through the map and the activation g, and then join the untouched node:

        H = [g(A X W + b) ; X]

    This is the only layer with its activation (`act`) inside. Shapes: `x` [N, in_channels] →
    [N, out_channels + in_channels]. `combine="sum"` or `"max"` joins them componentwise, which needs
    equal widths and keeps that width.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        combine: Combine = "concat",
        act: str | Callable[[Tensor], Tensor] = "relu",
        bias: bool = True,
    ) -> None:
        if combine not in get_args(Combine):
            raise ValueError(f"combine must be one of {get_args(Combine)}, not {combine!r}")
        super().__init__(in_channels, out_channels, bias)
        self.combine = combine
        self.act = torch.nn.ReLU(inplace=True) if act == "relu" else activation_resolver(act)
        if in_channels != -1:
            self._check_width(in_channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset(self.act)

    def forward(self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None) -> Tensor:
        senders, receivers, graph = self.read_pair(x, edge_index, edge_weight)
        self._check_width(receivers.size(1))
        neighbors = self.act(self.convolve(senders, graph, Coefficients(graph.edge_weight), receivers))
        own = dense(receivers)
        if self.combine == "concat":
            return torch.cat([neighbors, own], dim=1)
        return neighbors + own if self.combine == "sum" else torch.maximum(neighbors, own)

    def _check_width(self, width: int) -> None:
        if self.combine != "concat" and width != self.out_channels:
            raise ValueError(
                f"combine={self.combine!r} needs equal widths, not {width} and {self.out_channels}"
            )
