"""The scripts and every config, and the public data behind them."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pooch
import pytest
import yaml
from PIL import Image
from results import read

import pyg_course as pc
from pyg_course import plots
from pyg_course.data.planetoid import load_planetoid
from pyg_course.plots import drawings, projections
from pyg_course.plots.projections import project

ROOT = Path(__file__).parents[1]


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Runs a script from another folder, and returns its metrics."""
    monkeypatch.chdir(tmp_path)

    def run(name, *flags, edit=None):
        path = ROOT / "scripts" / f"{name}.py"
        if edit:
            text = path.read_text().replace("Path(__file__).resolve().parents[1]", f"Path({str(ROOT)!r})")
            (path := tmp_path / "edited.py").write_text(re.sub(*edit, text, count=1))
        monkeypatch.setattr(sys, "argv", [name, *map(str, flags), "--out", "run", "--overwrite"])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(path), run_name="__main__")
        assert stop.value.code == 0
        return json.loads(Path("run/metrics.json").read_text())

    return run


def test_karate_finds_the_clubs_and_draws_them(script):
    assert script("karate_transductive", "--seeds", 2)["test"]["accuracy"] > 0.9
    assert Image.open("run/training.gif").n_frames > 10
    assert all(
        Image.open(f"run/{name}.png").width > 400 for name in ("adjacency", "groups", "learning_curves")
    )
    found = script("karate_transductive", "--config", "configs/karate_four_groups.yaml", "--no-plots")
    assert found["train"]["accuracy"] > 0.6 and not found["test"]


def test_cora_reaches_the_usual_accuracy_and_its_config_repeats_it(script, data_folder):
    first = script("train_cora", "--no-plots", "--device", "cpu")
    assert first["test"]["accuracy"] > 0.8
    shutil.copy("run/config.yaml", "saved.yaml")
    assert script("train_cora", "--config", "saved.yaml")["test"] == first["test"]


@pytest.mark.parametrize("config", sorted(path.name for path in (ROOT / "configs").glob("c*_*.yaml")))
def test_every_citation_config_runs(script, data_folder, config, capsys):
    found = script("train_cora", "--config", config, "--epochs", 3, "--no-plots")
    assert {"accuracy", "roc_auc", "nmi"} & set(found["test"])
    assert "Without effect" not in capsys.readouterr().out
    named = yaml.safe_load(Path("run/config.yaml").read_text())["dataset"]
    again, written = pc.predict_from("run", load_planetoid(named)), read("run/predictions.csv")
    assert np.allclose(again.iloc[:, -1], written.iloc[:, -1], atol=1e-4)


@pytest.mark.parametrize(
    "flags", [["--task", "links", "--top", 0], ["--task", "cluster", "--clusters", 9999]]
)
def test_a_bad_count_is_refused_before_training(script, data_folder, capsys, flags):
    with pytest.raises(AssertionError):
        script("train_cora", *flags)
    assert flags[2] in capsys.readouterr().err and not Path("run").exists()


def test_cora_draws_its_graph_and_names_an_idle_flag(script, data_folder, capsys, monkeypatch):
    for module in (drawings, projections):  # UMAP has its own test, and takes a minute here
        monkeypatch.setattr(module, "project", lambda points, **_: (points[:, :2], "two columns"))
    script("train_cora", "--epochs", 1, "--heads", 2, "--pair-loss")
    assert Image.open("run/graph.png").width > 800 and Image.open("run/embedding.png").width > 1600
    assert "--heads" in capsys.readouterr().out


@pytest.mark.parametrize(
    "edit",
    [
        (r"(pc.NodeModel\(.*)\)", r"\1, conv=__import__('torch_geometric').nn.SAGEConv)"),
        (r"pc.NodeModel\(.*", "__import__('torch_geometric').nn.GCN(-1, 16, 2, len(target.classes))"),
    ],
)
@pytest.mark.parametrize(
    "command", [["karate_transductive"], ["train_cora", "--loader", "neighbor", "--no-plots"]]
)
def test_one_edited_line_trains_the_readers_own_layer_or_model(script, data_folder, command, edit):
    assert script(*command, "--epochs", 40, edit=edit)["test"]["accuracy"] > 0.6
    with pytest.raises(pc.InputError, match="a network of your own"):
        pc.predict_from("run")


@pytest.mark.parametrize(
    "name", ["karate_transductive", "train_cora", "train_molecules", "compare_aggregations"]
)
def test_scripts_use_only_documented_names_and_not_the_application(name):
    text = (ROOT / "scripts" / f"{name}.py").read_text()
    manual = set(
        re.findall(r"\w+", " ".join(re.findall("`[^`]+`", (ROOT / "docs/reference.md").read_text())))
    )
    imported = re.findall(
        r"\w+", " ".join(map(" ".join, re.findall(r"from (pyg_course\S*) import ([\w, ]+)", text)))
    )
    used = re.findall(r"\b(?:pc|runs|plots|folder)\.(\w+)", text)
    assert {*imported, *used} <= manual and not re.search(r"analysis|pc\.run_|predict_from", text)


@pytest.mark.parametrize("flags", [["--config", "esol.yaml"], ["--config", "bbbp.yaml"], ["--tu", "MUTAG"]])
def test_molecule_configs_run(script, data_folder, flags):
    pytest.importorskip("rdkit")
    assert {"rmse", "roc_auc"} & set(script("train_molecules", *flags, "--epochs", 1, "--no-plots")["test"])


def test_the_comparison_covers_every_layer(script, data_folder):
    assert (
        len(script("compare_aggregations", "--epochs", 2)["layers"]) == 14
        and Path("run/comparison.png").exists()
    )


def test_the_benchmark_checks_results_and_prints_ratios(data_folder):
    flags = [
        "--graphs",
        "cora",
        "--widths",
        "7",
        "--peers",
        "plain",
        "torch CSR",
        "--convs",
        "kipf",
        "max",
        "attention",
    ]
    done = subprocess.run(
        [sys.executable, ROOT / "scripts" / "benchmark.py", *flags], capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.count("| cora |") == 3, done.stderr


def test_tampered_files_are_never_unpickled(data_folder, tmp_path):
    raw = shutil.copytree(
        data_folder / "planetoid/Cora/raw", tmp_path / "Cora/raw", copy_function=shutil.copyfile
    )
    (raw / "ind.cora.y").write_bytes((raw / "ind.cora.ty").read_bytes())
    with pytest.raises(pc.InputError, match="ind.cora.y fails its SHA-256"):
        load_planetoid("cora", tmp_path)


def test_files_are_downloaded_once_and_no_network_names_them(data_folder, tmp_path, monkeypatch):
    def serve(copy):
        monkeypatch.setattr(
            pooch.HTTPDownloader, "__call__", lambda _, url, path, *rest: copy(Path(url).name, path)
        )

    def offline(*_):
        raise ConnectionError("no route")

    for broken in (offline, lambda name, path: Path(path).write_text("other bytes")):
        serve(broken)
        with pytest.raises(pc.InputError, match=f"(?s)ind.cora.graph.*{re.escape(str(tmp_path))}"):
            load_planetoid("Cora", tmp_path)
    serve(lambda name, path: shutil.copyfile(data_folder / "planetoid/Cora/raw" / name, path))
    load_planetoid("Cora", tmp_path)
    serve(offline)
    assert load_planetoid("Cora", tmp_path).x.shape == (2708, 1433)


def test_umap_keeps_groups_apart_and_labels_stay_text(tmp_path):
    groups = np.arange(120) % 2
    points = np.random.default_rng(0).normal(size=(120, 6)) + 9 * groups[:, None]
    flat, method = project(points)
    gap = np.linalg.norm(flat[groups == 0].mean(0) - flat[groups == 1].mean(0))
    assert method == "UMAP" and gap > 4 * flat[groups == 0].std(0).max()
    plots.embeddings(
        tmp_path / "e.png", {"$\\bad{$": points[:3]}, np.array(["$\\worse$", "_a", "中"], dtype=object)
    )
    assert Image.open(tmp_path / "e.png").width > 400


@pytest.mark.parametrize(
    "page", ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
)
def test_the_docs_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text(encoding="utf-8")
    assert all(
        (ROOT / page).parent.joinpath(link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text)
    )
    names = {"__name__": "__main__"}
    for snippet in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(snippet, page, "exec"), names)


KERNELS = """
import sys, torch, pyg_course as pc
x, edges = torch.ones(2, int(sys.argv[1])), torch.tensor([[0], [1]])
assert pc.KipfHop()(x, edges)[1].allclose(torch.tensor(0.5 + 0.5**0.5))
"""


def test_two_jobs_share_a_cold_kernel_cache(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for widths in (("3", "9"), ("9", "3")):
        jobs = [subprocess.Popen([sys.executable, "-c", KERNELS, width], env=environment) for width in widths]
        assert [job.wait() for job in jobs] == [0, 0]
        assert (
            len(list(tmp_path.rglob("*weighted_sum*.nbc")))
            == len(list(tmp_path.rglob("*weighted_sum*.nbi")))
            == 2
        )


def test_kernels_leave_nothing_in_the_installed_package(monkeypatch):
    from pyg_course.kernels.cpu import compiling

    monkeypatch.setattr(compiling, "_compiled", {})
    monkeypatch.setattr("pyg_course.kernels.cpu.launcher._kernels", {})
    monkeypatch.setattr(sys, "argv", ["", "3"])
    exec(KERNELS, {})
    folders = [Path(kernel.stats.cache_path) for kernel in compiling._compiled.values()]
    assert folders and not any(folder.is_relative_to(ROOT) for folder in folders)


def test_kernels_work_with_nowhere_to_cache_them(monkeypatch):
    from numba.core import caching

    from pyg_course.kernels.cpu import compiling

    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    monkeypatch.setattr(compiling, "_compiled", {})
    monkeypatch.setattr("pyg_course.kernels.cpu.launcher._kernels", {})
    monkeypatch.setattr(sys, "argv", ["", "3"])
    exec(KERNELS, {})
    assert (
        all(kernel.stats.cache_path is None for kernel in compiling._compiled.values())
        and compiling._compiled
    )
