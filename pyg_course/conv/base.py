"""What all layers share: reading their arguments, and choosing the kernel or `message`."""

from __future__ import annotations

from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from pyg_course.graph import Adjacency, Features, GraphLike, SparseFeatures
from pyg_course.kernels import has_kernels

Nodes: TypeAlias = Features | tuple[Tensor, Tensor]
_STEPS = ("message", "aggregate", "update", "edge_update")
_HOOKS = tuple(
    f"_{step}_forward{when}_hooks" for step in ("propagate", "message", "aggregate") for when in ("_pre", "")
)


class FusedPassing(MessagePassing):
    """A `MessagePassing` whose steps, for any graph format, also exist as one kernel.

    `message` is the definition. It runs in place of the kernel for explanations and hooks, in a
    subclass that overrides a step, on a device or dtype without kernels, and if `fuse` is False.
    """

    takes_weights = True
    _overrides_a_step = False

    def __init__(self, aggr: str = "sum") -> None:
        super().__init__(aggr=aggr, node_dim=0)
        self.fuse = not self._overrides_a_step

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # PyG generates a `propagate` for each class that lacks its own, and those of subclasses drop masks.
        cls.propagate = cls.propagate  # type: ignore[method-assign]
        cls.edge_updater = cls.edge_updater
        if "message_and_aggregate" in vars(cls):
            cls._overrides_a_step = False
        elif any(step in vars(base) for base in _not_fused(cls) for step in _STEPS):
            cls._overrides_a_step = True

    def propagate(self, edge_index: Any, size: Any = None, **kwargs: Any) -> Tensor:
        return MessagePassing.propagate(self, edge_index, size, **kwargs)

    def fuses(self, x: Features) -> bool:
        """Whether the kernel, and not `message`, will aggregate `x`."""
        if not self.fuse or self.explain or any(getattr(self, hooks) for hooks in _HOOKS):
            return False
        return isinstance(x, SparseFeatures) or has_kernels(x)

    def send(self, graph: Adjacency, x: Tensor, own: Tensor | None = None, **per_edge: Any) -> Tensor:
        """Aggregate `message` over the edges, in the caller's order."""
        pair = (x, x[: graph.num_receivers] if own is None else own)
        return self.propagate(graph.edge_index, (graph.num_senders, graph.num_receivers), x=pair, **per_edge)

    def read_pair(self, x: Nodes, edges: GraphLike, weight: Tensor | None) -> tuple[Any, Any, Adjacency]:
        """The senders' features, the receivers' features and the checked graph."""
        senders, receivers = (_checked(x[0]), _checked(x[1])) if is_pair(x) else (_checked(x),) * 2
        size = (senders.size(0), receivers.size(0))
        if not isinstance(edges, Adjacency):
            graph = Adjacency.from_edges(edges, size, weight)
        elif weight is not None and edges.edge_weight is not None:
            raise ValueError("this Adjacency already has weights; pass edge_weight to only one of the two")
        else:
            graph = edges if weight is None else edges.with_weight(weight)
        if not is_pair(x) and graph.num_receivers < size[1]:  # a trimmed batch: its first rows receive
            receivers = dense(senders)[: graph.num_receivers]
        if (graph.num_senders, graph.num_receivers) != (size[0], receivers.size(0)):
            raise ValueError(f"{graph} does not fit features of {size[0]} senders and {size[1]} receivers")
        if graph.edge_weight is not None and not self.takes_weights:
            raise ValueError(
                f"{self} cannot use edge weights; leave them out (in a sparse matrix, store ones)"
            )
        return senders, receivers, graph

    def read(self, x: Nodes, edges: GraphLike, weight: Tensor | None) -> tuple[Any, Adjacency]:
        """Like `read_pair` where one W serves both sides: one matrix, whose first rows are the receivers."""
        senders, receivers, graph = self.read_pair(x, edges, weight)
        if not is_pair(x):
            return senders, graph
        if senders.size(1) != receivers.size(1):
            raise ValueError(
                f"{type(self).__name__} applies one W to both sides, so they need equal widths, not "
                f"{senders.size(1)} and {receivers.size(1)}; SelfWeightConv takes any two"
            )
        stacked, shift = torch.cat([receivers, senders]), graph.num_receivers
        shifted = torch.stack([graph.edge_index[0] + shift, graph.edge_index[1]])
        incoming = graph.incoming._replace(neighbor=graph.incoming.neighbor + shift)
        return stacked, Adjacency(shifted, graph.edge_weight, (stacked.size(0), shift), graph.whole, incoming)


def _not_fused(cls: type) -> list[type]:
    """The classes that come before the one that supplies the kernel."""
    order = cls.__mro__
    return list(order[: next(k for k, base in enumerate(order) if "message_and_aggregate" in vars(base))])


def is_pair(x: Any) -> bool:
    return isinstance(x, (tuple, list)) and not isinstance(x, SparseFeatures)


def dense(x: Features) -> Tensor:
    return x.to_dense() if isinstance(x, SparseFeatures) else x


def _checked(x: Any) -> Any:
    if isinstance(x, SparseFeatures):
        return x
    if not isinstance(x, Tensor):
        raise TypeError(
            f"x must be a tensor or a (senders, receivers) pair of tensors, not {type(x).__name__}"
        )
    if x.dim() != 2 or not x.is_floating_point():
        raise ValueError(
            f"x must be a floating-point [nodes, features] matrix, not {x.dtype} {list(x.shape)}"
        )
    return x if x.layout == torch.strided else x.to_dense()
