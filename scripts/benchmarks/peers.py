"""Each layer's equation in PyG and in DGL, with our layer's weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from benchmarks.measure import milliseconds, peak_gib

Layer = Callable[[Tensor], Tensor]
Weights = dict[str, Tensor]
_REDUCE = {"mean": "mean", "max": "max", "min": "min"}


def _around(name: str, gather: Layer, w: Weights) -> Layer:
    """The layer, given its aggregation over neighbours."""
    weight, bias = w["lin.weight"], w["bias"]
    if name == "self-weight":
        return lambda x: linear(gather(x), weight, bias) + linear(x, w["lin_self.weight"])
    if name == "residual":
        return lambda x: torch.cat([linear(gather(x), weight, bias).relu(), x], dim=1)
    if name == "kipf":
        return lambda x: linear(gather(x), weight, bias)
    return lambda x: linear(gather(x) + ((1 + w["eps"]) * x if name == "diagonal" else x), weight, bias)


def pyg(name: str, form: str, edge_index: Tensor, nodes: int, w: Weights) -> tuple[Layer, list[Tensor]]:
    """`form` "plain" prepares nothing; the others get the graph normalised, looped and converted beforehand."""
    from torch_geometric import nn, utils
    from torch_geometric.nn.conv.gcn_conv import gcn_norm

    plain, width, values = form == "plain", w["lin.weight"].size(1), None
    if name == "kipf":
        conv = nn.GCNConv(width, width, normalize=plain)
        edge_index, values = (edge_index, None) if plain else gcn_norm(edge_index, None, nodes)
    elif name == "attention":
        conv = nn.GATConv(width, w["att_src"].size(2), w["att_src"].size(1), add_self_loops=plain, bias=False)
        edge_index = edge_index if plain else utils.add_self_loops(edge_index, num_nodes=nodes)[0]
    else:
        conv = nn.SimpleConv(_REDUCE.get(name, "sum"))
    conv.to(edge_index.device).load_state_dict(w, strict=False)
    graph: tuple[Any, ...] = (edge_index,) if values is None else (edge_index, values)
    if form == "torch CSR":
        graph = (utils.to_torch_csr_tensor(edge_index.flip(0), values, nodes),)
    elif form == "torch_sparse":
        from torch_sparse import SparseTensor

        matrix = SparseTensor(row=edge_index[1], col=edge_index[0], value=values, sparse_sizes=(nodes, nodes))
        graph = (matrix.fill_cache_(),)

    def apply(x: Tensor) -> Tensor:
        return conv(x, *graph)

    layer = apply if name in ("kipf", "attention") else _around(name, apply, w)
    return torch.compile(layer, dynamic=False) if form == "torch.compile" else layer, list(conv.parameters())


def _dgl(name: str, edge_index: Tensor, nodes: int, w: Weights) -> tuple[Layer, list[Tensor]]:
    import dgl

    graph = dgl.graph(tuple(edge_index), num_nodes=nodes).int()
    graph = graph.add_self_loop() if name in ("kipf", "attention") else graph
    graph.create_formats_()
    if name == "attention":
        _, heads, channels = w["att_src"].shape
        conv = dgl.nn.GATConv(w["lin.weight"].size(1), channels, heads, bias=False).to(edge_index.device)
        conv.load_state_dict({"fc.weight": w["lin.weight"], "attn_l": w["att_src"], "attn_r": w["att_dst"]})
        return lambda x: conv(graph, x).flatten(1), list(conv.parameters())
    if name == "kipf":
        root = graph.in_degrees().float().rsqrt()[:, None]
        return _around(name, lambda x: dgl.ops.copy_u_sum(graph, x * root) * root, w), []
    reduce = getattr(dgl.ops, f"copy_u_{_REDUCE.get(name, 'sum')}")
    lonely = (graph.in_degrees() == 0).nonzero()[:, 0]  # DGL gives them an infinite extremum
    fix = name in ("max", "min") and len(lonely)
    return _around(
        name, lambda x: reduce(graph, x).index_fill(0, lonely, 0) if fix else reduce(graph, x), w
    ), []


def try_layer(
    layer: Layer, parameters: list[Tensor], case: dict[str, Any], memory: bool
) -> tuple[float, float]:
    """Check the output and the input's gradient, then time forward + backward. Returns ms and GiB."""
    x, leaves = (
        case["x"].requires_grad_(),
        [*parameters, *(w.requires_grad_() for w in case["weights"].values())],
    )

    def step() -> tuple[Tensor, Tensor]:
        out = layer(x)
        return out.detach(), torch.autograd.grad(out, [x, *leaves], case["upstream"], allow_unused=True)[0]

    for found, expected in zip(step(), case["expected"], strict=True):
        if not (error := float((found - expected).norm() / expected.norm())) < 5e-3:
            raise AssertionError(f"the results differ by {error:.1e}")
    del found
    return milliseconds(step), peak_gib(step, x.device) if memory else float("nan")


def dgl_cases(paths: dict[str, str], memory: bool) -> dict[str, tuple[float, float]]:
    found = {}
    for name, path in paths.items():
        case = torch.load(path, weights_only=True)
        found[name] = try_layer(
            *_dgl(name, case["edge_index"], len(case["x"]), case["weights"]), case, memory
        )
    return found
