"""One layer of any kind, with what usually surrounds it."""

import torch
from torch import Tensor, nn

from pyg_course import conv
from pyg_course.conv.linear import Linear, glorot_linear
from pyg_course.graph import Adjacency, Features
from pyg_course.graph.incidence import Incidence
from pyg_course.kernels import dropout
from pyg_course.settings import Settings


def make_conv(
    settings: Settings, in_channels: int, out_channels: int, heads: int, edge_dim: int
) -> nn.Module:
    match settings.conv:
        case "none":
            return glorot_linear(in_channels, out_channels, bias=True)
        case "kipf":
            return conv.KipfConv(in_channels, out_channels, settings.self_loops)
        case "self-weight":
            return conv.SelfWeightConv(in_channels, out_channels, settings.aggr)
        case "residual":
            return conv.ResidualConv(in_channels, out_channels, settings.combine)
        case "attention":
            return conv.AttentionConv(
                in_channels, out_channels // heads, heads, dropout=settings.attention_dropout
            )
        case "node-edge":
            return conv.NodeEdgeConv(in_channels, out_channels, edge_dim, update=settings.update)
    plain = {
        "sum": conv.SumConv,
        "diagonal": conv.DiagonalConv,
        "mean": conv.MeanConv,
        "max": conv.MaxConv,
        "min": conv.MinConv,
    }
    return plain[settings.conv](in_channels, out_channels)


class _BatchNorm(nn.BatchNorm1d):
    def forward(self, x: Tensor) -> Tensor:
        if self.training and len(x) < 2:  # one row has no variance
            return nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(x)


class Activation(nn.Module):
    """Normalisation, ReLU and dropout."""

    def __init__(self, width: int, norm: str, rate: float) -> None:
        super().__init__()
        self.norm = None if norm == "none" else (nn.LayerNorm if norm == "layer" else _BatchNorm)(width)
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return dropout((x if self.norm is None else self.norm(x)).relu(), self.rate, self.training)


class Block(nn.Module):
    """Activation, layer, MLP and skip connection. The activation comes first, so the output is signed."""

    def __init__(
        self, settings: Settings, in_channels: int, out_channels: int, heads: int, edge_dim: int, first: bool
    ) -> None:
        super().__init__()
        self.activation = None if first else Activation(in_channels, settings.norm, settings.dropout)
        self.conv = make_conv(settings, in_channels, out_channels, heads, edge_dim)
        concatenates = settings.conv == "residual" and settings.combine == "concat"
        self.width = width = out_channels + in_channels * concatenates
        self.mlp = (
            nn.Sequential(Activation(width, "none", settings.dropout), Linear(width, width))
            if settings.mlp
            else None
        )
        self.skip = settings.skip and not first and width == in_channels
        self.edge_activation = None
        if settings.conv == "node-edge" and not first:
            self.edge_activation = Activation(edge_dim, settings.norm, settings.dropout)

    def forward(self, x: Features, graph: Adjacency, edges: Tensor | None) -> tuple[Tensor, Tensor | None]:
        h = x if self.activation is None else self.activation(x)
        if isinstance(self.conv, conv.NodeEdgeConv):
            assert edges is not None and isinstance(h, Tensor)
            active = edges if self.edge_activation is None else self.edge_activation(edges)
            out, new_edges = self.conv.step(h, graph, active, incidence_of(graph))
            edges = new_edges + edges if self.skip else new_edges
        else:
            out = self.conv(h) if isinstance(self.conv, Linear) else self.conv(h, graph)
        if self.mlp is not None:
            out = self.mlp(out)
        return out + first_rows(x, len(out)) if self.skip else out, edges


def incidence_of(graph: Adjacency) -> Incidence:
    return graph.derived("incidence", lambda: Incidence.of(graph, directed=False))


def first_rows(x: Features, count: int) -> Tensor:
    assert isinstance(x, torch.Tensor)
    return x if len(x) == count else x[:count]  # the gradient of a slice is a whole copy
