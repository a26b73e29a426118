"""What the Python calls have in common: their keywords in `help`, and their progress in a notebook."""

import functools
import inspect
import logging
import textwrap
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar, cast

from pyg_course.analysis.requests import Request
from pyg_course.messages import in_notebook, showing_messages

F = TypeVar("F", bound=Callable[..., Any])
_SETTINGS = (
    "**settings: Any field of `Settings`, such as `conv` or `epochs`. It binds every network that is tried."
)
_RETURNS = (
    "\nReturns:\n    A `Result`, with `predictions`, `metrics` and more. The run folder holds the same."
)


def serves(kind: type[Request]) -> Callable[[F], F]:
    def decorate(call: F) -> F:
        @functools.wraps(call)
        def wrapped(*arguments: Any, **options: Any) -> Any:
            is_left_to_us = logging.getLogger("pyg_course").level == logging.NOTSET
            with showing_messages() if in_notebook() and is_left_to_us else nullcontext():
                return call(*arguments, **options)

        own, network = kind.listed()
        *first, rest = (p.replace(annotation=p.empty) for p in inspect.signature(call).parameters.values())
        keywords = [
            inspect.Parameter(option.name, rest.KEYWORD_ONLY, default=option.default)
            for option in own
            if option.name not in [parameter.name for parameter in first]
        ]
        wrapped.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [*first, *keywords, *[rest.replace(name="settings")] * bool(network)]
        )
        entries = [
            f"{option.name}: {option.explained().replace('repeat it', 'a list')}" for option in own
        ] + [_SETTINGS] * bool(network)
        lines = (
            textwrap.fill(entry, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for entry in entries
        )
        wrapped.__doc__ = "\n".join(
            [inspect.getdoc(call) or "", "", "Args:", *lines, *[_RETURNS] * bool(network)]
        )
        return cast(F, wrapped)

    return decorate
