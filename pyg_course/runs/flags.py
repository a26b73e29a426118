"""Flags and YAML configs from typed dataclasses, and the exit status; for the command and the scripts."""

import gc
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from jsonargparse import ActionYesNo, ArgumentParser

from pyg_course.errors import InputError
from pyg_course.interrupts import sure_interrupt
from pyg_course.messages import showing_messages
from pyg_course.runs import helptext
from pyg_course.settings import Settings, warn_if_idle

T = TypeVar("T")
CONFIG_HELP = {"--config FILE": "A YAML file of options; flags override it."}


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
    def __init__(self, page: Callable[[], str], **options: Any) -> None:
        """`page` gives its help."""
        options |= {"print_config": None, "allow_abbrev": False}
        super().__init__(**options)
        self.page = page

    def format_help(self, *_: Any) -> str:
        return self.page()

    def error(self, message: str, *_: Any) -> Any:
        raise InputError(f"{message}\nSee {self.prog} --help.")  # without pages of usage

    def add_flags(self, groups: Iterable[Any]) -> "Parser":
        self.add_argument("--config", type=str)
        for option in helptext.options_of(groups):
            how: dict[str, Any] = {"type": option.kind | None}
            if option.is_switch:
                how = {"action": ActionYesNo(no_prefix="no-"), "default": None}
            elif option.kind == list[str]:
                how = {"action": "append"}
            elif option.kind == str | None:
                how = {"type": str}  # not through YAML, which would turn a column named 007 into a number
            self.add_argument(option.flag, **how)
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
    opening = f"{description or ''}\nWhat you do not give is taken from {config.parent.name}/{config.name}."
    options = [o if o.is_switch else o._replace(default=None) for o in helptext.options_of(groups)]
    parser = Parser(lambda: helptext.page(opening, {"Config": CONFIG_HELP} | helptext.sections(options)))
    parser.add_flags(groups)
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
    # The libraries make a million objects that live to the end; scanning them again and again costs a second.
    gc.set_threshold(50_000)
    try:
        with showing_messages(), sure_interrupt():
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
    return 0
