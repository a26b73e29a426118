"""The help of flags and keywords, from the docstrings of their dataclasses."""

import shutil
import textwrap
from collections.abc import Iterable
from dataclasses import MISSING, fields
from typing import Any, Literal, NamedTuple, get_args, get_origin

import docstring_parser

from pyg_course.settings import GROUPS, Settings

_INDENT = 25
_VALUES = {
    "FILE": "edges nodes molecules pairs config",
    "FOLDER": "tu data_root",
    "PATH": "out",
    "COLUMN": "target id ignore",
    "CLASS": "positive",
}


class Option(NamedTuple):
    name: str
    kind: Any
    default: Any
    text: str
    group: Any

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def is_switch(self) -> bool:
        return self.kind in (bool, bool | None)

    @property
    def choices(self) -> list[str]:
        kinds = (self.kind, *get_args(self.kind))
        return [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]

    def as_typed(self) -> str:
        if self.is_switch:
            return self.flag if self.default is False else f"--[no-]{self.flag[2:]}"
        usual = "N" if {int, float} & {self.kind, *get_args(self.kind)} else "NAME"
        usual = (
            "COLUMN" if self.name.endswith("_column") else "LIST" if self.kind == list[int] | None else usual
        )
        return f"{self.flag} {next((v for v, names in _VALUES.items() if self.name in names.split()), usual)}"

    def explained(self) -> str:
        choices = f" One of: {', '.join(self.choices)}." if self.choices else ""
        default = "on" if self.default is True else self.default
        return self.text + choices + f" Default: {default}." * (default not in (None, False))


def options_of(groups: Iterable[Any]) -> list[Option]:
    """Each field once. A setting shows no default, which is a config's or is chosen on validation data."""
    found: dict[str, Option] = {}
    for group in (part for each in groups for part in (GROUPS if each is Settings else [each])):
        texts = {entry.arg_name: entry.description or "" for entry in _described(group).params}
        for field in fields(group):
            default = None if group in GROUPS or field.default is MISSING else field.default
            found.setdefault(
                field.name, Option(field.name, field.type, default, texts.get(field.name, ""), group)
            )
    return list(found.values())


def sections(options: Iterable[Option]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for option in options:
        title = (_described(option.group).short_description or "Options").split(".")[0]
        found.setdefault(title, {})[option.as_typed()] = option.explained()
    return found


def page(opening: str, entries: dict[str, dict[str, str]]) -> str:
    """`entries` has, under each title, what is typed and what it does."""
    width = min(max(shutil.get_terminal_size().columns, 80), 110) - 1
    lines = [opening.rstrip()]
    for title, section in entries.items():
        lines += ["", f"{title}:"]
        for typed, text in section.items():
            start = f"  {typed} ".ljust(_INDENT)
            wrapped = textwrap.wrap(
                text, width, initial_indent=start, subsequent_indent=" " * _INDENT, break_on_hyphens=False
            )
            lines += wrapped or [start]
    return "\n".join(lines) + "\n"


def _described(group: Any) -> Any:
    return docstring_parser.parse(group.__doc__ or "", docstring_parser.DocstringStyle.GOOGLE)
