"""Layers that only weigh their neighbours' rows, and take the sum, mean, max or min."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GCNConv, GINConv, Linear, SAGEConv

from pyg_course import kernels
from pyg_course.conv.algebra import Operator, norm
from pyg_course.conv.base import reduction_of
from pyg_course.conv.stock.graphs import fuses, graph_for, has_stock_method, is_hooked, is_plain
from pyg_course.conv.stock.messages import Message, recognise


def obstacle(layer: Any) -> str | None:
    if "message" in vars(layer) or recognise(type(layer).message) is None:
        return "its message is more than a weighted row"
    return None if reduction_of(layer) else f"aggr={layer.aggr}"


def methods(layer: Any) -> dict[str, Callable[..., Any]]:
    found: dict[str, Any] = {"propagate": partial(_propagate, recognise(type(layer).message))}
    shortcut = {GCNConv: _gcn, SAGEConv: _sage, GINConv: _gin}.get(type(layer))
    if shortcut and has_stock_method(layer, "forward", type(layer)):
        found["forward"] = shortcut
    return found


def _propagate(message: Any, layer: Any, edge_index: Any, size: Any = None, **named: Any) -> Tensor:
    out = _fused(layer, message, edge_index, size, named)
    if out is not None:
        return out
    stock = (
        type(layer)._orig_propagate
        if layer._explain or layer._decomposed_layers > 1
        else type(layer).propagate
    )
    return stock(layer, edge_index, size=size, **named)


def _fused(layer: Any, message: Message, edge_index: Any, size: Any, named: dict[str, Any]) -> Tensor | None:
    """None if PyG's steps must run."""
    x: Any = named.get(message.rows)
    own: Any = None
    if isinstance(x, tuple | list):
        x, own = x if layer.flow == "source_to_target" else x[::-1]
    if (reduction := reduction_of(layer)) is None or not fuses(layer, edge_index, x):
        return None
    weight, dim = named.get(message.weight or ""), layer.node_dim % x.dim()
    if weight is None and message.needs_weight:
        return None
    if weight is not None:
        is_one_per_edge = is_plain(weight) and weight.shape == edge_index.shape[1:] and dim == x.dim() - 2
        if not is_one_per_edge or weight.device != x.device or reduction in ("max", "min"):
            return None
        x = x.to(torch.promote_types(x.dtype, weight.dtype))
    graph = graph_for(
        layer, edge_index, size, x.size(dim), own.size(layer.node_dim) if is_plain(own) else None
    )
    if graph is None or not kernels.has_kernels(x):
        return None
    rows = x if x.dim() == 2 and dim == 0 else x.movedim(dim, 0).flatten(1)
    if reduction in ("max", "min"):
        out = kernels.extremum(rows, *graph.rows_for(rows), largest=reduction == "max", add_own=False)
    else:
        out = graph.sum(rows, Operator(graph, x.dtype).coefficients(reduction)._replace(weight=weight))
    return out if rows is x else out.view(-1, *x.movedim(dim, 0).shape[1:]).movedim(0, dim).contiguous()


# The commonest layers skip steps in the usual case: one matrix of features, and a sum or mean without weights.


def _usual(layer: Any, x: Any, edge_index: Any, size: Any, width: int | None = None) -> Operator | None:
    if (
        reduction_of(layer) not in ("sum", "mean")
        or layer.node_dim != -2
        or not fuses(layer, edge_index, x, width)
    ):
        return None
    if x.dim() != 2 or torch.is_autocast_enabled(x.device.type):
        return None
    graph = graph_for(layer, edge_index, size, x.size(0), x.size(0))
    return None if graph is None else Operator(graph, x.dtype)


def _gcn(layer: Any, x: Any, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
    """The normalised graph need not be built and sorted again for each layer."""
    normalises = layer.normalize and not layer.cached and layer._cached_edge_index is None
    A = _usual(layer, x, edge_index, None, layer.out_channels) if normalises and edge_weight is None else None
    if A is None or reduction_of(layer) != "sum":
        return GCNConv.forward(layer, x, edge_index, edge_weight)
    by = norm(A.with_one_loop() if layer.add_self_loops else A).coefficients("sum")
    return A.graph.sum(layer.lin(x), by, layer.bias)


def _sage(layer: Any, x: Any, edge_index: Any, size: Any = None) -> Tensor:
    """With W before the mean, no matrix of means is kept for the backward pass."""
    lin = layer.lin_l
    is_bare = type(lin) is Linear and not is_hooked(lin)
    gains = is_bare and is_plain(x) and x.requires_grad and layer.out_channels <= x.size(-1)
    if not gains or layer.project or layer.normalize or (A := _usual(layer, x, edge_index, size)) is None:
        return SAGEConv.forward(layer, x, edge_index, size)
    out = A.graph.sum(kernels.linear(x, lin.weight), A.coefficients(reduction_of(layer)), lin.bias)
    return out.add_(layer.lin_r(x)) if layer.root_weight else out


def _gin(layer: Any, x: Any, edge_index: Any, size: Any = None) -> Tensor:
    """The kernel adds the node's own term too."""
    if (A := _usual(layer, x, edge_index, size)) is None:
        return GINConv.forward(layer, x, edge_index, size)
    by = A.coefficients(reduction_of(layer))._replace(own=(1 + layer.eps).expand(x.size(0)))
    return layer.nn(A.graph.sum(x, by))
