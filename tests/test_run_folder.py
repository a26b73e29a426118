"""A run replaces only what a run wrote, never an input, and says when it is interrupted."""

import base64
import ctypes
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from results import planted

from pyg_course import plots
from pyg_course.analysis.cli import main
from pyg_course.analysis.predictors import Network

STORED = Path(__file__).with_name("stored")
CLUSTER = [
    "cluster",
    "--edges",
    "edges.csv",
    "--out",
    "run",
    "--epochs",
    "2",
    "--clusters",
    "2",
    "--no-plots",
]


@pytest.fixture(autouse=True)
def edges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(30)[0].to_csv("edges.csv", index=False)


def mine(name):
    (path := Path("run", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    return path


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def start_from(earlier):
    if earlier == "this release":
        assert main(CLUSTER) == 0
    elif earlier == "format 1":
        shutil.copytree(STORED / "cluster", "run")


@pytest.mark.parametrize("earlier", [None, "this release", "format 1"])
@pytest.mark.parametrize(
    "name", ["embeddings.csv", "config.yaml", "model/weights.safetensors", "report.html"]
)
def test_a_file_in_the_way_is_refused_before_training(monkeypatch, capsys, earlier, name):
    start_from(earlier)
    mine(name)
    before = contents()
    monkeypatch.setattr(Network, "fit", None)
    assert main([*CLUSTER, "--overwrite"]) == 2 and name in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize("earlier", [None, "this release", "format 1"])
def test_files_beside_the_results_are_kept_and_not_reported(earlier):
    start_from(earlier)
    names = (
        "model/net.py",
        "graph.png",
        "embedding.png",
        "comparison.csv",
        ".unfinished/a.txt",
        ".partial-1-a",
    )
    paths = list(map(mine, names))
    assert main([*CLUSTER, "--overwrite"]) == main([*CLUSTER, "--overwrite"]) == 0
    assert {path.read_text() for path in paths} == {"mine"} and "<img" not in Path(
        "run/report.html"
    ).read_text()


def test_an_earlier_runs_pictures_go_with_it():
    start_from("format 1")
    shown = base64.b64encode(mine("errors.png").read_bytes()).decode()
    Path("run/report.html").write_text(f'<!doctype html><title>x: report</title><img src="data:,{shown}">')
    assert main([*CLUSTER, "--overwrite", "--plots"]) == 0
    assert {path.name for path in Path("run").glob("*.png")} == {"embedding.png", "learning_curves.png"}
    assert main([*CLUSTER, "--overwrite"]) == 0 and not list(Path("run").glob("*.png"))


def test_an_edited_table_of_the_first_release_is_kept():
    assert main(CLUSTER) == 0
    Path("run/.written.json").unlink()
    for name in ("model.json", "weights.safetensors"):
        shutil.copy(STORED / "cluster" / "model" / name, "run/model")
    table = Path("run/predictions.csv")
    table.write_text((written := table.read_text()).replace(",1\n", ",0\n", 1))
    assert main([*CLUSTER, "--overwrite"]) == 2
    table.write_text(written)
    assert main([*CLUSTER, "--overwrite"]) == 0


def test_an_input_is_never_replaced(capsys):
    assert main(CLUSTER) == 0
    shutil.copy("edges.csv", "new.csv")
    os.symlink("run/embeddings.csv", "link.csv")
    before = contents()
    for nodes in ("run/embeddings.csv", "link.csv"):
        assert main([*CLUSTER, "--nodes", nodes, "--overwrite"]) == 2
    for out in ("run/../edges.csv", "run/model/model.json", "new.csv", "run/config.yaml"):
        assert main(["predict", "run", "--edges", "new.csv", "--out", out, "--overwrite"]) == 2
    assert contents() == before and capsys.readouterr().err.count("is an input") == 6


def test_a_file_that_appears_during_training_is_kept(monkeypatch):
    train = Network.fit
    monkeypatch.setattr(Network, "fit", lambda *a, **k: (mine("predictions.csv"), train(*a, **k))[1])
    assert main(CLUSTER) == 2 and Path("run/predictions.csv").read_text() == "mine"


def test_a_record_cannot_name_other_files():
    assert main(CLUSTER) == 0
    shutil.copy("run/config.yaml", "kept.yaml")
    record = Path("run/.written.json")
    checksum = record.read_text().split('"config.yaml": ')[1].split(",")[0]
    record.write_text(record.read_text().replace("{", f'{{"../kept.yaml": {checksum},'))
    assert main([*CLUSTER, "--overwrite"]) == 0 and Path("kept.yaml").exists()


def test_the_demo_spares_a_users_tables():
    demo = ["demo", "--out", "run", "--epochs", "1", "--no-plots", "--overwrite", "--conv", "kipf"]
    for name in ("tables/edges.csv", "links/config.yaml"):
        path = mine(name)
        assert main(demo) == 2 and path.read_text() == "mine" and not Path("run/model").exists()
        path.unlink()
    assert main(demo) == main(demo) == 0


def press():
    signal.raise_signal(signal.SIGINT)


def press_in_a_callback(*_):
    ctypes.CFUNCTYPE(None)(press)()
    for _ in range(500):
        time.sleep(0.01)
    pytest.fail("the picture went on")


def press_and_fail(*_):
    try:
        press()
    except KeyboardInterrupt:
        raise SystemError("as numba does") from None


@pytest.mark.parametrize("picture", [press_in_a_callback, press_and_fail])
def test_ctrl_c_during_a_picture_is_not_lost(monkeypatch, picture):
    with monkeypatch.context() as patch:
        patch.setattr(plots, "embeddings", picture)
        assert main([*CLUSTER, "--plots"]) == 130 and Path("run/predictions.csv").exists()
    assert main([*CLUSTER, "--resume"]) == 0 and Path("run/report.html").exists()
