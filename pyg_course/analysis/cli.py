"""The `pyg-course` command."""

from collections.abc import Sequence
from typing import Any

import pyg_course
from pyg_course.analysis import requests
from pyg_course.errors import InputError
from pyg_course.runs.flags import Parser, RunOptions, exit_status
from pyg_course.settings import Settings

# Each request with the call that serves it, and the flags that it cannot do without.
_COMMANDS: list[tuple[type[requests.Request], str, list[str]]] = [
    (requests.NodesRequest, "run_nodes", ["edges", "target"]),
    (requests.LinksRequest, "run_links", ["edges"]),
    (requests.ClustersRequest, "run_clustering", ["edges"]),
    (requests.GraphsRequest, "run_graphs", []),
    (requests.PredictRequest, "predict_from", []),
]


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _run(argv))


def _run(argv: Sequence[str] | None) -> None:
    top = Parser(prog="pyg-course", description="Graph neural networks, from tables to predictions.")
    commands = top.add_subcommands(dest="command", metavar="COMMAND")
    parsers = {
        "demo": _add(
            commands, "demo", "Show nodes, links and cluster on the karate club.", [RunOptions, Settings]
        )
    }
    for kind, _, _ in _COMMANDS:
        parsers[kind.command] = _add(commands, kind.command, kind.__doc__ or "", list(kind.groups().values()))
    flags = top.parse_args(None if argv is None else list(argv), defaults=False).as_dict()
    command = flags["command"]
    values = parsers[command].with_config(flags.get(command, {}))
    call, needs = next(
        ((call, needs) for kind, call, needs in _COMMANDS if kind.command == command), (None, [])
    )
    if missing := [f"--{name}" for name in (*needs, "out") if not values.get(name)]:
        raise InputError(f"pyg-course {command} needs {' and '.join(missing)}")
    if call is None:
        from pyg_course.analysis.demo import run_demo

        return run_demo(**values)
    getattr(pyg_course, call)(**values)


def _add(commands: Any, name: str, summary: str, groups: list[Any]) -> Parser:
    searched = " Network and training settings that are not given are chosen on validation data." * (
        Settings in groups
    )
    parser = Parser(description=summary + searched, usage=f"%(prog)s {'RUN ' * (name == 'predict')}[options]")
    if name == "predict":
        parser.add_argument("run", help="The folder of a finished run.")
    commands.add_subcommand(name, parser.add_flags(groups, searched=True), help=summary)
    parser.prog = f"pyg-course {name}"
    return parser
