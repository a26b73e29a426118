"""`GATConv`, `GATv2Conv` and `TransformerConv`, with no tensor of edges × width."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GATConv, GATv2Conv, MessagePassing, TransformerConv

from pyg_course import kernels
from pyg_course.conv.base import reduction_of
from pyg_course.conv.stock.graphs import fuses, graph_for, has_stock_method, is_plain
from pyg_course.graph import Adjacency
from pyg_course.kernels.launch import precise

LAYERS = (GATConv, GATv2Conv, TransformerConv)


def _stock_class(layer: Any) -> Any:
    return next(cls for cls in LAYERS if isinstance(layer, cls))


def obstacle(layer: Any) -> str | None:
    owners = dict.fromkeys(["forward", "message", "edge_update"], _stock_class(layer))
    for step, owner in (owners | {"edge_updater": MessagePassing}).items():
        if not has_stock_method(layer, step, owner):
            return f"its own {step}"
    return _unmatched_option(layer)


def _unmatched_option(layer: Any) -> str | None:
    if layer.lin_edge is not None:
        return "edge_dim"
    if layer.flow != "source_to_target":
        return f"flow={layer.flow}"
    return None if reduction_of(layer) == "sum" else f"aggr={layer.aggr}"


def methods(layer: Any) -> dict[str, Callable[..., Any]]:
    forwards: dict[type, Any] = {GATConv: _gat, GATv2Conv: _gat_v2, TransformerConv: _transformer}
    return {"forward": forwards[_stock_class(layer)]}


def _gat(
    layer: Any, x: Any, edge_index: Any, edge_attr: Any = None, size: Any = None, return_attention_weights: Any = None
) -> Any:  # fmt: skip
    senders, receivers = _sides(x)
    if (graph := _graph(layer, x, edge_index, return_attention_weights, size=size)) is None:
        return GATConv.forward(layer, x, edge_index, edge_attr, size, return_attention_weights)
    h = (layer.lin_src if layer.lin is None else layer.lin)(senders)
    if receivers is senders and layer.lin is not None:
        key, query = kernels.head_scores(h, layer.att_src, layer.att_dst)
    else:
        own = (layer.lin_dst if layer.lin is None else layer.lin)(receivers)
        (key,), (query,) = kernels.head_scores(h, layer.att_src), kernels.head_scores(own, layer.att_dst)
    out = _attend(layer, graph, h, kernels.additive(key, query, layer.negative_slope), layer.add_self_loops)
    return _with_residual_and_bias(layer, out, receivers)


def _gat_v2(
    layer: Any, x: Any, edge_index: Any, edge_attr: Any = None, return_attention_weights: Any = None
) -> Any:
    senders, receivers = _sides(x)
    if (graph := _graph(layer, x, edge_index, edge_attr, return_attention_weights)) is None:
        return GATv2Conv.forward(layer, x, edge_index, edge_attr, return_attention_weights)
    h = layer.lin_l(senders)
    query = h if receivers is senders and layer.share_weights else layer.lin_r(receivers)
    scoring = kernels.Scoring(h, query, layer.att[0], layer.negative_slope)
    return _with_residual_and_bias(layer, _attend(layer, graph, h, scoring, layer.add_self_loops), receivers)


def _transformer(
    layer: Any, x: Any, edge_index: Any, edge_attr: Any = None, return_attention_weights: Any = None
) -> Any:
    senders, receivers = _sides(x)
    if (graph := _graph(layer, x, edge_index, edge_attr, return_attention_weights)) is None:
        return TransformerConv.forward(layer, x, edge_index, edge_attr, return_attention_weights)
    query, key, value = layer.lin_query(receivers), layer.lin_key(senders), layer.lin_value(senders)
    scale = key.new_full(
        (layer.heads, layer.out_channels), layer.out_channels**-0.5, dtype=precise(key.dtype)
    )
    out = _attend(layer, graph, value, kernels.Scoring(key, query, scale, None), loops=False)
    if not layer.root_weight:
        return out
    own = layer.lin_skip(receivers)
    if layer.lin_beta is None:
        return out.add_(own)
    gate = layer.lin_beta(torch.cat([out, own, out - own], dim=-1)).sigmoid()
    return gate * own + (1 - gate) * out


def _sides(x: Any) -> Any:
    return x if isinstance(x, tuple | list) else (x, x)


def _graph(layer: Any, x: Any, edge_index: Any, *unmatched: Any, size: Any = None) -> Adjacency | None:
    """None if PyG's `forward` must run, as it must when any of the `unmatched` arguments is given."""
    if _unmatched_option(layer) or any(argument is not None for argument in unmatched):
        return None
    senders, receivers = _sides(x)
    if not fuses(layer, edge_index, senders, layer.heads * layer.out_channels) or not is_plain(receivers):
        return None
    if senders.dim() != 2 or receivers.dim() != 2 or not receivers.numel():
        return None
    return graph_for(layer, edge_index, size, senders.size(0), receivers.size(0))


def _attend(layer: Any, graph: Adjacency, value: Tensor, scoring: kernels.Scoring, loops: bool) -> Tensor:
    keep = _dropout_factors(layer, graph, value, loops) if layer.training and layer.dropout else None
    out = kernels.attention(value, scoring, *graph.rows_for(value, *scoring[:3]), loops, keep)
    return out if layer.concat else out.view(-1, layer.heads, layer.out_channels).mean(1)


def _dropout_factors(layer: Any, graph: Adjacency, like: Tensor, loops: bool) -> Tensor:
    """Drawn as PyG draws them, so that a seed gives the same run with and without the kernels."""
    added = min(graph.num_senders, graph.num_receivers) * loops
    counted = functional.pad(
        (graph.edge_index[0] != graph.edge_index[1]) | (not loops), (0, added), value=True
    )
    places = counted.nonzero()[:, 0]
    drawn = functional.dropout(like.new_ones(places.size(0), layer.heads), layer.dropout)
    if not torch.compiler.is_compiling() and len(places) == len(counted):
        return drawn
    return drawn.new_zeros(counted.size(0), layer.heads).index_copy_(0, places, drawn)


def _with_residual_and_bias(layer: Any, out: Tensor, receivers: Tensor) -> Tensor:
    out = out.to(next(layer.parameters()).dtype)  # PyG's result has full precision under autocast too
    out = out if layer.res is None else out.add_(layer.res(receivers))
    return out if layer.bias is None else out.add_(layer.bias)
