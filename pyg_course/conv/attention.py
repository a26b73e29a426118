from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter, functional
from torch_geometric.nn.inits import glorot

from pyg_course import kernels
from pyg_course.conv.arguments import Nodes, Size
from pyg_course.conv.base import FusedPassing
from pyg_course.conv.linear_map import glorot_linear
from pyg_course.graph import Adjacency, GraphLike
from pyg_course.kernels.reference import softmax


class AttentionConv(FusedPassing):
    """Each node takes a mean of itself and its neighbours, with weights that depend on their features:

        H'  = X W + b
        sᵢⱼ = LeakyReLU(φᵀ [h'ⱼ ; h'ᵢ])
        hᵢ  = Σⱼ softmaxⱼ(sᵢⱼ) h'ⱼ        for j among i and its neighbours

    φ is `att_src` followed by `att_dst`. Unlike in `GATConv`, b comes before the scores. A loop in the
    input is not counted again, and edge weights are refused. On a sampled batch the softmax is over the
    sampled neighbours, which cannot be corrected.

    Args:
        in_channels: Width of `x`; -1 is read from the first input. With a pair (senders, receivers), the
            graph counts as bipartite and the receivers get a W of their own, `lin_dst`.
        out_channels: Width of each head.
        heads: Number of heads, each with its own W and φ.
        concat: Put the heads side by side; otherwise take their mean.
        negative_slope: Of the LeakyReLU.
        dropout: On the softmax weights.
        bias: Whether to add b.
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E] → [..., N, heads × out_channels]; without `concat`,
        [..., N, out_channels]. With `x` = (senders, None), a receiver has no h'ᵢ to score or to attend to.
    """

    takes_weights = False

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        *,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        if heads < 1 or not 0 <= dropout <= 1:
            raise ValueError(f"heads must be at least 1 and dropout within [0, 1], not {heads} and {dropout}")
        super().__init__(node_dim=-3, **kwargs)
        self.in_channels, self.out_channels, self.heads = in_channels, out_channels, heads
        self.concat, self.negative_slope, self.dropout = concat, negative_slope, dropout
        senders, receivers = (in_channels, None) if isinstance(in_channels, int) else in_channels
        self.lin = glorot_linear(senders, heads * out_channels)
        self.lin_dst = None if receivers is None else glorot_linear(receivers, heads * out_channels)
        self.att_src = Parameter(torch.empty(1, heads, out_channels))
        self.att_dst = Parameter(torch.empty(1, heads, out_channels))
        self.bias = Parameter(torch.empty(heads * out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for lin in filter(None, (self.lin, self.lin_dst)):
            lin.reset_parameters()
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
        size: Size = None,
    ) -> Any:
        """With `return_attention_weights`, also returns (edges, weights [edges, heads]) as `GATConv` does:
        the input's edges without loops, then one loop per node. For a bipartite graph, the edges alone.
        """
        if isinstance(return_attention_weights, tuple | list):
            raise TypeError("pass size by name, as size=...")
        senders, receivers, graph, is_bipartite = self.read(x, edge_index, edge_weight, size)
        h, is_bipartite = self.lin(senders, self.bias), is_bipartite or self.lin_dst is not None
        own = (
            (self.lin_dst or self.lin)(receivers, self.bias)
            if is_bipartite and receivers is not None
            else None
        )
        keep = self._dropout_mask(h, graph.num_edges + (0 if receivers is None else graph.num_receivers))
        has_kernel = receivers is not None and self.reduction == "sum" and not return_attention_weights
        if has_kernel and self.fuses(h):
            out = self.message_and_aggregate(graph, h, own, keep)
            return out if self.concat else self._by_head(out).mean(-2)

        h, own = self._by_head(h), None if own is None else self._by_head(own)
        if not is_bipartite:
            own = h if receivers is senders else h[..., : graph.num_receivers, :, :]
        out, alpha = self._attend(graph, h, own, is_bipartite, keep)
        out = out.flatten(-2) if self.concat else out.mean(-2)
        return (out, self._listed(graph, alpha, is_bipartite)) if return_attention_weights else out

    def _attend(
        self, graph: Adjacency, h: Tensor, own: Tensor | None, is_bipartite: bool, keep: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """hᵢ = Σⱼ αᵢⱼ h'ⱼ + αᵢᵢ h'ᵢ, and α."""
        alpha = self._weights(graph, h, own, is_bipartite)
        alpha = (alpha if keep is None else alpha * keep).to(h.dtype)
        on_edges, on_self = alpha[..., : graph.num_edges, :], alpha[..., graph.num_edges :, :]
        add_own = None if own is None else lambda neighbors: neighbors + on_self[..., None] * own
        return self.send(graph, h, own, alpha=on_edges, complete=add_own), alpha

    def _weights(self, graph: Adjacency, h: Tensor, own: Tensor | None, is_bipartite: bool) -> Tensor:
        """αᵢⱼ = softmaxⱼ(sᵢⱼ) for each edge j → i, and then for each receiver's own term."""
        j, i = graph.edge_index[0], graph.edge_index[1]
        scores = (h * self.att_src).sum(-1).index_select(-2, j)
        if own is None:
            return softmax(functional.leaky_relu(scores, self.negative_slope), i, graph.num_receivers)
        as_receiver = (own * self.att_dst).sum(-1)
        scores = functional.leaky_relu(scores + as_receiver.index_select(-2, i), self.negative_slope)
        scores = scores if is_bipartite else scores.masked_fill((j == i)[:, None], -torch.inf)
        own_scores = functional.leaky_relu((own * self.att_src).sum(-1) + as_receiver, self.negative_slope)
        i = torch.cat([i, torch.arange(graph.num_receivers, device=i.device)])
        return softmax(torch.cat([scores, own_scores], dim=-2), i, graph.num_receivers)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha[..., None] * x_j

    def message_and_aggregate(
        self, graph: Adjacency, h: Tensor, own: Tensor | None, keep: Tensor | None
    ) -> Tensor:
        if own is not None:  # the kernel takes one matrix, whose first rows are the receivers
            h, graph = torch.cat([own, h]), graph.derived("stacked", lambda: _behind_receivers(graph))
        key, query = kernels.head_scores(h, self.att_src, self.att_dst)
        scoring = kernels.additive(key, query[: graph.num_receivers], self.negative_slope)
        return kernels.attention(h, scoring, *graph.rows_for(h, key), loops=True, keep=keep)

    def _dropout_mask(self, h: Tensor, terms: int) -> Tensor | None:
        if not self.training or not self.dropout:
            return None
        return kernels.dropout_mask((*h.shape[:-2], terms, self.heads), self.dropout, h.device)

    def _by_head(self, h: Tensor) -> Tensor:
        return h.reshape(*h.shape[:-1], self.heads, self.out_channels)

    def _listed(self, graph: Adjacency, alpha: Tensor, is_bipartite: bool) -> tuple[Tensor, Tensor]:
        edges = graph.edge_index if self.flow == "source_to_target" else graph.edge_index.flip(0)
        on_edges, on_self = alpha[..., : graph.num_edges, :], alpha[..., graph.num_edges :, :]
        if is_bipartite:
            return edges, on_edges
        counted, nodes = edges[0] != edges[1], torch.arange(graph.num_receivers, device=edges.device)
        edges = torch.cat([edges[:, counted], nodes.expand(2, -1)], dim=1)
        return edges, torch.cat([on_edges[..., counted, :], on_self], dim=-2)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, heads={self.heads})"


def _behind_receivers(graph: Adjacency) -> Adjacency:
    shift = graph.num_receivers
    edges = torch.stack([graph.edge_index[0] + shift, graph.edge_index[1]])
    incoming = graph.incoming._replace(neighbor=graph.incoming.neighbor + shift)
    return Adjacency(edges, None, (shift + graph.num_senders, shift), None, incoming)
