"""The layers of the form H = operator(A) X W + b."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from pyg_course import kernels
from pyg_course.conv.algebra import Operator
from pyg_course.conv.arguments import Nodes, Sides, Size, dense
from pyg_course.conv.base import FusedPassing
from pyg_course.conv.linear_map import Linear, glorot_linear
from pyg_course.graph import Adjacency, Features, GraphLike, SparseFeatures
from pyg_course.kernels import Coefficients

_EDGE_COST = 16  # fetching a neighbour's value, in multiply-adds


class OperatorPassing(FusedPassing):
    """Applies the matrix that `operator` writes down. Its diagonal is the node's own term.

    Under a sum or a mean, `message` sees features that W has mapped; under another aggregation W comes
    after it. Either way `update` sees operator(A) X W, and b is added last.
    """

    def operator(self, A: Operator) -> Operator:
        return A

    def message(self, x_j: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """`edge_weight` is the operator's entry; under a mean, scaled so that the mean of messages gives it."""
        return x_j if edge_weight is None else edge_weight[:, None] * x_j

    def convolve(
        self, x: Sides, lin: Linear | None = None, bias: Tensor | None = None, plus: Tensor | None = None
    ) -> Tensor:
        """update(operator(A) X W + plus) + b"""
        (senders, receivers, graph, is_bipartite), reduction = x, self.reduction
        matrix = self.operator(Operator(graph, senders.dtype, is_bipartite))
        if not isinstance(matrix, Operator):
            raise TypeError("operator must return an expression in A; for I alone, write 0 * A + I")
        by, is_linear = matrix.coefficients(reduction), reduction in ("sum", "mean")
        if receivers is None:
            by = by._replace(own=None)
        elif by.own is not None and is_bipartite and senders.size(-1) != receivers.size(-1):
            raise ValueError(
                f"{type(self).__name__} applies one W to both sides, so they need equal widths, not "
                f"{senders.size(-1)} and {receivers.size(-1)}; SelfWeightConv takes any two"
            )
        is_weighted = is_linear or by.skip_loops or any(factor is not None for factor in by[:3])
        has_kernel = is_linear or (
            not is_weighted and not isinstance(matrix.own, Tensor) and matrix.own in (None, 1)
        )
        if not (has_kernel and self.fuses(senders)):
            return self._by_messages(x, by, is_weighted, lin, bias, plus)

        apart = is_bipartite and by.own is not None  # the kernel finds a node's own row among the senders
        if lin is not None and is_linear and not apart and _maps_first(senders, graph, lin):
            out = self.message_and_aggregate(graph, lin(senders), by, bias)
        else:
            out = self.message_and_aggregate(
                graph, dense(senders), by._replace(own=None) if apart else by, None
            )
            out = out + _own_term(by, receivers) if apart else out
            out = out if lin is None else lin(out, bias)
        return out if plus is None else plus.add_(out) if plus.dim() == 2 else plus + out

    def message_and_aggregate(
        self, graph: Adjacency, x: Tensor, by: Coefficients, bias: Tensor | None
    ) -> Tensor:
        if (reduction := self.reduction) in ("sum", "mean"):
            return graph.sum(x, by, bias)
        return kernels.extremum(x, *graph.rows_for(x), largest=reduction == "max", add_own=by.own is not None)

    def _by_messages(
        self,
        x: Sides,
        by: Coefficients,
        is_weighted: bool,
        lin: Linear | None,
        bias: Tensor | None,
        plus: Tensor | None,
    ) -> Tensor:
        graph, senders, receivers = (
            x.graph,
            dense(x.senders),
            None if x.receivers is None else dense(x.receivers),
        )
        if lin is not None and self.reduction in ("sum", "mean"):
            if not x.is_bipartite:
                senders = lin(senders)
                receivers = senders if x.receivers is x.senders else senders[..., : graph.num_receivers, :]
            else:
                shares_map = receivers is not None and receivers.size(-1) == senders.size(-1)
                senders, receivers = lin(senders), lin(receivers) if shares_map else receivers
            lin = None
        if self.reduction == "mean":
            by = by._replace(receiver=by.receiver * graph.edges_in())  # type: ignore[operator]

        def complete(out: Tensor) -> Tensor:
            out = out if by.own is None or receivers is None else out + _own_term(by, receivers)
            out = out if lin is None else lin(out)
            return out if plus is None else out + plus

        weight = by.per_edge(graph.edge_index, senders.dtype) if is_weighted else None
        out = self.send(graph, senders, receivers, edge_weight=weight, complete=complete)
        return out if bias is None else out + bias.to(out.dtype)


class OperatorConv(OperatorPassing):
    """H = operator(A) X W + b. A new layer of this form needs only its `operator`.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of the output.
        bias: Whether to add b.
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E], `edge_weight` [E] or [E, 1] → [..., N, out_channels].
        For a bipartite graph, `x` is (senders, receivers). With (senders, None) there is no own term, and
        `size` gives the number of receivers.
    """

    def __init__(self, in_channels: int, out_channels: int, bias: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin = glorot_linear(in_channels, out_channels)
        self.bias = Parameter(torch.zeros(out_channels)) if bias else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin.reset_parameters()
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def forward(
        self, x: Nodes, edge_index: GraphLike, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        return self.convolve(self.read(x, edge_index, edge_weight, size), self.lin, self.bias)


def _own_term(by: Coefficients, receivers: Tensor) -> Tensor:
    return by.own[:, None].to(receivers.dtype) * receivers  # type: ignore[index]


def _maps_first(x: Features, graph: Adjacency, lin: Linear) -> bool:
    """A sum commutes with W, so the cheaper order is taken."""
    if isinstance(x, SparseFeatures):
        return True
    if x.is_cuda and torch.is_autocast_enabled("cuda"):  # the map halves the bytes to fetch
        return graph.num_senders == graph.num_receivers
    spared = (graph.num_senders - graph.num_receivers) * x.size(1) * lin.out_channels
    # Aggregating a constant input first needs no pass back over the edges.
    passes = 2 if torch.is_grad_enabled() else 1
    columns = x.size(1) * (passes if x.requires_grad else 1) - lin.out_channels * passes
    return _EDGE_COST * graph.num_edges * columns >= spared * passes
