"""What the command and the calls say about themselves."""

import inspect
import pydoc
import re
import shlex
import subprocess
import sys
from dataclasses import fields
from importlib import metadata
from types import SimpleNamespace

import pytest
from results import QUICK, planted

import pyg_course as pc
from pyg_course.analysis.cli import main

COMMANDS = ["demo", "nodes", "links", "cluster", "graphs", "predict"]


@pytest.fixture
def shown(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def show(*flags):
        with pytest.raises(SystemExit) as stopped:
            main(flags)
        assert not stopped.value.code
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short_plain_and_opens_with_an_example(shown, command):
    text = shown(command, "--help")
    lines = text.splitlines()
    assert len(lines) <= 70 and max(map(len, lines)) <= 80
    assert shlex.split(lines[1])[:2] == ["pyg-course", command]
    assert not re.search(r"null|None|type:|Optional|--epochs", text)
    assert set(re.findall(r"--[a-z-]+", lines[1])) <= set(re.findall(r"--[a-z-]+", "\n".join(lines[2:])))


@pytest.mark.parametrize(
    ("command", "listed", "left_out"),
    [
        ("nodes", "--positive --time-column", "--smiles-column --top --pooling"),
        ("links", "--top --time-column --hidden-edges", "--target --positive --pair-loss"),
        ("cluster", "--clusters --margin", "--time-column --split-column --patience"),
        ("graphs", "--split --pooling", "--edges --directed --fan-out"),
    ],
)
def test_help_lists_only_what_applies(shown, command, listed, left_out):
    flags = set(re.findall(r"--[a-z-]+", shown(command, "--help") + shown(command, "--help-network")))
    assert flags >= {*listed.split(), "--epochs", "--seed", "--device"} and flags.isdisjoint(left_out.split())


def test_every_setting_is_in_some_help(shown):
    text = shown("demo", "--help") + shown("demo", "--help-network")
    assert all(
        re.search(rf"--(\[no-\])?{each.name.replace('_', '-')} ", text) for each in fields(pc.Settings)
    )


def test_version(shown):
    assert shown("--version") == f"pyg-course {metadata.version('pyg_course')}\n"
    assert all(command in shown("--help") for command in COMMANDS)


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (pc.run_nodes, "edges nodes target positive time_column out seeds device"),
        (pc.run_links, "edges top two_sided"),
        (pc.run_clustering, "edges clusters"),
        (pc.run_graphs, "molecules tu target split"),
        (pc.predict_from, "run edges molecules pairs out"),
    ],
)
def test_python_help_lists_the_real_arguments(call, names):
    assert set(names.split()) <= set(inspect.signature(call).parameters)
    text = pydoc.render_doc(call)
    assert "**options" not in text and all(f"{name}: " in text for name in names.split() if name != "run")


@pytest.mark.parametrize("command", ["links", "nodes"])
def test_an_edge_column_cannot_be_a_target(tmp_path, capsys, command):
    planted()[0].assign(rating=3).to_csv(tmp_path / "edges.csv", index=False)
    assert main([command, f"--edges={tmp_path}/edges.csv", "--target=rating", f"--out={tmp_path}/run"]) == 2
    message = capsys.readouterr().err
    assert "not supported" in message and "--nodes" not in message


def test_a_notebook_shows_progress_and_then_the_report(tmp_path, capsys, monkeypatch):
    edges = planted()[0]
    pc.run_clustering(edges, out=tmp_path / "quiet", plots=False)
    assert capsys.readouterr().out == ""
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1)))
        result = pc.run_links(edges, out=tmp_path / "run", **QUICK)
    assert capsys.readouterr().out.count("ranker of walks") >= 1
    assert len(repr(result)) < 160 and "2,000 predictions" in repr(result)
    frame = result._repr_html_()
    assert frame.count("<") == 2 and "&lt;h1&gt;Suggested links" in frame
    assert result.report == (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_a_notebook_without_widgets_can_write_tables():
    """DuckDB knows a notebook by these, once, when it is first used."""
    code = """
import sys, types
shell = types.SimpleNamespace(config={"IPKernelApp": {}})
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
sys.modules["ipywidgets"] = None
from pyg_course.data.stores import connect
assert connect().execute("SELECT current_setting('enable_progress_bar')").fetchone() == (False,)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
