"""Layers that only weigh their neighbours' rows, and take the sum, mean, max or min."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import GCNConv

from pyg_course import kernels
from pyg_course.conv.algebra import Operator, norm
from pyg_course.conv.base import reduction_of
from pyg_course.conv.stock.graphs import fuses, graph_for, has_stock_method, is_plain
from pyg_course.conv.stock.messages import Message, recognise


def obstacle(layer: Any) -> str | None:
    if "message" in vars(layer) or recognise(type(layer).message) is None:
        return "its message is more than a weighted row"
    return None if reduction_of(layer) else f"aggr={layer.aggr}"


def methods(layer: Any) -> dict[str, Callable[..., Any]]:
    found: dict[str, Any] = {"propagate": partial(_propagate, recognise(type(layer).message))}
    if type(layer) is GCNConv and has_stock_method(layer, "forward", GCNConv):
        found["forward"] = _gcn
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


def _gcn(layer: Any, x: Any, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
    """Without weights, `GCNConv`'s normalised graph need not be built and sorted again for each layer."""
    is_usual = (
        edge_weight is None and layer.normalize and not layer.cached and layer._cached_edge_index is None
    )
    is_usual = is_usual and reduction_of(layer) == "sum" and layer.node_dim == -2
    if is_usual and fuses(layer, edge_index, x, layer.out_channels) and x.dim() == 2:
        graph = graph_for(layer, edge_index, None, x.size(0), x.size(0))
        if graph is not None:
            A = Operator(graph, x.dtype)
            by = norm(A.with_one_loop() if layer.add_self_loops else A).coefficients("sum")
            h = layer.lin(x)  # under autocast, in a lower precision than PyG's result
            return graph.sum(
                h.to(torch.promote_types(x.dtype, (h if layer.bias is None else layer.bias).dtype)),
                by,
                layer.bias,
            )
    return GCNConv.forward(layer, x, edge_index, edge_weight)
