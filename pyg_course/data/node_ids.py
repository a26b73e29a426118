"""Which column of the node table holds the ids that the edges use."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from pyg_course.columns import Columns
from pyg_course.data.edges import EdgeList
from pyg_course.data.ids import find_ids, id_keys
from pyg_course.data.layout import name_key
from pyg_course.data.tables import Table
from pyg_course.errors import InputError, listed

_PLAIN_NAMES = ("node id", "id", "node", "vertex", "node name")
ID_NAMES = (*_PLAIN_NAMES, "index", "name")
_ENDS_IN_ID = re.compile(r"(?i:[\W_]id$)|[a-z](Id|ID)$")
_ROW_LABELS = re.compile(r"unnamed\d*|index|idx|level0|row(num|number|id)?|x|1")  # of pandas, R and SQL
_HEAD = 200
_MAX_CANDIDATES = 100


def read_node_ids(
    table: Table, edges: EdgeList, columns: Columns, trained: Columns, exact: bool
) -> tuple[str, np.ndarray]:
    """The id column and its cells, if they are the ids that the edges use."""
    matches = _Matches(table, edges.ids, exact)
    name = table.choose(columns.id, "--id", trained.id) or _choose(table, columns, matches)
    ids, ends, matched = matches.cells(name), edges.ids, matches[name]
    if matched <= len(ends) / 2:
        best = max(matches.likely(table.names) or [name], key=matches.__getitem__)
        problem = (
            f"Only {matched:,} of the {len(ends):,} ids in {edges.table.label} "
            f"are in column {name!r} of {table.label}."
        )
        if matches[best] > max(matched, len(ends) / 2) and matches.is_distinct(best):
            raise InputError(f"{problem} Column {best!r} matches {matches[best]:,}: pass --id {best!r}.")
        if matched <= table.size / 2:  # otherwise the table just describes a part of the graph
            raise InputError(
                f"{problem} The edges have {listed(ends[find_ids(ids, ends) < 0], 3)} and the table "
                f"{listed(ids, 3)}. Spell the ids alike, add a column of them, "
                "or check --id, --from-column and --to-column."
            )
    if name_key(ids[-1]) in ("total", "totals", "grandtotal", "sum") and ids[-1] not in ends:
        problem = f"{ids[-1]!r} looks like a row of totals. Delete it, or move it up if it is a node."
        raise table.error(table.size - 1, name, problem)
    for row in np.flatnonzero(ids == "")[:1]:
        raise table.error(row, name, "the id is empty. Fill it in, delete the row, or check --id.")
    return name, ids


class _Matches(dict[str, int]):
    """For each column that is asked about, how many of the edges' ids it holds."""

    def __init__(self, table: Table, ends: np.ndarray, exact: bool) -> None:
        self.table, self.ends, self.exact = table, ends, exact
        self._cells: dict[str, np.ndarray] = {}

    def __missing__(self, name: str) -> int:
        self[name] = int((find_ids(self.cells(name), self.ends, self.exact) >= 0).sum())
        return self[name]

    def cells(self, name: str) -> np.ndarray:
        if name not in self._cells:
            self._cells[name] = self.table.text(name)
        return self._cells[name]

    def is_distinct(self, name: str) -> bool:
        return len(pd.unique(self.cells(name))) > 0.9 * self.table.size

    def likely(self, names: list[str]) -> list[str]:
        """Those that are worth reading whole, by their name or their first rows."""
        ends = set(id_keys(self.ends)) if len(names) > 1 else set()

        def starts_like_ids(name: str) -> bool:
            head = self.table.text(name, _HEAD)
            return len(set(head)) > len(head) / 2 and not ends.isdisjoint(id_keys(head))

        return [
            name
            for i, name in enumerate(names)
            if i == 0 or _says_id(name) or (i < _MAX_CANDIDATES and starts_like_ids(name))
        ]


def _choose(table: Table, columns: Columns, matches: _Matches) -> str:
    taken = [table.find(name) for name in (*columns.target, columns.split_column)]
    if not (free := [name for name in table.names if name not in taken]):
        raise InputError(f"{table.label} has no column of node ids. Add one, and name it with --id.")
    likely = matches.likely(free)
    most = max(matches[name] for name in likely)
    rivals = [name for name in likely if matches[name] > most / 2]
    plain = table.find(*_PLAIN_NAMES)
    if not rivals or (plain and plain not in rivals):  # it is then refused, with what does match
        return plain or table.find(*ID_NAMES) or free[0]

    def prefer(holds: Callable[[str], bool]) -> None:
        rivals[:] = list(filter(holds, rivals)) or rivals

    def counts_rows(name: str) -> bool:
        cells, rows = matches.cells(name), np.arange(table.size + 1).astype(str)
        return bool(_ROW_LABELS.fullmatch(name_key(name))) and any(
            (cells == counted).all() for counted in (rows[:-1], rows[1:])
        )

    if len(rivals) > 1:
        ignored = list(map(table.find, columns.ignore))
        prefer(lambda name: name not in ignored)
        prefer(lambda name: _says_id(name) and matches[name] >= 0.9 * most)
        prefer(matches.is_distinct)
        counters = list(filter(counts_rows, rivals))
        beside = next((name for name in free if name not in counters), None)
        if not counters:
            prefer(lambda name: matches[name] == len(matches.ends))
        elif beside in rivals and matches[beside] == most:  # the index was saved in front of the ids
            prefer(lambda name: name not in counters)
    if any((matches.cells(name) != matches.cells(rivals[0])).any() for name in rivals[1:]):
        raise InputError(
            f"{table.label}: the ids that the edges use could be those of {listed(rivals)}. Name one with --id."
        )
    return plain if plain in rivals else rivals[0]


def _says_id(name: str) -> bool:
    return name_key(name) in map(name_key, _PLAIN_NAMES) or bool(_ENDS_IN_ID.search(name))
