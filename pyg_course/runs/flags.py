"""Flags and YAML configs from typed dataclasses, and the exit status; for the command and the scripts."""

import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import docstring_parser
from jsonargparse import ActionYesNo, ArgumentParser

from pyg_course.errors import InputError
from pyg_course.interrupts import sure_interrupt
from pyg_course.settings import GROUPS, Settings, warn_if_idle

T = TypeVar("T")


@dataclass(frozen=True)
class RunOptions:
    """Where and how often to run.

    Args:
        out: The run folder.
        seeds: Repeat with this many seeds and report the means.
        plots: Draw the pictures.
        overwrite: Replace the results that the folder holds.
        resume: Go on with the interrupted run in the folder.
    """

    out: str | None = None
    seeds: int = 1
    plots: bool = True
    overwrite: bool = False
    resume: bool = False

    def __post_init__(self) -> None:
        if self.seeds < 1:
            raise InputError(f"seeds is {self.seeds}, but must be at least 1")

    def seeds_from(self, first: int) -> range:
        return range(first, first + self.seeds)

    def seeded(self, settings: Settings) -> Iterator[Settings]:
        """`settings` with each seed in turn. torch is seeded too, for the model that is built next."""
        import torch

        for seed in self.seeds_from(settings.seed):
            torch.manual_seed(seed)
            yield replace(settings, seed=seed)


class Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        options |= {"print_config": None, "allow_abbrev": False}
        super().__init__(**options)

    def error(self, message: str, *_: Any) -> Any:
        raise InputError(f"{message}\nSee {self.prog} --help.")  # without pages of usage

    def add_flags(self, groups: Iterable[Any], searched: bool = False) -> "Parser":
        """A flag for each field, with its docstring's help. `searched` settings have no default to show."""
        self.add_argument("--config", type=str, help="A YAML file of settings; flags override it.")
        added = set()
        for group in (part for each in groups for part in (GROUPS if each is Settings else [each])):
            described = docstring_parser.parse(group.__doc__ or "", docstring_parser.DocstringStyle.GOOGLE)
            section = self.add_argument_group(described.short_description)
            helps = {entry.arg_name: entry.description or "" for entry in described.params}
            for field in (field for field in fields(group) if field.name not in added):
                kind: Any = field.type
                how: dict[str, Any] = {"type": kind | None, "default": field.default}
                if field.type in (bool, bool | None):
                    how = {"action": ActionYesNo(no_prefix="no-"), "default": field.default}
                elif field.type == list[str]:
                    how = {"action": "append"}
                elif field.type == str | None:
                    how = {"type": str}  # not through YAML, which would turn a column named 007 into a number
                how |= {"default": None} if searched and group in GROUPS else {}
                section.add_argument(
                    f"--{field.name.replace('_', '-')}",
                    help=helps.get(field.name, "").replace("%", "%%"),
                    **how,
                )
                added.add(field.name)
        return self

    def with_config(self, flags: Mapping[str, Any], default: Path | None = None) -> dict[str, Any]:
        """The flags over their config's values. A config that is not found is looked for beside `default`."""
        config = Path(flags["config"]) if flags.get("config") else default
        if config and default and not config.exists() and (default.parent / config.name).exists():
            config = default.parent / config.name
        if config and not config.is_file():
            raise InputError(f"the config {config} does not exist")
        values = (self.parse_path(config, defaults=False).as_dict() if config else {}) | dict(flags)
        return {name: value for name, value in values.items() if value is not None and name != "config"}


def read_flags(
    description: str | None,
    config: Path,
    *groups: type,
    task: str = "nodes",
    variants: Iterable[Mapping[str, Any]] = ({},),
) -> tuple[Any, ...]:
    """An instance of each dataclass: from the command line, else from the YAML config, else its defaults.

    Settings are named if they do nothing for `task`, or the script's own --task, in any of the `variants`
    that the script makes of them.
    """
    parser = Parser(description=description, usage="%(prog)s [options]").add_flags(groups)
    values = parser.with_config(parser.parse_args(defaults=False).as_dict(), config)
    usual, settings = given(Settings, parser.with_config({}, config)), pick(Settings, values)
    changed = [
        name
        for name, value in vars(settings).items()
        if value not in (usual.get(name), getattr(Settings, name))
    ]
    task = values["task"] if values.get("task") in ("links", "cluster") else task
    warn_if_idle(changed, [replace(settings, **variant) for variant in variants], task)
    return tuple(pick(group, values) for group in groups)


def pick(group: type[T], values: Mapping[str, Any]) -> T:
    return group(**given(group, values))


def given(group: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `group` that have a value."""
    found = {field.name: value for field in fields(group) if (value := values.get(field.name)) is not None}
    for name in (field.name for field in fields(group) if field.type == list[str] and field.name in found):
        names = found[name]  # a config may hold one name, or numbers
        found[name] = list(map(str, names if isinstance(names, list) else [names]))
    return found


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
