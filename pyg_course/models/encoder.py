"""K layers of any kind, then any number of weight-free hops."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_course.conv import KipfHop
from pyg_course.conv.arguments import dense
from pyg_course.conv.linear_map import glorot_linear
from pyg_course.errors import InputError
from pyg_course.graph import Adjacency, Features, GraphLike, SparseFeatures
from pyg_course.kernels import dropout, dropout_mask
from pyg_course.models.blocks import Block, first_rows, incidence_of, with_overrides
from pyg_course.settings import Settings


class Inputs(NamedTuple):
    """A graph or a batch, ready for a model."""

    x: Features
    graph: Adjacency
    edge_attr: Tensor | None = None
    trimmed: list[Adjacency] | None = (
        None  # of a sampled batch: for each hop, the edges that the next one needs
    )
    batch: Tensor | None = None  # of a union of graphs: the graph of each node
    extras: Mapping[str, Any] = {}  # other attributes, for a module that asks for them

    @staticmethod
    def of(x: Features, edges: GraphLike, weight: Tensor | None, edge_attr: Tensor | None = None) -> "Inputs":
        if not isinstance(edges, Adjacency):
            return Inputs(x, Adjacency.from_edges(edges, x.size(-2), weight, copy=False), edge_attr)
        return Inputs(x, edges if weight is None else edges.with_weight(weight, copy=False), edge_attr)

    @staticmethod
    def from_data(data: Data, trim: bool = True, extras: Iterable[str] = ()) -> "Inputs":
        graph, trimmed = Adjacency.of(data), None
        if trim and data.get("num_sampled_edges"):
            nodes, edges = list(accumulate(data.num_sampled_nodes)), list(accumulate(data.num_sampled_edges))
            trimmed = [graph.trim(nodes[k + 1], nodes[k], edges[k]) for k in reversed(range(len(edges)))]
        return Inputs(
            torch.as_tensor(data.x),
            graph,
            data.edge_attr,
            trimmed,
            data.batch,
            {name: data[name] for name in extras},
        )


class Activations(NamedTuple):
    h: Any
    start: Tensor | None = None  # where the hops began
    edges: Tensor | None = None  # the node-edge layer's edge states


class Encoder(nn.Module):
    """Maps node features to signed vectors of width `out_channels`, as `Settings` describes.

    `Encoder(16, conv="attention", layers=3)` is short for passing `Settings(conv="attention", layers=3)`.
    Its last layer is `hidden` wide unless `out_channels` is given. `conv` may also be any layer class, ours or
    PyG's, that is built as `conv(in_channels, out_channels)`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int | None = None,
        settings: Settings | None = None,
        edge_dim: int = 0,
        **overrides: Any,
    ) -> None:
        super().__init__()
        self.settings = s = with_overrides(settings, overrides)
        if in_channels < 1:
            raise InputError(f"a network needs at least one input feature, not {in_channels}")
        self.in_channels, self.edge_dim, self.depth = in_channels, edge_dim, s.depth
        has_stem = s.stem or (s.conv == "residual" and s.combine != "concat")
        self.stem = glorot_linear(in_channels, s.hidden, bias=True) if has_stem else None
        has_edge_stem = has_stem and s.updates_edges
        self.edge_stem = glorot_linear(max(edge_dim, 1), s.hidden, bias=True) if has_edge_stem else None
        width, edge_width = (s.hidden, s.hidden) if has_stem else (in_channels, max(edge_dim, 1))
        blocks = []
        for k in range(s.layers):
            out, heads = (out_channels, 1) if out_channels and k == s.layers - 1 else (s.hidden, s.heads)
            edge_width = edge_width if s.updates_edges else edge_dim
            blocks.append(Block(s, width, out, heads, edge_width, first=k == 0 and not has_stem))
            width, edge_width = blocks[-1].width, out
        self.blocks, self.hop, self.out_channels = nn.ModuleList(blocks), KipfHop(), width
        layer, signature = blocks[0].conv, blocks[0].signature
        self.is_opaque = signature is not None
        self.takes_weights = (
            signature.takes("edge_weight") if signature else getattr(layer, "takes_weights", True)
        )

    def forward(
        self,
        x: Features,
        edge_index: GraphLike,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        return self.encode(Inputs.of(x, edge_index, edge_weight, edge_attr))

    def encode(self, inputs: Inputs) -> Tensor:
        """A row per node; for a trimmed batch, per seed node."""
        state = self.enter(inputs.x, inputs.graph, inputs.edge_attr)
        for k in range(self.depth):
            state = self.step(k, state, inputs.trimmed[k] if inputs.trimmed else inputs.graph)
        return state.h

    def enter(self, x: Features, graph: Any = None, edge_attr: Tensor | None = None) -> Activations:
        """All that comes before the first use of an edge."""
        x, edges = self._noisy(x) if self.training else x, edge_attr if self.is_opaque else None
        if self.stem is not None:
            x = self.stem(x)
        if self.settings.updates_edges:
            x = dense(x)
            if self.edge_dim and edge_attr is None:
                raise InputError(f"this network needs edge_attr of width {self.edge_dim}")
            attributes = edge_attr if self.edge_dim else x.new_ones(graph.num_edges, 1)
            edges = incidence_of(graph).merge(attributes.view(graph.num_edges, max(self.edge_dim, 1)))  # type: ignore[union-attr]
            edges = edges if self.edge_stem is None else self.edge_stem(edges)
        if self.settings.conv != "none":
            return Activations(x, edges=edges)
        for block in self.blocks:
            x, _ = block(x, graph, None)
        return self._before_hops(x)

    def step(self, k: int, state: Activations, graph: Adjacency) -> Activations:
        """The k-th use of the edges: a layer, or after those a hop."""
        hop = k - (self.depth - self.settings.hops)
        if hop < 0:
            h, edges = self.blocks[k](state.h, graph, state.edges)
            return Activations(h, edges=edges) if hop < -1 else self._before_hops(h)
        h = self.hop(state.h, graph)
        share = 1 / (hop + 2) if self.settings.teleport is None else self.settings.teleport
        if state.start is None:
            return Activations(h)
        start = first_rows(state.start, h.size(-2))
        return Activations(h.lerp(start, share), start)

    def _before_hops(self, h: Any) -> Activations:
        if self.settings.unit_length:
            h = h * (self.settings.unit_length / h.norm(dim=-1, keepdim=True).clamp(min=1e-6))
        return Activations(h, h if self.settings.hops and self.settings.teleport != 0 else None)

    def _noisy(self, x: Features) -> Features:
        values = dropout(x.values if isinstance(x, SparseFeatures) else x, self.settings.input_dropout, True)
        if self.settings.node_dropout:
            kept = dropout_mask((x.size(-2),), self.settings.node_dropout, values.device).to(values.dtype)
            values = values * (
                kept.index_select(0, x.pattern.edge_index[1])
                if isinstance(x, SparseFeatures)
                else kept[:, None]
            )
        return x._replace(values=values) if isinstance(x, SparseFeatures) else values
