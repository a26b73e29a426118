"""One layer, forward and backward, beside every peer."""

import importlib.util
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import torch
from torch import Tensor
from torch_geometric.utils import remove_self_loops, to_undirected

from benchmarks import peers
from benchmarks.measure import apart, heading, row
from benchmarks.synthetic import skewed_graph
from pyg_course import Adjacency, Settings
from pyg_course.data.planetoid import data_root, load_planetoid
from pyg_course.models.blocks import make_conv
from pyg_course.training.devices import choose_device

GRAPHS = ["cora", "tolokers", "star", "molecules", "reference", "large"]
CONVS = ["sum", "diagonal", "mean", "kipf", "max", "min", "attention", "self-weight", "residual"]
PEERS = ["plain", "edge_index", "torch CSR", "torch.compile", "torch_sparse"]


def load_graph(name: str, root: str | None) -> Tensor:
    """Symmetric, with no loops or repeats, on which the peers' formats would differ."""
    from pyg_course.data.graphs import read_graph
    from pyg_course.data.molecules import read_molecules

    if name == "cora":
        edges = load_planetoid("Cora", root).edge_index
    elif name == "tolokers":
        edges = read_graph(data_root(root) / "tolokers" / "edges.csv.gz").data.edge_index
    elif name == "molecules":
        from torch_geometric.data import Batch

        edges = Batch.from_data_list(
            read_molecules(data_root(root) / "molecules" / "BBBP.csv").graphs[:128]
        ).edge_index
    elif name == "star":
        edges = torch.stack([torch.zeros(50_000, dtype=torch.long), torch.arange(1, 50_001)])
    else:
        edges = (
            skewed_graph(169_343, 2_340_000) if name == "reference" else skewed_graph(1_000_000, 20_000_000)
        )
    edges = to_undirected(remove_self_loops(edges)[0])
    return edges if name != "reference" and name != "large" else edges[:, torch.randperm(edges.size(1))]


def _our_case(
    name: Any, width: int, edge_index: Tensor, memory: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    torch.manual_seed(0)
    nodes, device = int(edge_index.max()) + 1, edge_index.device
    conv = make_conv(Settings(conv=name), width, width, heads=8 if width % 8 == 0 else 1, edge_dim=0).to(
        device
    )
    x, graph = (
        torch.randn(nodes, width, device=device, requires_grad=True),
        Adjacency.from_edges(edge_index, nodes),
    )
    out = conv(x, graph)
    upstream = torch.randn_like(out)
    expected = out.detach(), torch.autograd.grad(out, x, upstream)[0]
    case = {
        "x": x,
        "edge_index": edge_index,
        "weights": conv.state_dict(),
        "upstream": upstream,
        "expected": expected,
    }
    forms = {"ours": graph, "ours plain": edge_index}
    layers = {form: partial(conv, edge_index=given) for form, given in forms.items()}
    return case, {
        form: peers.try_layer(layer, list(conv.parameters()), case, memory) for form, layer in layers.items()
    }


def _peer(name: str, form: str, case: dict[str, Any], memory: bool) -> tuple[float, float] | str:
    """Its figures, or why there are none."""
    x, edge_index = case["x"], case["edge_index"]
    if form == "torch_sparse" and importlib.util.find_spec("torch_sparse") is None:
        return "absent"
    materialises = name == "attention" or form not in ("torch CSR", "torch_sparse")
    if x.is_cpu and materialises and 3 * edge_index.size(1) * x[0].nbytes > psutil.virtual_memory().available:
        return "no memory"  # the system would kill the process rather than refuse
    torch.compiler.reset()
    try:
        return peers.try_layer(*peers.pyg(name, form, edge_index, len(x), case["weights"]), case, memory)
    except torch.OutOfMemoryError:
        return "no memory"
    except (NotImplementedError, RuntimeError):
        return "unsupported"


def compare(options: Namespace) -> None:
    warnings.simplefilter("ignore")
    device = choose_device(options.device)
    forms = [*options.peers, *(["DGL"] if options.dgl_python else [])]
    print(
        f"Milliseconds{' (GiB)' * options.memory} on {device}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}\n"
    )
    heading("graph", "width", "layer", "ours", "ours plain", *forms, "× fastest peer", "× plain")
    for graph in options.graphs:
        edge_index = load_graph(graph, options.data_root).to(device)
        for width in options.widths:
            with TemporaryDirectory() as folder:
                found, paths = {}, {name: Path(folder, name) for name in options.convs}
                for name in options.convs:
                    case, found[name] = _our_case(name, width, edge_index, options.memory)
                    found[name] |= {form: _peer(name, form, case, options.memory) for form in options.peers}
                    if options.dgl_python:
                        torch.save(case, paths[name])
                    del case
                others = (
                    apart(options.dgl_python, "peers.dgl_cases", paths, options.memory)
                    if options.dgl_python
                    else {}
                )
            for name, figures in found.items():
                figures |= {"DGL": others[name]} if others else {}
                _report([graph, width, name], figures, forms, options.memory)


def _report(label: list[Any], figures: dict[str, Any], forms: list[str], memory: bool) -> None:
    times = {form: found[0] for form, found in figures.items() if not isinstance(found, str)}
    cells = [
        found if isinstance(found, str) else f"{found[0]:,.1f} ({found[1]:.2f})" if memory else found[0]
        for found in figures.values()
    ]
    fastest = min((times[form] for form in forms if form in times), default=None)
    ratios = [
        fastest / times["ours"] if fastest else "",
        times["plain"] / times["ours plain"] if "plain" in times else "",
    ]
    row(*label, *cells, *ratios)
