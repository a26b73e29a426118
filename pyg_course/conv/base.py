"""What all layers share: PyG's steps, and the one decision between them and a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch_geometric.nn import MessagePassing, aggr

from pyg_course.conv.arguments import Nodes, Sides, Size, read_sides
from pyg_course.graph import Adjacency, Features, GraphLike, SparseFeatures
from pyg_course.kernels import has_kernels, reference

_STEPS = ("propagate", "message", "aggregate", "update", "message_and_aggregate")
_HOOKS = tuple(f"_{step}_forward{when}_hooks" for step in _STEPS[:3] for when in ("_pre", ""))
_REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}


def reduction_of(layer: MessagePassing) -> str | None:
    """Its `aggr` as "sum", "mean", "max" or "min"; None for PyG's other aggregations."""
    return _REDUCTIONS.get(type(layer._modules.get("aggr_module")))


class FusedPassing(MessagePassing):
    """A `MessagePassing` whose steps also exist as one kernel, in `message_and_aggregate`.

    `message` is what one neighbour sends, and `aggr` joins the messages. The node's own term is no
    message: it is added next, so `update` sees the whole. A subclass may override any one step.
    """

    def __init__(self, aggr: Any = "sum", **kwargs: Any) -> None:
        super().__init__(aggr, **kwargs)
        steps = (getattr(type(self), step) for step in _STEPS)
        self._has_own_steps = any(
            not step.__module__.startswith(("pyg_course.", "torch_geometric.")) for step in steps
        )
        self.fuse = True

    @property
    def reduction(self) -> str | None:
        return reduction_of(self)

    @property
    def takes_weights(self) -> bool:
        return self.reduction not in ("max", "min")

    def fuses(self, x: Features) -> bool:
        """Whether a kernel gives exactly what the steps would, for all that may look at them."""
        if not self.fuse or self._has_own_steps or self._explain or self.reduction is None:
            return False
        state = self.__dict__
        if any(map(state.get, _HOOKS + _STEPS)):
            return False
        return isinstance(x, SparseFeatures) or (x.dim() == 2 and has_kernels(x))

    def read(self, x: Nodes, edges: GraphLike, weight: Tensor | None = None, size: Size = None) -> Sides:
        sides = read_sides(x, edges, weight, size, self.flow)
        if not self.takes_weights and sides.graph.edge_weight is not None:
            raise ValueError(
                f"{self} cannot use edge weights; leave them out (in a sparse matrix, store ones)"
            )
        return sides

    def send(self, graph: Adjacency, senders: Tensor, receivers: Tensor | None, **kwargs: Any) -> Tensor:
        """`propagate` over the edges in the caller's order and direction, as masks and hooks expect."""
        x: Any = senders if receivers is senders else (senders, receivers)
        size = graph.num_senders, graph.num_receivers
        if self.flow == "target_to_source":
            return self.propagate(
                graph.edge_index.flip(0), size[::-1], x=x if x is senders else x[::-1], **kwargs
            )
        return self.propagate(graph.edge_index, size, x=x, **kwargs)

    def propagate(self, edge_index: Any, size: Any = None, **kwargs: Any) -> Tensor:
        """PyG's steps and hooks, with one more: `complete(aggregate)` adds the own term before `update`."""
        for hook in self._propagate_forward_pre_hooks.values():
            edge_index, size, kwargs = hook(self, (edge_index, size, kwargs)) or (edge_index, size, kwargs)
        size = self._check_input(edge_index, size)
        found = self._collect(self._user_args, edge_index, size, kwargs)
        out = self._hooked("message", self.message, found)
        if self.explain:
            out = self.explain_message(out, **self.inspector.collect_param_data("explain_message", found))
        out = self._hooked("aggregate", self.aggregate, found, out)
        if (complete := kwargs.get("complete")) is not None:
            out = complete(out)
        out = self.update(out, **self.inspector.collect_param_data("update", found))
        for hook in self._propagate_forward_hooks.values():
            out = out if (changed := hook(self, (edge_index, size, kwargs), out)) is None else changed
        return out

    def aggregate(
        self, inputs: Tensor, index: Tensor, ptr: Tensor | None = None, dim_size: int | None = None
    ) -> Tensor:
        if self.reduction is None or dim_size is None:
            return super().aggregate(inputs, index, ptr, dim_size)
        return reference.scatter(inputs, index, dim_size, self.reduction, self.node_dim)

    def _hooked(
        self, step: str, run: Callable[..., Tensor], found: dict[str, Any], *inputs: Tensor
    ) -> Tensor:
        arguments = self.inspector.collect_param_data(step, found)
        for hook in getattr(self, f"_{step}_forward_pre_hooks").values():
            if (changed := hook(self, (arguments,))) is not None:
                arguments = changed[0] if isinstance(changed, tuple) else changed
        out = run(*inputs, **arguments)
        for hook in getattr(self, f"_{step}_forward_hooks").values():
            out = out if (changed := hook(self, (arguments,), out)) is None else changed
        return out

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        """PyG would generate a `propagate` for each class in place of ours, and leave a file behind."""
