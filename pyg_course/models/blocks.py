"""One layer of any kind, with what usually surrounds it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from pyg_course import conv
from pyg_course.conv.arguments import dense
from pyg_course.conv.linear_map import Linear, glorot_linear
from pyg_course.errors import InputError
from pyg_course.graph import Adjacency, Features
from pyg_course.graph.incidence import Incidence
from pyg_course.kernels import dropout
from pyg_course.models.calling import Signature, evaluating, forget_graphs
from pyg_course.settings import NETWORK, Settings, warn_if_idle

_BY_NAME = {
    "sum": conv.SumConv,
    "diagonal": conv.DiagonalConv,
    "self-weight": conv.SelfWeightConv,
    "residual": conv.ResidualConv,
    "mean": conv.MeanConv,
    "kipf": conv.KipfConv,
    "max": conv.MaxConv,
    "min": conv.MinConv,
    "attention": conv.AttentionConv,
    "node-edge": conv.NodeEdgeConv,
}


def with_overrides(settings: Settings | None, overrides: dict[str, Any]) -> Settings:
    """One of our layer classes stands for its name, so that settings such as `heads` apply to it."""
    settings = replace(settings or Settings(), **overrides)
    names: dict[Any, Any] = {kind: name for name, kind in _BY_NAME.items()}
    settings = replace(settings, conv=names.get(settings.conv, settings.conv))
    warn_if_idle(overrides.keys() & NETWORK, [settings])
    return settings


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
    return _BY_NAME.get(settings.conv, settings.conv)(in_channels, out_channels)  # type: ignore[operator]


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
        width = out_channels + in_channels * concatenates
        is_ours = (
            isinstance(self.conv, Linear | conv.OperatorConv | conv.AttentionConv) or settings.updates_edges
        )
        self.signature = None if is_ours else Signature(self.conv)
        self.width = width = (
            width if isinstance(settings.conv, str) else self._width_of_output(in_channels, edge_dim)
        )
        self.mlp = (
            nn.Sequential(Activation(width, "none", settings.dropout), Linear(width, width))
            if settings.mlp
            else None
        )
        self.skip = settings.skip and not first and width == in_channels
        self.edge_activation = None
        if settings.updates_edges and not first:
            self.edge_activation = Activation(edge_dim, settings.norm, settings.dropout)

    def forward(self, x: Features, graph: Adjacency, edges: Tensor | None) -> tuple[Tensor, Tensor | None]:
        h = x if self.activation is None else self.activation(x)
        if self.signature is None and isinstance(self.conv, conv.NodeEdgeConv):
            assert edges is not None and isinstance(h, Tensor)
            active = edges if self.edge_activation is None else self.edge_activation(edges)
            out, new_edges = self.conv.step(h, graph, active, incidence_of(graph))
            edges = new_edges + edges if self.skip else new_edges
        else:
            out = self._convolve(h, graph, edges)
        if self.mlp is not None:
            out = self.mlp(out)
        return out + first_rows(x, out.size(-2)) if self.skip else out, edges

    def _convolve(self, h: Features, graph: Adjacency, edge_attr: Tensor | None) -> Tensor:
        if self.signature is None:
            return self.conv(h) if isinstance(self.conv, Linear) else self.conv(h, graph)
        return self.signature.call(
            self.conv, dense(h), graph.as_index(), edge_weight=graph.edge_weight, edge_attr=edge_attr
        )

    def _width_of_output(self, in_channels: int, edge_dim: int) -> int:
        """A layer that is given as a class may widen its output, as several heads do."""
        graph = Adjacency.from_edges(torch.tensor([[0, 1], [1, 0]]), 2)
        with evaluating(self.conv):
            out = self._convolve(
                torch.ones(2, in_channels), graph, torch.ones(2, edge_dim) if edge_dim else None
            )
        forget_graphs(self.conv, in_batches=False)
        if not isinstance(out, Tensor):
            raise InputError(
                f"conv must return the nodes' features, but {self.conv} returns a {type(out).__name__}"
            )
        return out.size(-1)


def incidence_of(graph: Adjacency) -> Incidence:
    return graph.derived("incidence", lambda: Incidence.of(graph, directed=False))


def first_rows(x: Features, count: int) -> Tensor:
    assert isinstance(x, torch.Tensor)
    return (
        x if not torch.jit.is_tracing() and x.size(-2) == count else x[..., :count, :]
    )  # the gradient of a slice is a whole copy
