"""Whole runs: training on Cora, sampled training, very large graphs, and reading."""

import shutil
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import yaml
from torch_geometric.data import Data

from benchmarks import stock
from benchmarks.measure import apart, heading, resident_gib, row
from benchmarks.synthetic import skewed_graph
from pyg_course import NodeModel, fit, link_neighbor_loader, neighbor_loader, predict
from pyg_course.data.planetoid import load_planetoid, raw_folder
from pyg_course.training.devices import choose_device

ROOT = Path(__file__).resolve().parents[2]
SAGE: dict[str, Any] = {"conv": "self-weight", "aggr": "mean", "layers": 3, "hidden": 128, "head": "none", "dropout": 0,
                        "lr": 0.001, "epochs": 1, "device": "cpu"}  # fmt: skip


def _timed(function: Any, *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def cora_epoch(root: str | None, device: str) -> float:
    settings, stamps = yaml.safe_load((ROOT / "configs" / "cora_small.yaml").read_text()), []
    model = NodeModel(1433, 7, device=device, **settings)
    fit(model, load_planetoid("Cora", root), after_epoch=lambda: stamps.append(time.perf_counter()))
    return 1000 * (stamps[-1] - stamps[9]) / 190


def cora(options: Namespace) -> None:
    """Medians of five alternating runs, after one of each that fills the caches."""
    device, found, root = str(choose_device(options.device)), [], raw_folder("Cora", options.data_root)
    load_planetoid("Cora", options.data_root)
    with TemporaryDirectory() as folder:
        shutil.copytree(root, Path(folder, "Cora", "raw"), copy_function=shutil.copyfile)
        script = [
            sys.executable,
            ROOT / "scripts" / "train_cora.py",
            "--config",
            "cora_small.yaml",
            "--no-plots",
        ]
        script += ["--data-root", folder, "--device", device, "--out", Path(folder, "run"), "--overwrite"]
        for _ in range(6):
            our_wall, _ = _timed(subprocess.run, script, check=True, capture_output=True)
            their_wall, their_epoch = _timed(apart, sys.executable, "stock.cora", folder, device)
            found.append(
                (apart(sys.executable, "runs.cora_epoch", folder, device), their_epoch, our_wall, their_wall)
            )
    ours, theirs, our_wall, their_wall = map(statistics.median, zip(*found[1:], strict=True))
    heading("cora_small.yaml", "ours", "stock PyG", "×")
    row("an epoch, train and validate (ms)", ours, theirs, theirs / ours)
    row("the whole script, with imports (s)", our_wall, their_wall, their_wall / our_wall)


def _labelled(nodes: int, edges: int, features: int, share: float) -> Data:
    torch.manual_seed(0)
    labels, mask = torch.randint(40, (nodes,)), torch.rand(nodes) < share
    return Data(
        edge_index=skewed_graph(nodes, edges), x=torch.randn(nodes, features), y=labels, train_mask=mask
    )


def _loader(data: Data) -> Any:
    return neighbor_loader(data, stock.FAN_OUT, stock.BATCH, data.train_mask, shuffle=True)


def sampling(options: Namespace) -> None:
    data = _labelled(169_343, 2_340_000, 128, share=0.5)
    with TemporaryDirectory() as folder:
        torch.save(data.to_dict(), Path(folder, "data"))
        theirs = apart(options.pyg_lib_python, "stock.sampling", Path(folder, "data"))
    fit(
        NodeModel(128, 40, **SAGE), data, neighbor_loader(data, stock.FAN_OUT, input_nodes=torch.arange(1024))
    )  # compiles
    epoch, _ = _timed(fit, NodeModel(128, 40, **SAGE), data, loader := _loader(data))
    sampler = stock.sampler_milliseconds(loader, data.num_nodes)
    heading("reference graph, fan-out 15, 10, 5", "ours", "PyG with pyg-lib", "×")
    row("sampling 1,024 seeds (ms)", sampler, theirs["sampler"], theirs["sampler"] / sampler)
    row("an epoch over half the nodes (s)", epoch, theirs["epoch"], theirs["epoch"] / epoch)


def links(options: Namespace) -> None:
    data = _labelled(169_343, 2_340_000, 128, share=0.5)
    with TemporaryDirectory() as folder:
        torch.save(data.to_dict(), Path(folder, "data"))
        peer = apart(options.pyg_lib_python, "stock.link_batches", Path(folder, "data"))
    heading("edges, fan-out", "sampling (ms)", "pyg-lib", "×", "the whole batch (ms)", "pyg-lib", "×")
    for (fan_out, size), theirs in zip(stock.LINK_CASES, peer, strict=True):
        ours = stock.link_milliseconds(link_neighbor_loader, data, fan_out, size)
        row(
            f"{size}, {fan_out}", *(cell for a, b in zip(ours, theirs, strict=True) for cell in (a, b, b / a))
        )


def train_and_predict(nodes: int, edges: int) -> list[float]:
    """Seconds for the loader, an epoch over 8% of the nodes and inference; the peak GiB, and that of the imports."""
    model, small = NodeModel(100, 40, **SAGE), _labelled(20_000, 200_000, 100, share=0.08)
    fit(model, small, _loader(small))
    predict(model, small)
    idle, data = resident_gib("VmRSS"), _labelled(nodes, edges, 100, share=0.08)
    preparing, loader = _timed(_loader, data)
    training, _ = _timed(fit, model, data, loader)
    del loader
    return [preparing, training, _timed(predict, model, data)[0], resident_gib(), idle]


def _sizes(*sizes: tuple[int, int]) -> None:
    heading(
        "nodes",
        "edges",
        "loader (s)",
        "epoch (s)",
        "inference (s)",
        "ns an edge",
        "peak GiB",
        "less the imports",
    )
    for nodes, edges in sizes:
        *seconds, peak, idle = apart(sys.executable, "runs.train_and_predict", nodes, edges)
        row(f"{nodes:,}", f"{edges:,}", *seconds, 1e9 * sum(seconds) / edges, peak, peak - idle)


def scaling(_: Namespace) -> None:
    _sizes((240_000, 12_000_000), (2_400_000, 120_000_000))


def reading(_: Namespace) -> None:
    import pandas as pd

    from pyg_course.data.graphs import read_graph

    def with_pandas(path: Path) -> Data:
        table = pd.read_csv(path, dtype=object, na_filter=False)  # its quickest way to keep ids as text
        codes, _ = pd.factorize(pd.concat([table["source"], table["target"]]))
        return Data(edge_index=torch.from_numpy(codes).view(2, -1))

    with TemporaryDirectory() as folder:
        path, ends = Path(folder, "edges.csv"), skewed_graph(1_000_000, 20_000_000)[:, :10_000_000].tolist()
        path.write_text(
            "source,target\n" + "".join(f"user_{a:x},user_{b:x}\n" for a, b in zip(*ends, strict=True))
        )
        del ends
        times = [(_timed(read_graph, path)[0], _timed(with_pandas, path)[0]) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    heading("10 M edges with text ids", "ours, merged and symmetrised", "pandas read_csv and factorize", "×")
    row("seconds", ours, theirs, theirs / ours)
