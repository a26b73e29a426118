"""PyG's own models, forward and backward, with and without `accelerate`."""

import copy
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, to_torch_csr_tensor

import pyg_course as pc
from benchmarks import peers
from benchmarks.layers import load_graph
from benchmarks.measure import heading, row
from pyg_course.training.devices import choose_device

MODELS: dict[str, Callable[[int], Any]] = {
    "GCN": lambda width: nn.GCN(width, width, 2),
    "GraphSAGE": lambda width: nn.GraphSAGE(width, width, 2),
    "GIN": lambda width: nn.GIN(width, width, 2),
    "GAT": lambda width: nn.GAT(width, width, 2, heads=8),
    "GATv2": lambda width: nn.GAT(width, width, 2, heads=8, v2=True),
    "TransformerConv": lambda width: nn.TransformerConv(width, width // 8, heads=8),
    "APPNP": lambda _: nn.APPNP(10, 0.1),
}
_PREPARED = ["torch CSR", "torch.compile"]


def _prepared(stock: Any, form: str, edges: Tensor, nodes: int) -> Callable[[Tensor], Tensor]:
    """The stock model at its best: on a graph that is looped, normalised and converted beforehand."""
    weights = None
    for layer in stock.modules():
        if isinstance(layer, nn.GCNConv | nn.APPNP):
            edges, weights = gcn_norm(edges, weights, nodes) if weights is None else (edges, weights)
            layer.normalize = False
        elif getattr(layer, "add_self_loops", False):
            edges = edges if (edges[0] == edges[1]).any() else add_self_loops(edges, num_nodes=nodes)[0]
            layer.add_self_loops = False
    if form == "torch CSR":
        matrix = to_torch_csr_tensor(edges.flip(0), weights, nodes)
        return lambda x: stock(x, matrix)
    torch.compiler.reset()
    compiled, graph = torch.compile(stock, dynamic=False), (edges,) if weights is None else (edges, weights)
    return lambda x: compiled(x, *graph)


def _figures(stock: Any, edges: Tensor, width: int, options: Namespace) -> dict[str, tuple[float, float]]:
    x = torch.randn(int(edges.max()) + 1, width, device=edges.device, requires_grad=True)
    out = stock(x, edges)
    upstream = torch.randn_like(out)
    expected = out.detach(), torch.autograd.grad(out, x, upstream)[0]
    case = {"x": x, "weights": {}, "upstream": upstream, "expected": expected}
    found = {}
    for form in ["ours", "stock", *(form for form in _PREPARED if form in options.peers)]:
        model = pc.accelerate(copy.deepcopy(stock)) if form == "ours" else copy.deepcopy(stock)
        # A new tensor each time, as from a loader, so that every pass pays for sorting it.
        plain = partial(lambda model, x: model(x, edges.clone()), model)
        layer = _prepared(model, form, edges, len(x)) if form in _PREPARED else plain
        found[form] = peers.try_layer(layer, list(model.parameters()), case, options.memory)
    return found


def compare(options: Namespace) -> None:
    warnings.simplefilter("ignore")
    device, forms = choose_device(options.device), [form for form in _PREPARED if form in options.peers]
    print(f"Milliseconds on {device}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    memory = ["GiB", "stock GiB"] * options.memory
    heading("graph", "width", "model", "ours", "stock", *forms, "× stock", "× best prepared", *memory)
    for graph in options.graphs:
        edges = load_graph(graph, options.data_root).to(device)
        for width in options.widths:
            for name in options.models:
                torch.manual_seed(0)
                found = _figures(MODELS[name](width).to(device), edges, width, options)
                ours, stock, *others = (time for time, _ in found.values())
                peaks = [found["ours"][1], found["stock"][1]] * options.memory
                row(
                    graph,
                    width,
                    name,
                    ours,
                    stock,
                    *others,
                    stock / ours,
                    min(others) / ours if others else "",
                    *peaks,
                )
