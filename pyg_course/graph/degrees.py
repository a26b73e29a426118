"""In-degrees, of the graph at hand or of the whole graph that a batch was cut from."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_course.kernels import is_transformed
from pyg_course.kernels.reference import scatter


class Degrees(NamedTuple):
    """Weighted in-degrees, one value per node."""

    plain: Tensor  # a loop is an ordinary edge
    others: Tensor  # without loops
    loop: Tensor  # the weight of a node's one loop: the last listed loop's, as in GCNConv, else 1

    @staticmethod
    def of(edge_index: Tensor, weight: Tensor | None, edges_in: Tensor) -> "Degrees":
        """`edges_in` is the number of edges into each node."""
        nodes = edges_in.size(0)
        if weight is None:
            plain = edges_in.float()
            return Degrees(plain, plain - _count_loops(edge_index, nodes), torch.ones_like(plain))
        receiver, is_loop = edge_index[1], edge_index[0] == edge_index[1]
        weight = weight.to(torch.promote_types(weight.dtype, torch.float32))
        position = torch.arange(1, weight.size(0) + 1, device=weight.device) * is_loop
        last_loop = torch.zeros_like(edges_in).scatter_reduce(0, receiver, position, "amax")
        loop = torch.cat([weight.new_ones(1), weight]).index_select(0, last_loop)
        plain, others = (scatter(w, receiver, nodes, dim=0) for w in (weight, weight.masked_fill(is_loop, 0)))
        return Degrees(plain, others, loop)


def _count_loops(edge_index: Tensor, nodes: int) -> Tensor:
    if not edge_index.is_cpu or torch.compiler.is_compiling() or is_transformed():
        return scatter((edge_index[0] == edge_index[1]).long(), edge_index[1], nodes, dim=0)
    sender, receiver = edge_index.numpy()  # numpy picks out the few loops several times faster
    return torch.from_numpy(np.bincount(receiver[sender == receiver], minlength=nodes).astype(np.float32))


class WholeGraph(NamedTuple):
    """What the whole graph knows about the nodes of a batch."""

    table: Tensor  # a row per node: its `Degrees` without weights and then, if there are any, with them
    weight: Tensor | None = None  # the batch's share of the weights that `table` was counted with

    @staticmethod
    def of(edge_index: Tensor, weight: Tensor | None, num_nodes: int) -> "WholeGraph":
        edges_in = torch.bincount(edge_index[1], minlength=num_nodes)
        columns = list(Degrees.of(edge_index, None, edges_in))
        if weight is not None:
            columns += Degrees.of(edge_index, weight.detach().flatten(), edges_in)
        return WholeGraph(torch.stack(columns, dim=1))

    def select(self, nodes: Tensor, weight: Tensor | None) -> "WholeGraph":
        return WholeGraph(
            self.table.index_select(0, nodes.to(self.table.device)),
            None if weight is None else weight.flatten(),
        )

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
