"""In-degrees, of the graph at hand or of the whole graph that a batch was cut from."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Degrees(NamedTuple):
    """Weighted in-degrees, one value per node."""

    plain: Tensor  # a loop is an ordinary edge
    looped: Tensor  # each node has exactly one loop
    loop: Tensor  # that loop's weight: the last listed loop's, as in GCNConv, else 1

    @staticmethod
    def of(edge_index: Tensor, weight: Tensor | None, edges_in: Tensor) -> "Degrees":
        """`edges_in` is the number of edges into each node."""
        receiver, is_loop = edge_index[1], edge_index[0] == edge_index[1]
        if weight is None:
            edges_in = edges_in.float()
            if receiver.is_cpu and not torch.compiler.is_compiling():  # loops are few; skip the other edges
                receiver, is_loop = receiver[is_loop], is_loop[is_loop]
            loops = torch.zeros_like(edges_in).index_add_(0, receiver, is_loop.float())
            return Degrees(edges_in, edges_in - loops + 1, torch.ones_like(edges_in))
        weight = weight.to(torch.promote_types(weight.dtype, torch.float32))
        zeros = weight.new_zeros(edges_in.size(0))
        position = torch.arange(1, weight.size(0) + 1, device=weight.device) * is_loop
        last_loop = torch.zeros_like(edges_in).scatter_reduce(0, receiver, position, "amax")
        loop = torch.cat([weight.new_ones(1), weight]).index_select(0, last_loop)
        looped = zeros.index_add(0, receiver, weight.masked_fill(is_loop, 0)) + loop
        return Degrees(zeros.index_add(0, receiver, weight), looped, loop)


class WholeGraph(NamedTuple):
    """What the whole graph knows about the nodes of a batch."""

    table: Tensor  # a row per node: its `Degrees` without weights and then, if there are any, with them
    weight: Tensor | None = None  # the batch's share of the weights that `table` was counted with

    @staticmethod
    def of(edge_index: Tensor, weight: Tensor | None, num_nodes: int) -> "WholeGraph":
        edges_in = torch.bincount(edge_index[1], minlength=num_nodes)
        columns = list(Degrees.of(edge_index, None, edges_in))
        if weight is not None:
            columns += Degrees.of(edge_index, weight.detach(), edges_in)
        return WholeGraph(torch.stack(columns, dim=1))

    def select(self, nodes: Tensor, weight: Tensor | None) -> "WholeGraph":
        return WholeGraph(self.table.index_select(0, nodes.to(self.table.device)), weight)

    def first_edges(self, count: int) -> "WholeGraph":
        return WholeGraph(self.table, None if self.weight is None else self.weight[:count])

    def to(self, device: Any) -> "WholeGraph":
        return WholeGraph(self.table.to(device), None if self.weight is None else self.weight.to(device))

    def degrees(self, weight: Tensor | None, num_nodes: int) -> Degrees | None:
        """The degrees under `weight`; None if those are not the weights that the whole graph had."""
        if weight is None:
            return Degrees(*self.table[:num_nodes, :3].unbind(1))
        known = self.weight
        if known is None or weight.requires_grad:
            return None
        if weight is not known and not torch.equal(weight, known.to(weight.dtype)):
            return None
        return Degrees(*self.table[:num_nodes, 3:].unbind(1))


def inverse_power(degree: Tensor, power: float, dtype: torch.dtype) -> Tensor:
    """degree^-power, and 0 (with a gradient of 0) where the degree is 0."""
    degree = degree.to(torch.promote_types(dtype, degree.dtype))
    return degree.masked_fill(degree == 0, torch.inf).pow(-power)
