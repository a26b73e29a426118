"""A user's table, with its text as it was typed and its columns found by name."""

import difflib
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from pyg_course.data.layout import has_header, name_key
from pyg_course.data.sources import HeaderRule, Source, existing_file, open_file, open_frame
from pyg_course.errors import InputError, listed


class Table:
    """Named columns of cells.

    Args:
        source: A path or a DataFrame.
        holds: What a row is, such as "node". It names a DataFrame in messages and picks a workbook's sheet.
        expected: Names that show a line to be the header.
        header: Whether there is a header, or the rule that decides it.
        label: What messages call the table, if not by its path or by what it holds.
    """

    def __init__(
        self,
        source: Source,
        holds: str = "node",
        expected: Iterable[str | None] = (),
        header: bool | HeaderRule = has_header,
        label: str | None = None,
    ) -> None:
        if isinstance(source, pd.DataFrame):
            self.label = label or f"the {holds} table"
            opened = open_frame(source, self.label)
        else:
            self.label = str(source)
            opened = open_file(existing_file(source), holds, {name_key(n) for n in expected if n}, header)
        self.store, self.size, self.notes = opened.store, opened.store.size, opened.notes
        self.has_header, self.layout, self._given = opened.has_header, opened.layout, opened.given
        self.names = [name.strip() or f"unnamed{i + 1}" for i, name in enumerate(opened.names)]
        self.position = {name: i for i, name in enumerate(self.names)}
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"{self.label} has two columns named {repeated[0]!r}. Rename one.")
        if not self.size:
            raise InputError(f"{self.label} has no rows. Give a table with at least one.")

    def find(self, *candidates: str | None) -> str | None:
        """The column that matches the first possible candidate, whatever its case and punctuation."""
        for name in filter(None, candidates):
            if name in self.position:
                return name
            if name_key(name) in self._by_key:
                return self._by_key[name_key(name)]
        return None

    def require(self, name: str, remedy: str) -> str:
        if found := self.find(name):
            return found
        nearest = difflib.get_close_matches(name_key(name), self._by_key, n=1)
        hint = f"Did you mean {self._by_key[nearest[0]]!r}?" if nearest else f"It has {listed(self.names)}."
        raise InputError(f"{self.label} has no column {name!r}. {hint} {remedy}")

    def choose(self, given: str | None, flag: str, *usual: str | None) -> str | None:
        """The column that a flag names, else the first with a usual name."""
        return self.require(given, f"Check {flag}.") if given else self.find(*usual)

    def error(self, row: int, name: str, problem: str) -> InputError:
        return InputError(f"{self.label}, data row {row + 1}, column {name!r}: {problem}")

    def text(self, name: str, rows: int | None = None) -> np.ndarray:
        """The cells, or the first `rows`, without their padding; a blank one is the empty string."""
        return self.store.text(self.position[name], rows)

    def given(self, name: str | None) -> list[pd.Series]:
        """The column in its own type, if the source has types."""
        return [self._given(self.position[name])] if self._given and name else []

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in reversed(self.names)}
