"""Prove what a `message` computes, by running it on symbols that know only reshaping and `*`."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from torch_geometric.nn import MessagePassing


class Message(NamedTuple):
    """A message that is the sender's row, times the edge's weight if it is given one."""

    rows: str  # the names under which `propagate` takes them
    weight: str | None
    needs_weight: bool


class _Symbol:
    def __init__(self, *factors: str) -> None:
        self.factors = sorted(factors)

    def __mul__(self, other: "_Symbol") -> "_Symbol":
        return _Symbol(*self.factors, *other.factors)

    def view(self, *shape: int) -> "_Symbol":
        return self._as_column(shape == (-1, 1))

    reshape = view

    def unsqueeze(self, dim: int) -> "_Symbol":
        return self._as_column(dim in (1, -1))

    def __getitem__(self, key: Any) -> "_Symbol":
        return self._as_column(key == (slice(None), None))

    def _as_column(self, is_column: bool) -> "_Symbol":
        return _Symbol("column" if is_column and self.factors == ["weight"] else "unknown")

    def __bool__(self) -> bool:
        raise TypeError("a symbol has no value")


def _gives(message: Callable[..., Any], factors: list[str], **arguments: Any) -> bool:
    try:
        found = message(None, **arguments)  # without `self`, it cannot depend on the layer's state
    except Exception:  # whatever else a message does, in whichever way that fails
        return False
    return isinstance(found, _Symbol) and found.factors == factors


def recognise(message: Callable[..., Any]) -> Message | None:
    """None if the function `message(self, ...)` does anything else."""
    names = list(inspect.signature(message).parameters)[1:]
    rows = [name for name in names if name.endswith("_j")]
    others = [name for name in names if name not in rows]
    if len(rows) != 1 or len(others) > 1 or MessagePassing.special_args & set(names):
        return None
    sent = {rows[0]: _Symbol("row")}
    works_unweighted = _gives(message, ["row"], **sent, **dict.fromkeys(others))
    if not others:
        return Message(rows[0][:-2], None, False) if works_unweighted else None
    if others[0].endswith("_i") or not _gives(
        message, ["column", "row"], **sent, **{others[0]: _Symbol("weight")}
    ):
        return None
    return Message(rows[0][:-2], others[0], not works_unweighted)
