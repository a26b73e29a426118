"""The `pyg-course` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from pyg_course.columns import Columns
from pyg_course.errors import InputError
from pyg_course.flags import exit_status, parse
from pyg_course.options import (
    ClusterOptions,
    GraphFiles,
    GraphSetFiles,
    LinkOptions,
    MoleculeOptions,
    PredictOptions,
    RunOptions,
)
from pyg_course.settings import Settings

_COMMANDS: dict[str, tuple[str, list[type]]] = {
    "demo": ("Show nodes, links and cluster on the karate club.", [RunOptions, Settings]),
    "nodes": ("Predict a column of the node table.", [GraphFiles, Columns, RunOptions, Settings]),
    "links": ("Suggest new links.", [GraphFiles, LinkOptions, Columns, RunOptions, Settings]),
    "cluster": (
        "Group the nodes without labels.",
        [GraphFiles, ClusterOptions, Columns, RunOptions, Settings],
    ),
    "graphs": (
        "Predict a property of molecules or other graphs.",
        [GraphSetFiles, MoleculeOptions, Columns, RunOptions, Settings],
    ),
    "predict": ("Apply a run's model to new data.", [GraphFiles, GraphSetFiles, PredictOptions, Columns]),
}


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _run(sys.argv[1:] if argv is None else list(argv)))


def _run(argv: list[str]) -> None:
    top = argparse.ArgumentParser(
        "pyg-course", description="Graph neural networks, from tables to predictions."
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, _) in _COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    command = top.parse_args(argv[:1]).command
    summary, groups = _COMMANDS[command]
    if Settings in groups:
        summary += " Network and training settings that are not given are chosen on validation data."
    folder = "run" if command == "predict" else None
    values = parse(
        groups, summary, argv[1:], chosen=Settings, prog=f"pyg-course {command}", positional=folder
    )
    needs = {"nodes": ["edges", "target"], "links": ["edges"], "cluster": ["edges"]}.get(command, [])
    if missing := [f"--{name}" for name in (*needs, "out") if not values[name]]:
        raise InputError(f"pyg-course {command} needs {' and '.join(missing)}")
    _workflow(command)(**{name: value for name, value in values.items() if value is not None})


def _workflow(command: str) -> Any:
    from pyg_course.workflows import analysis, demo, reuse

    return {
        "demo": demo.run_demo,
        "nodes": analysis.run_nodes,
        "links": analysis.run_links,
        "cluster": analysis.run_clustering,
        "graphs": analysis.run_graphs,
        "predict": reuse.predict_from,
    }[command]
