"""The `pyg-course` command."""

import argparse
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import pyg_course
from pyg_course.analysis import requests
from pyg_course.errors import InputError
from pyg_course.runs import helptext
from pyg_course.runs.flags import CONFIG_HELP, Parser, exit_status

# Each request with the call that serves it, and the flags that it cannot do without.
_COMMANDS: dict[type[requests.Request], tuple[str | None, list[str]]] = {
    requests.DemoRequest: (None, []),
    requests.NodesRequest: ("run_nodes", ["edges", "target"]),
    requests.LinksRequest: ("run_links", ["edges"]),
    requests.ClustersRequest: ("run_clustering", ["edges"]),
    requests.GraphsRequest: ("run_graphs", []),
    requests.PredictRequest: ("predict_from", []),
}
_OPENING = f"""Example:
  pyg-course nodes {requests.NodesRequest.example}

From tables of nodes and edges to predictions, with a report to hand on."""
_NETWORK = """Network settings. Each one that you give binds every network that is tried;
the others are chosen for you."""


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _run(argv))


def _run(argv: Sequence[str] | None) -> None:
    kinds = {kind.command: kind for kind in _COMMANDS}
    listed = {name: kind.__doc__ or "" for name, kind in kinds.items()}
    others = {"COMMAND --help": "That command's options.", "--version": "Show the version."}
    top = Parser(lambda: helptext.page(_OPENING, {"Commands": listed, "More": others}), prog="pyg-course")
    top.add_argument(
        "--version", action=_Show, const=lambda: f"pyg-course {metadata.version('pyg_course')}\n"
    )
    commands = top.add_subcommands(dest="command", metavar="COMMAND")
    parsers = {name: _add(commands, kind) for name, kind in kinds.items()}
    flags = top.parse_args(None if argv is None else list(argv), defaults=False).as_dict()
    command = flags["command"]
    values = parsers[command].with_config(flags.get(command, {}))
    call, needs = _COMMANDS[kinds[command]]
    if missing := [f"--{name}" for name in (*needs, "out") if not values.get(name)]:
        raise InputError(f"pyg-course {command} needs {' and '.join(missing)}")
    if call is None:
        from pyg_course.analysis.demo import run_demo

        return run_demo(**values)
    getattr(pyg_course, call)(**values)


def _add(commands: Any, kind: type[requests.Request]) -> Parser:
    own, network = kind.listed()
    opening = f"Example:\n  pyg-course {kind.command} {kind.example}\n\n{kind.__doc__}"
    more = CONFIG_HELP | ({"--help-network": "Show the network and training settings."} if network else {})
    parser = Parser(lambda: helptext.page(opening, helptext.sections(own) | {"More": more}))
    if network:
        parser.add_argument(
            "--help-network", action=_Show, const=lambda: helptext.page(_NETWORK, helptext.sections(network))
        )
    if kind is requests.PredictRequest:
        parser.add_argument("run")
    commands.add_subcommand(kind.command, parser.add_flags(kind.groups().values()))
    parser.prog = f"pyg-course {kind.command}"
    return parser


class _Show(argparse.Action):
    """Prints `const()` and exits, as --help does."""

    def __init__(self, **options: Any) -> None:
        options |= {"nargs": 0, "dest": argparse.SUPPRESS, "default": argparse.SUPPRESS}
        super().__init__(**options)

    def __call__(self, parser: Any, *_: Any) -> None:  # type: ignore[override]
        print(self.const(), end="")
        parser.exit()
