from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter, functional
from torch_geometric.nn.inits import glorot
from torch_geometric.utils import softmax

from pyg_course import kernels
from pyg_course.conv.base import FusedPassing, Nodes, is_pair
from pyg_course.conv.linear import glorot_linear
from pyg_course.graph import Adjacency, GraphLike


class AttentionConv(FusedPassing):
    """Each node takes a mean of itself and its neighbours, with weights that depend on their features:

        H'  = X W + b
        sᵢⱼ = LeakyReLU(φᵀ [h'ⱼ ; h'ᵢ])
        hᵢ  = Σⱼ softmaxⱼ(sᵢⱼ) h'ⱼ        for j among i and its neighbours

    φ is `att_src` followed by `att_dst`. Unlike in `GATConv`, b comes before the scores. A loop in the
    input is not counted again, and edge weights are refused. `dropout` acts on the softmax weights.
    Shapes: `x` [N, in_channels] → [N, heads × out_channels].
    """

    takes_weights = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        if heads < 1 or not 0 <= dropout <= 1:
            raise ValueError(f"heads must be at least 1 and dropout within [0, 1], not {heads} and {dropout}")
        super().__init__()
        self.in_channels, self.out_channels, self.heads = in_channels, out_channels, heads
        self.negative_slope, self.dropout = negative_slope, dropout
        self.lin = glorot_linear(in_channels, heads * out_channels)
        self.att_src = Parameter(torch.empty(1, heads, out_channels))
        self.att_dst = Parameter(torch.empty(1, heads, out_channels))
        self.bias = Parameter(torch.empty(heads * out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin.reset_parameters()
        glorot(self.att_src)
        glorot(self.att_dst)
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def forward(
        self,
        x: Nodes,
        edge_index: GraphLike,
        edge_weight: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """With `return_attention_weights`, also returns (edges, weights [edges, heads]) as `GATConv` does:
        the input's edges without loops, then one loop per node. For a bipartite graph, the edges alone.
        """
        features, graph = self.read(x, edge_index, edge_weight)
        h = self.lin(features, self.bias)
        keep = None
        if self.training and self.dropout > 0:
            keep = kernels.dropout_mask(
                (graph.num_edges + graph.num_receivers, self.heads), self.dropout, h.device
            )
        if self.fuses(h) and not return_attention_weights:
            return self.message_and_aggregate(graph, h, keep)

        h = h.unflatten(1, (self.heads, self.out_channels))
        edges, alpha = self._weights(h, graph)
        alpha = (alpha if keep is None else alpha * keep).to(h.dtype)
        on_edges, on_self = alpha.split([graph.num_edges, graph.num_receivers])
        out = (self.send(graph, h, alpha=on_edges) + on_self[..., None] * h[: graph.num_receivers]).flatten(1)
        if not return_attention_weights:
            return out
        if is_pair(x):
            return out, (
                torch.stack([graph.edge_index[0] - graph.num_receivers, graph.edge_index[1]]),
                on_edges,
            )
        counted = edges[0] != edges[1]
        counted[graph.num_edges :] = True
        return out, (edges[:, counted], alpha[counted])

    def _weights(self, h: Tensor, graph: Adjacency) -> tuple[Tensor, Tensor]:
        """The input's edges followed by a loop per receiver, and their softmax weights."""
        nodes = torch.arange(graph.num_receivers, device=h.device)
        j, i = edges = torch.cat([graph.edge_index, nodes.expand(2, -1)], dim=1)
        scores = (h * self.att_src).sum(-1).index_select(0, j) + (h * self.att_dst).sum(-1).index_select(0, i)
        scores = functional.leaky_relu(scores, self.negative_slope)
        input_loop = (j == i) & (torch.arange(i.size(0), device=h.device) < graph.num_edges)
        return edges, softmax(scores.masked_fill(input_loop[:, None], -torch.inf), i, num_nodes=nodes.size(0))

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha[..., None] * x_j

    def message_and_aggregate(self, graph: Adjacency, h: Tensor, keep: Tensor | None) -> Tensor:
        return kernels.attention(
            h, self.att_src[0], self.att_dst[0], *graph.rows_for(h), self.negative_slope, keep
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, heads={self.heads})"
