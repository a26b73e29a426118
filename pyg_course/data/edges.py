"""Edge lists: whether they have a header, numbering their ids, and merging repeats."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from pyg_course.columns import Columns
from pyg_course.data.ends import END_NAMES, WEIGHT_NAMES, choose_ends
from pyg_course.data.layout import NUMBER, name_key, names_above_numbers
from pyg_course.data.sources import Source
from pyg_course.data.tables import Table
from pyg_course.errors import InputError, listed


@dataclass
class EdgeList:
    """The rows of an edge list. `ends` [2, rows] holds positions in `ids`, ordered by first appearance."""

    table: Table
    end_columns: tuple[str, str]
    ids: np.ndarray
    ends: np.ndarray

    def error(self, position: int, problem: str) -> InputError:
        """About the first cell that holds `ids[position]`."""
        row, side = np.argwhere(position == self.ends.T)[0]
        return self.table.error(row, self.end_columns[side], problem)


def read_edge_list(
    source: Source,
    columns: Columns,
    trained: Columns,
    holds: str,
    label: str | None = None,
    format_1: bool = False,
) -> EdgeList:
    """`trained` holds the names found at training time. `format_1` is the schema's."""
    named = [name for c in (columns, trained) for name in (c.from_column, c.to_column) if name]
    header = (
        partial(_has_header, named=named, format_1=format_1) if columns.header is None else columns.header
    )
    expected = [*named, *(name for pair in END_NAMES for name in pair), *WEIGHT_NAMES]
    table = Table(source, holds, expected, header, label)
    names = choose_ends(table, columns, trained)
    edges = EdgeList(table, names, *table.store.numbered(*(table.position[name] for name in names)))
    for blank in np.flatnonzero(edges.ids == ""):
        raise edges.error(int(blank), "an edge needs both ends. Fill the cell or delete the row.")
    if table.layout and table.has_header and not format_1 and all(name in edges.ids for name in names):
        for row in np.flatnonzero((edges.ids[edges.ends.T] == names).all(axis=1))[:1]:
            raise table.error(row, names[0], "the header is repeated. Delete the row.")
    first = edges.ids[edges.ends[:, 0]]
    if not table.has_header and columns.header is None and not any(map(str.isdigit, first)):
        table.notes.append(
            f"{table.label}: the first row ({listed(first)}) is read as an edge. "
            "If it is a header, pass --header."
        )
    return edges


def merge_edges(
    ends: np.ndarray, weights: np.ndarray | None, directed: bool
) -> tuple[torch.Tensor, torch.Tensor | None, str]:
    """Sorted distinct edges, their weights, and a note.

    A repeated edge keeps its largest weight, so listing it once, twice or both ways comes to the same.
    PyG's `to_undirected` takes five times as long.
    """
    rows = ends.shape[1]
    packed = np.empty((rows if directed else 2 * rows, 2), dtype="<u4")  # one 64-bit sort key an edge
    packed[:rows, 1], packed[:rows, 0] = ends
    if not directed:
        packed[rows:, 0], packed[rows:, 1] = ends
    keys = packed.view("<u8").ravel()
    if weights is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights.take(order, mode="wrap")
    is_first = np.ones(len(keys), dtype=bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    if weights is not None and rows:
        weights = np.maximum.reduceat(weights, np.flatnonzero(is_first))
    edge_index = keys[is_first].view("<u4").reshape(-1, 2).T[::-1].astype(np.int64, order="C")

    loops = int(np.count_nonzero(edge_index[0] == edge_index[1]))
    distinct = edge_index.shape[1] if directed else (edge_index.shape[1] + loops) // 2
    note = f"{distinct:,} {'directed' if directed else 'undirected'} edges"
    note += f", {loops:,} of them self-loops" if loops else ""
    if distinct < rows:
        note += f"; {rows - distinct:,} repeats merged" + (
            "" if weights is None else ", keeping the largest weight"
        )
    return torch.from_numpy(edge_index), None if weights is None else torch.from_numpy(weights), note


def _has_header(rows: list[list[str]], expected: Collection[str], named: list[str], format_1: bool) -> bool:
    """A first row is a header only on evidence, for taking an edge for one would lose it."""
    first = [name_key(cell) for cell in rows[0]]
    if any(name_key(name) in first for name in named):
        return True
    is_numbered = rows[0] == list(map(str, range(len(first)))) and len(rows) > 5  # as pandas names columns
    if (
        is_numbered
        and not format_1
        and not any(NUMBER.fullmatch(cell) for row in rows[1:] for cell in row[:2])
    ):
        return True
    if any(names_above_numbers(rows)) and not (rows[0][0] and any(map(NUMBER.fullmatch, rows[0][:2]))):
        return True
    shapes = {_shape(cell) for row in rows[1:] if format_1 or row != rows[0] for cell in row[:2]}
    if any(_shape(cell) in shapes for cell in rows[0][:2]):  # node1,node2 above node7,node3
        return False
    # payer,payee above p7,p3: only words, and one of them above cells that all have digits
    coded = (all(re.search(r"\d", cell) for cell in column) for column in zip(*rows[1:], strict=False))
    above_codes = len(rows) > 5 and not re.search(r"\d", "".join(first)) and any(coded)
    return sum(key in expected for key in first) >= 2 or (above_codes and not format_1)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)
