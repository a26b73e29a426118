"""The command, in this process, from tables to run folders and back."""

import errno
import json
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image
from results import assert_same_rows, read

import pyg_course as pc
from pyg_course import plots
from pyg_course.analysis import budget, prepared, recipes
from pyg_course.analysis.cli import main
from pyg_course.data.graphs import read_graph
from pyg_course.data.splitting import split_nodes
from pyg_course.graph import adjacency
from pyg_course.runs import result
from pyg_course.tasks import Task
from pyg_course.tasks.node_task import NodeTask

QUICK = ["--epochs", "10", "--no-plots", "--device", "cpu"]
CLASSES = np.array(["<script>alert(1)</script>", "=1+1", "_$x^$"])


@pytest.fixture
def tables(communities, tmp_path, monkeypatch):
    """edges.csv and nodes.csv in the working folder; every sixth group is blank."""
    monkeypatch.chdir(tmp_path)
    ids, y = np.array(["007", "7", "NA", *(f"n{k}" for k in range(117))]), communities.y.numpy()
    nodes = pd.DataFrame(
        {"id": ids, "a": communities.x[:, 0], "colour": np.where(communities.x[:, 1] > 0.7, "red", "blue")}
    )
    nodes["group"], nodes["size"] = (
        np.where(np.arange(120) // 3 % 6 == 0, "", CLASSES[y]),
        100.5 * y + nodes["a"],
    )
    nodes.to_csv("nodes.csv", index=False)
    pd.DataFrame(ids[communities.edge_index.t()], columns=["source", "target"]).to_csv(
        "edges.csv", index=False
    )
    return ["--edges", "edges.csv", "--nodes", "nodes.csv"]


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


def shuffle_tables():
    for name in ("nodes.csv", "edges.csv"):
        table = pd.read_csv(name, dtype=str, keep_default_na=False)
        table.sample(frac=1, random_state=1).iloc[:, ::-1].to_csv(name, index=False, sep=";")


def test_nodes_gives_every_row_a_safe_prediction_and_its_config_repeats_it(tables, communities):
    assert main(["nodes", *tables, "--target", "group", "--out", "run", *QUICK]) == 0
    table, found = read("run/predictions.csv"), metrics()
    assert table["id"].tolist() == read("nodes.csv")["id"].tolist()
    assert (table["prediction"].str.lstrip("'") == CLASSES[communities.y]).mean() > 0.9
    assert "'=1+1" in set(table["prediction"]) and np.allclose(
        table.filter(like="probability").sum(axis=1), 1
    )
    assert set(found["baselines"]) == {
        "majority class or mean",
        "label propagation",
        "features only",
        "without the graph",
        found["rival"],
    }
    scores = {row["name"]: row["validation"]["accuracy"] for row in found["candidates"]}
    assert scores[found["chosen"]["name"]] == max(scores.values()) == found["validation"]["accuracy"]
    page = Path("run/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert main(["nodes", "--config", "run/config.yaml", "--out", "again"]) == 0
    assert Path("again/predictions.csv").read_bytes() == Path("run/predictions.csv").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        ["nodes", "--target", "group"],
        ["nodes", "--target", "group", "--target", "size", "--conv", "mean"],
        ["nodes", "--target", "size", "--ignore", "group", "--loader", "neighbor"],
        ["links", "--top", "3"],
        ["cluster"],
    ],
)
def test_predict_repeats_the_run_on_shuffled_tables(tables, command):
    assert main([*command, *tables, "--out", "run", *QUICK]) == 0
    shuffle_tables()
    assert main(["predict", "run", *tables, "--out", "new.csv"]) == 0
    assert_same_rows(read("new.csv"), read("run/predictions.csv"))


def test_the_labels_of_a_given_test_set_are_inputs_only_for_blank_rows(tables):
    nodes = (
        read("nodes.csv").drop(columns="size").assign(split=np.repeat(["train", "validation", "test"], 40))
    )
    changed = nodes.assign(
        group=nodes["group"].mask((nodes["split"] == "test") & (nodes["group"] != ""), CLASSES[0])
    )
    first, second = (
        pc.run_nodes(
            "edges.csv", table, target="group", plots=False, device="cpu", epochs=10
        ).predictions.iloc[:, 2:]
        for table in (nodes, changed)
    )
    blank = nodes["group"] == ""
    assert first[~blank].equals(second[~blank]) and not first[blank].equals(second[blank])


def test_links_are_new_and_new_nodes_and_pairs_get_scores(tables, capsys):
    assert main(["links", "--edges", "edges.csv", "--top", "3", "--out", "run", *QUICK]) == 0
    links, edges = read("run/predictions.csv"), read("edges.csv")
    assert len(links) == 360 and links.merge(edges).empty and (links["source"] != links["target"]).all()
    with open("edges.csv", "a") as file:
        file.write("newcomer,007\nnewcomer,n0\n")
    Path("pairs.csv").write_text("source,target\nnewcomer,n3\nnewcomer,n4\n")
    assert (
        main(["predict", "run", "--edges", "edges.csv", "--pairs", "pairs.csv", "--out", "scores.csv"]) == 0
    )
    same_group, other_group = read("scores.csv")["score"]
    assert same_group > other_group


def test_networkx_and_data_go_through_the_same_calls(communities, tmp_path):
    quick = {"epochs": 10, "plots": False}
    result = pc.run_nodes(nx.karate_club_graph(), target="club", out=tmp_path / "a", **quick)
    assert set(result.predictions["prediction"]) == {"Mr. Hi", "Officer"}
    assert pc.run_clustering(communities, out=tmp_path / "b", **quick).metrics["test"]["nmi"] > 0.8
    with pytest.raises(pc.InputError, match="unknown option epoch"):
        pc.run_links(communities, epoch=3)


def test_molecules_keep_a_blank_row_for_invalid_smiles(tmp_path, monkeypatch, capsys):
    pytest.importorskip("rdkit")
    monkeypatch.chdir(tmp_path)
    smiles = ["C" * size + end for size in range(1, 16) for end in ("", "O", "N")]
    table = pd.DataFrame({"smiles": ["oops", *smiles], "mass": [1.5, *(12.1 * len(text) for text in smiles)]})
    table.to_csv("m.csv", index=False)
    assert (
        main(["graphs", "--molecules", "m.csv", "--target", "mass", "--out", "run", *QUICK, "--epochs", "30"])
        == 0
    )
    assert "Data rows: 1." in capsys.readouterr().out and metrics()["test"]["r2"] > 0.8
    found = pd.read_csv("run/predictions.csv")
    assert found["prediction"].isna().tolist() == [True] + [False] * 45
    assert_same_rows(pc.predict_from("run", molecules=table[["smiles"]][::-1]).astype(found.dtypes), found)


def test_demo_draws_a_self_contained_report(tmp_path):
    assert main(["demo", "--out", str(tmp_path), "--epochs", "5"]) == 0
    for folder in (tmp_path, tmp_path / "links", tmp_path / "cluster"):
        page = (folder / "report.html").read_text()
        assert (
            page.count('src="data:image/png') == page.count("src=") == 2 - (folder.name == "cluster")
            and "http" not in page.replace("http-equiv", "")[:3000]
        )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs --target"),
        (["--target", "grup"], "group"),
        (["--target", "group", "--nodes", "absent.csv"], "absent.csv"),
        (["--target", "group", "--epochs", "0"], "epochs is 0"),
        (["--target", "group", "--epochs", "many"], "epochs"),
        (["--target", "group", "--hidden", "4000000"], "GiB"),
        (["--target", "group", "--config", "typo.yaml"], "epoch"),
        (["--target", "group", "--out", "edges.csv"], "is a file"),
    ],
)
def test_bad_input_gives_a_message_and_status_2(tables, capsys, flags, message):
    Path("typo.yaml").write_text("epoch: 3\n")
    assert main(["nodes", *tables, "--out", "run", *flags]) == 2
    assert message in capsys.readouterr().err


def test_the_loader_follows_the_machines_memory_and_is_recorded(tables, monkeypatch):
    monkeypatch.setattr(budget.psutil, "virtual_memory", lambda: SimpleNamespace(total=2_000_000))
    assert main(["nodes", *tables, "--target", "group", "--out", "run", *QUICK]) == 0
    assert yaml.safe_load(Path("run/config.yaml").read_text())["loader"] == "neighbor"


def test_messages_appear_once_whatever_the_root_logger_does(tables, capsys, caplog):
    assert main(["cluster", *tables, "--out", "run", *QUICK]) == 0
    assert capsys.readouterr().out.count("Saved in") == 1 and "Saved in" not in caplog.text


def test_nothing_is_overwritten_unless_asked(tables):
    command = ["cluster", *tables, "--out", "run", *QUICK]
    assert main(command) == 0
    Path("run/notes.txt").write_text("mine")
    before = Path("run/predictions.csv").read_bytes()
    assert main([*command, "--clusters", "7"]) == main([*command, "--resume"]) == 2
    assert main([*command, "--clusters", "700", "--overwrite"]) == 2
    assert main(["predict", "run", *tables, "--out", "run/predictions.csv"]) == 2
    assert Path("run/predictions.csv").read_bytes() == before
    assert main([*command, "--clusters", "7", "--overwrite"]) == 0
    assert metrics()["test"]["clusters"] == 7 and Path("run/notes.txt").read_text() == "mine"


def test_resume_needs_no_checkpoint_if_the_disk_had_no_room_for_one(tables):
    Path("run/.unfinished").mkdir(parents=True)
    Path("run/notes.txt").touch()
    command = ["cluster", *tables, "--out", "run", *QUICK]
    assert (main(command), main([*command, "--resume"])) == (2, 0) and len(read("run/predictions.csv")) == 120


@pytest.mark.spoils_a_picture
def test_a_full_disk_or_a_failed_picture_does_not_cost_the_model(tables, monkeypatch, capsys, tmp_path):
    command, save = (
        ["nodes", *tables, "--target", "group", "--epochs", "5", "--out", "run"],
        result.save_model,
    )

    def fail_in_the_run_folder(trained, folder):
        save(trained, folder)
        if folder.parent.name == "run":
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(result, "save_model", fail_in_the_run_folder)
        patch.setattr("tempfile.tempdir", str(tmp_path))
        assert main(command) == 2
    (rescued,) = tmp_path.glob("pyg-course-*/model")
    assert str(rescued) in capsys.readouterr().err and not list(Path("run").glob("*model"))
    monkeypatch.setattr(NodeTask, "loss", None)  # resuming must not train again
    monkeypatch.setattr(plots, "embeddings", lambda *_: 1 / 0)
    assert main([*command, "--resume"]) == 0 and "could not be drawn" in capsys.readouterr().out
    assert pc.predict_from(rescued, "edges.csv", "nodes.csv").equals(
        pc.predict_from("run", "edges.csv", "nodes.csv")
    )


def test_help_loads_no_torch_and_a_layer_no_plotting_or_table_library():
    code = """
import contextlib, sys
from pyg_course.analysis.cli import main
with contextlib.suppress(SystemExit):
    main(["nodes", "--help"])
assert "torch" not in sys.modules
import torch_geometric
before = set(sys.modules)
from pyg_course import KipfConv
assert not (set(sys.modules) - before) & {"matplotlib", "pandas", "duckdb", "sklearn", "umap", "numba"}
"""
    assert (
        "--target"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    )


def test_a_rare_class_is_not_judged_by_accuracy_alone(communities, tmp_path):
    communities.y = (torch.arange(120) < 2).long()  # both are training nodes, so validation cannot tell
    found = pc.run_nodes(communities, out=tmp_path, epochs=2, plots=False).metrics
    assert found["chosen"]["name"] not in found["baselines"]
    communities.y[[50, 100]] = 1
    found = pc.run_nodes(communities, out=tmp_path, epochs=2, plots=False, overwrite=True).metrics
    majority = found["baselines"]["majority class or mean"]["test"]
    assert (majority["accuracy"], majority["balanced_accuracy"], majority["roc_auc"]) == (39 / 40, 0.5, 0.5)


def test_a_numbers_errors_are_drawn(tables):
    assert (
        main(["nodes", *tables, "--target", "size", "--conv", "mean", "--epochs", "2", "--out", "run"]) == 0
    )
    assert Image.open("run/errors.png").width > 400 and Path("run/report.html").read_text().count("<img") == 3


def test_the_graph_is_prepared_once(tables, monkeypatch):
    calls = Counter()
    for module, name in (
        (adjacency, "compress"),
        (prepared, "degree_features"),
        (prepared, "positions"),
        (Task, "__init__"),
    ):
        counted = partial(
            lambda real, name: lambda *a: (calls.update([name]), real(*a))[1], getattr(module, name), name
        )
        monkeypatch.setattr(module, name, counted())
    assert main(["nodes", *tables, "--target", "group", "--out", "run", *QUICK]) == 0
    # Both directions of the graph, and the symmetric graph that positions are smoothed on; a task a fit.
    assert (
        calls == {"compress": 3, "degree_features": 1, "positions": 1, "__init__": calls["__init__"]}
        and 0 < calls["__init__"] <= 6
    )


def test_costly_candidates_get_fewer_epochs_or_are_dropped(tables, monkeypatch):
    graph = split_nodes(read_graph("edges.csv", "nodes.csv", pc.Columns(["group"])))

    def epochs(work):
        monkeypatch.setattr(budget, "_BUDGET", work)
        entries = recipes.for_nodes(graph, {})[0]
        return {each.name: each.settings.epochs for each, _ in entries if hasattr(each, "settings")}

    first, (ample, tight, none) = "mean, with labels and positions", map(epochs, (1e12, 60e6, 1))
    assert ample == {first: 200, "deep mean, with labels": 300}
    assert tight.keys() == {first} and 60 < tight[first] < 200 and none == {first: 60}


@pytest.mark.parametrize(
    ("flags", "idle"),
    [
        (["--conv", "kipf", "--heads", "2"], "--heads"),
        (["--smiles-column", "a"], "--smiles-column"),
        (["--parts", "3"], "--parts"),
        (["--pooling", "sum"], "--pooling"),
        (["--batch-size", "40", "--loader", "full"], "batch_size"),
        (["--conv", "attention", "--heads", "2"], None),
    ],
)
def test_a_flag_that_does_nothing_is_named(tables, capsys, flags, idle):
    assert main(["nodes", *tables, "--target", "group", "--out", "run", *QUICK, "--epochs", "1", *flags]) == 0
    warnings = [line for line in capsys.readouterr().out.splitlines() if "Without effect" in line]
    assert [idle in line and "," not in line.split(":")[1] for line in warnings] == [True] * bool(idle)


def test_flags_override_the_config_wherever_they_stand(tables):
    Path("c.yaml").write_text("target: size\nepochs: 2\nconv: sum\nplots: false\n")
    assert (
        main(["nodes", "--epochs", "1", "--target", "group", "--config", "c.yaml", *tables, "--out", "run"])
        == 0
    )
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    assert (config["target"], config["epochs"], config["conv"], config["plots"]) == (
        ["group"],
        1,
        "sum",
        False,
    )


def test_the_command_runs_without_docstrings(tables):
    command = [
        sys.executable,
        "-OO",
        "-m",
        "pyg_course",
        "nodes",
        *tables,
        "--target",
        "group",
        "--out",
        "run",
    ]
    done = subprocess.run([*command, *QUICK, "--conv", "kipf"], capture_output=True, text=True)
    assert done.returncode == 0 and metrics()["test"], done.stderr
