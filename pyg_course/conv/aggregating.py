"""Sum, mean, maximum and minimum over neighbours: the steps behind every layer but attention."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import Parameter

from pyg_course import kernels
from pyg_course.conv.base import FusedPassing, dense
from pyg_course.conv.linear import glorot_linear
from pyg_course.graph import Adjacency, Features, SparseFeatures
from pyg_course.graph.degrees import inverse_power
from pyg_course.kernels import Coefficients

_EDGE_COST = 16  # fetching a neighbour's value, in multiply-adds


class Aggregating(FusedPassing):
    """Aggregates weighted neighbours by `aggr`, and adds the node's own term if `Coefficients` has one."""

    def __init__(self, aggr: str = "sum") -> None:
        super().__init__(aggr)
        self.takes_weights = aggr == "sum"

    def message(self, x_j: Tensor, edge_weight: Tensor | None) -> Tensor:
        return x_j if edge_weight is None else edge_weight[:, None] * x_j

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        shape = (dim_size, inputs.size(1))
        if self.aggr == "sum":
            return inputs.new_zeros(shape).index_add(0, index, inputs)
        # Starting from 0, as PyG does, would give that 0 a share of the gradient when neighbours tie at 0.
        start = inputs.new_full(shape, -torch.inf if self.aggr == "max" else torch.inf)
        best = start.scatter_reduce(0, index[:, None].expand_as(inputs), inputs, f"a{self.aggr}")
        has_neighbors = index.new_zeros(dim_size, dtype=torch.bool).index_fill(0, index, True)
        return best.where(has_neighbors[:, None], 0)

    def message_and_aggregate(
        self, graph: Adjacency, x: Tensor, by: Coefficients, bias: Tensor | None
    ) -> Tensor:
        if self.aggr == "sum":
            return graph.sum(x, by, bias)
        return kernels.extremum(x, *graph.rows_for(x), largest=self.aggr == "max", add_own=by.own is not None)

    def gather(
        self,
        x: Tensor,
        graph: Adjacency,
        by: Coefficients,
        bias: Tensor | None = None,
        own: Tensor | None = None,
    ) -> Tensor:
        """What `by` describes, plus `bias`. `own` is what `message` sees as `x_i`, if that is not `x`."""
        if self.aggr == "sum" and (upscale := graph.upscale(x.dtype)) is not None and not by.normalised:
            by = by._replace(receiver=upscale if by.receiver is None else by.receiver * upscale)
        if self.fuses(x):
            return self.message_and_aggregate(graph, x, by, bias)
        weight = by.per_edge(graph.edge_index, x.dtype) if self.aggr == "sum" else None
        out = self.send(graph, x, own, edge_weight=weight)
        if by.own is not None:
            out = out + by.own[:, None].to(x.dtype) * x[: graph.num_receivers]
        return out if bias is None else out + bias.to(out.dtype)


class AggregatingConv(Aggregating):
    """An aggregation and one linear map, X W + b."""

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True, aggr: str = "sum") -> None:
        super().__init__(aggr)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin = glorot_linear(in_channels, out_channels)
        self.bias = Parameter(torch.zeros(out_channels)) if bias else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin.reset_parameters()
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def convolve(
        self, x: Features, graph: Adjacency, by: Coefficients, own: Features | None = None
    ) -> Tensor:
        """(aggregation of X) W + b. A sum commutes with W, so it takes the cheaper order."""
        if self.aggr != "sum":
            return self.lin(
                self.gather(dense(x), graph, by, own=None if own is None else dense(own)), self.bias
            )
        if not self.fuses(x):  # one fixed order, since an overridden `message` may not commute
            same_map = own is not None and own.size(1) == x.size(1)
            mapped_own = None if own is None else self.lin(own) if same_map else dense(own)
            return self.gather(self.lin(x), graph, by, self.bias, mapped_own)
        if isinstance(x, SparseFeatures) or self._maps_first(x, graph):
            return self.gather(self.lin(x), graph, by, self.bias)
        return self.lin(self.gather(x, graph, by), self.bias)

    def _maps_first(self, x: Tensor, graph: Adjacency) -> bool:
        if x.is_cuda and torch.is_autocast_enabled("cuda"):  # the map halves the bytes to fetch
            return graph.num_senders == graph.num_receivers
        spared = (graph.num_senders - graph.num_receivers) * x.size(1) * self.out_channels
        # Aggregating a constant input first needs no pass back over the edges.
        passes = 2 if torch.is_grad_enabled() else 1
        columns = x.size(1) * (passes if x.requires_grad else 1) - self.out_channels * passes
        return _EDGE_COST * graph.num_edges * columns >= spared * passes


def ones(graph: Adjacency) -> Tensor:
    """The diagonal of I."""
    return torch.ones(graph.num_receivers, device=graph.edge_index.device)


def mean_of_neighbors(graph: Adjacency, dtype: torch.dtype) -> Coefficients:
    """D⁻¹A."""
    return graph.derived(("mean", dtype), lambda: _mean_of_neighbors(graph, dtype))


def _mean_of_neighbors(graph: Adjacency, dtype: torch.dtype) -> Coefficients:
    whole = graph.whole_degrees() if graph.edge_weight is not None else None
    degree = (whole or graph.own_degrees()).plain[: graph.num_receivers]
    return Coefficients(graph.edge_weight, receiver=inverse_power(degree, 1, dtype), normalised=whole is None)
