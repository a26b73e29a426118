"""Flags and YAML configs from typed dataclasses, and the exit status; for the command and the scripts."""

import argparse
import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, TypeVar

from jsonargparse import ActionYesNo, ArgumentParser

from pyg_course.errors import InputError
from pyg_course.interrupts import sure_interrupt

T = TypeVar("T")


class _Parser(ArgumentParser):
    def error(self, message: str, *_: Any) -> Any:
        raise InputError(f"{message}\nSee {self.prog} --help.")  # without pages of usage


class _Repeated(argparse.Action):
    """Collects a repeated flag's values, which replace the config's list and do not extend it."""

    seen: tuple[str, ...] = ()

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        self.seen += (value,)
        setattr(namespace, self.dest, list(self.seen))


def parse(
    groups: Iterable[type],
    description: str | None,
    argv: Sequence[str] | None = None,
    *,
    default_config: Path | None = None,
    chosen: type | None = None,
    prog: str | None = None,
    positional: str | None = None,
) -> dict[str, Any]:
    """A value for each field of `groups`: from its flag, else from the config, else its default.

    A config that is not found from here is looked for beside `default_config`. The fields of `chosen`
    default to None, which leaves them to the search.
    """
    usage = f"%(prog)s {'RUN ' if positional else ''}[options]"
    parser = _Parser(prog=prog, description=description, print_config=None, allow_abbrev=False, usage=usage)
    if positional:
        parser.add_argument(positional, help="The folder of a finished run.")
    parser.add_argument("--config", action="config", help="A YAML file of settings; flags override it.")
    for group in groups:
        section = parser.add_argument_group((group.__doc__ or "").partition(".")[0])
        helps = dict(re.findall(r"^\s+(\w+): (.+)$", group.__doc__ or "", re.MULTILINE))
        for field in fields(group):
            kind: Any = field.type
            default = None if group is chosen or field.default is MISSING else field.default
            how: dict[str, Any] = {"type": kind | None if group is chosen else kind}
            if kind in (bool, bool | None):
                how = {"action": ActionYesNo(no_prefix="no-")}
            elif kind == list[str]:
                how = {"action": _Repeated}
            elif kind == str | None:
                how = {"type": str}  # not through YAML, which would turn a column named 007 into a number
            section.add_argument(
                f"--{field.name.replace('_', '-')}",
                default=default,
                help=helps[field.name].replace("%", "%%"),
                **how,
            )

    first = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    first.add_argument("--config", type=Path, default=default_config)
    found, rest = first.parse_known_args(argv)
    config = found.config
    if default_config and not config.exists() and (default_config.parent / config.name).exists():
        config = default_config.parent / config.name
    values = parser.parse_args([f"--config={config}", *rest] if config else rest).as_dict()
    return {name: value for name, value in values.items() if name != "config" and not name.startswith("__")}


def pick(group: type[T], values: dict[str, Any]) -> T:
    return group(**given(group, values))


def given(group: Any, values: dict[str, Any]) -> dict[str, Any]:
    """The fields of `group` that have a value."""
    found = {field.name: values.get(field.name) for field in fields(group)}
    for field in fields(group):
        if (
            field.type == list[str] and found[field.name] is not None
        ):  # a config may hold one name, or numbers
            names = found[field.name]
            found[field.name] = list(map(str, names if isinstance(names, list) else [names]))
    return {name: value for name, value in found.items() if value is not None}


def exit_status(main: Callable[[], Any]) -> int:
    """Run `main`, showing its messages. Bad input gives a message and status 2, not a traceback."""
    logger, handler = logging.getLogger("pyg_course"), logging.StreamHandler(sys.stdout)
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    logger.addHandler(handler)
    logger.propagate = False  # a library may give the root logger a handler, which would repeat each line
    # The libraries make a million objects that live to the end; scanning them again and again costs a second.
    gc.set_threshold(50_000)
    try:
        with sure_interrupt():
            main()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:  # torch tells of exhausted memory only in its message
        if isinstance(error, RuntimeError) and not re.search("out of memory|allocate memory", str(error)):
            raise
        print(
            "error: out of memory; try --loader neighbor, a smaller --hidden or fewer columns",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        print("Interrupted. To go on with a training run, repeat the command with --resume.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
    return 0
