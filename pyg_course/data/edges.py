"""Edge lists: which columns hold the ends, numbering their ids, and merging repeats."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch

from pyg_course.columns import Columns
from pyg_course.data.cells import Column, read_numbers
from pyg_course.data.layout import NUMBER, name_key, names_above_numbers
from pyg_course.data.tables import PADDING, Source, Table, listed
from pyg_course.errors import InputError

_ENDS = [
    ("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("src", "tgt"), ("src", "trg"),
    ("source", "destination"), ("origin", "destination"), ("start", "end"), ("head", "tail"), ("u", "v"),
    ("sender", "receiver"), ("sender", "recipient"), ("follower", "followee"), ("follower", "followed"),
    ("citing", "cited"), ("parent", "child"), ("user", "friend"), ("user", "item"),
]  # fmt: skip
END_NAMES = [
    (a + tail, b + tail) for tail in ("", "id", "node", "nodeid", "nid", "name") for a, b in _ENDS
] + [
    (stem + a, stem + b)
    for stem in ("node", "id", "nodeid", "vertex", "user", "person", "name", "protein", "gene", "author")
    for a, b in ("12", "ab")
]
WEIGHT_NAMES = ("weight", "weights", "edgeweight", "strength", "w")


@dataclass
class EdgeList:
    """The rows of an edge list. `ends` [2, rows] holds positions in `ids`, ordered by first appearance."""

    table: Table
    end_columns: tuple[str, str]
    ids: np.ndarray
    ends: np.ndarray


def read_edge_list(source: Source, columns: Columns, trained: Columns, label: str) -> EdgeList:
    """`trained` holds the names found at training time, which are tried before the usual ones."""
    named = [(c.from_column, c.to_column) for c in (columns, trained)]
    usual = [*named, *END_NAMES]
    header = partial(_has_header, named=named) if columns.header is None else columns.header
    table = Table(source, label, [*(name for pair in usual for name in pair), *WEIGHT_NAMES], header)
    end_columns = _end_columns(table, columns, usual)
    edges = EdgeList(table, end_columns, *_number_ends(table, end_columns))
    first = edges.ids[edges.ends[:, 0]]
    if not table.has_header and columns.header is None and not any(map(str.isdigit, first)):
        table.notes.append(
            f"{table.label}: the first row ({listed(first)}) is read as an edge. "
            "If it is a header, pass --header."
        )
    return edges


def read_weights(edges: EdgeList, columns: Columns, trained: Columns) -> tuple[str | None, np.ndarray | None]:
    """The weight column and its values: named, usual, or numbers in the last of three unnamed columns."""
    table = edges.table
    name = table.choose(columns.weight_column, "--weight-column", trained.weight_column, *WEIGHT_NAMES)
    is_triple = not table.has_header and len(table.names) == 3
    if (
        name is None
        and is_triple
        and (table.plain_numbers(table.names[2:]) or Column(table, table.names[2]).is_numeric)
    ):
        name = table.names[2]
    if name is None or (
        not columns.weight_column and name in [*map(table.find, columns.ignore), *edges.end_columns]
    ):
        return None, None
    remedy = f"Weights are finite numbers from 0 up: correct it, or leave them out with --ignore {name!r}."
    weights = read_numbers(table, name, remedy)
    if np.isnan(weights).all() and not columns.weight_column:
        return None, None
    for row in np.flatnonzero(~usable_weights(weights))[:1]:
        raise table.error(row, name, f"{table.text(name)[row]!r} is not a weight. {remedy}")
    return name, weights.astype(np.float32)


def usable_weights(weights: np.ndarray) -> np.ndarray:
    return (weights >= 0) & (weights <= np.finfo(np.float32).max)


def merge_edges(
    ends: np.ndarray, weights: np.ndarray | None, directed: bool
) -> tuple[torch.Tensor, torch.Tensor | None, str]:
    """Sorted distinct edges, their weights, and a note.

    A repeated edge keeps its largest weight, so listing it once, twice or both ways comes to the same.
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


def _has_header(
    rows: list[list[str]], expected: Collection[str], named: list[tuple[str | None, str | None]]
) -> bool:
    """A first row is a header only on evidence, for taking an edge for one would lose it."""
    first = [name_key(cell) for cell in rows[0]]
    if any(name and name_key(name) in first for pair in named for name in pair):
        return True
    if any(names_above_numbers(rows)) and not (rows[0][0] and any(map(NUMBER.fullmatch, rows[0][:2]))):
        return True
    below = {cell for row in rows[1:] for cell in row[:2]}
    shapes = {re.sub(r"\d+", "0", cell) for cell in below}
    if any(re.sub(r"\d+", "0", cell) in shapes for cell in rows[0][:2]):  # node1,node2 above node7,node3
        return False
    return sum(key in expected for key in first) >= 2


def _end_columns(
    table: Table, columns: Columns, usual: list[tuple[str | None, str | None]]
) -> tuple[str, str]:
    first = table.choose(columns.from_column, "--from-column")
    second = table.choose(columns.to_column, "--to-column")
    for a, b in usual:
        pair = first or table.find(a), second or table.find(b)
        if pair[0] and pair[1] and pair[0] != pair[1]:
            return pair[0], pair[1]
    taken = (first, second, table.find(columns.weight_column, *WEIGHT_NAMES))
    free = [name for name in table.names if name not in taken and not name_key(name).startswith("unnamed")]
    if len(free) < [first, second].count(None) or (first and first == second):
        raise InputError(
            f"{table.label} needs a column for each end of an edge, but has {listed(table.names)}. Separate "
            "the ends by commas, semicolons, tabs or spaces, and check --from-column and --to-column."
        )
    return first or free.pop(0), second or free.pop(0)


def _number_ends(table: Table, end_columns: tuple[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """Ids by first appearance, and each end's position among them, without a Python string per edge."""
    first, second = (f"coalesce({table.text_sql(name)}, '')" for name in end_columns)
    table.db.execute(f"""
        CREATE TABLE ids AS SELECT id FROM (
            SELECT {first} AS id, 2 * rowid AS place FROM cells
            UNION ALL SELECT {second}, 2 * rowid + 1 FROM cells
        ) GROUP BY id ORDER BY min(place)""")
    found = table.db.execute(f"""
        SELECT cells.rowid AS place, a.rowid::INTEGER AS first, b.rowid::INTEGER AS second
        FROM cells JOIN ids a ON {first} = a.id JOIN ids b ON {second} = b.id""").fetchnumpy()
    ends = np.empty((2, table.size), dtype=np.int32)
    ends[0, found["place"]], ends[1, found["place"]] = found["first"], found["second"]

    # Padding is taken off the distinct ids rather than off every cell.
    spelt = table.db.execute(
        "SELECT trim(id, $1) AS id, id <> trim(id, $1) AS padded FROM ids", [PADDING]
    ).fetchnumpy()
    ids = np.asarray(spelt["id"], dtype=object)
    if spelt["padded"].any():
        merged, ids = pd.factorize(ids)
        ends = merged[ends]
    for blank in np.flatnonzero(ids == ""):
        row, side = np.argwhere(blank == ends.T)[0]
        raise table.error(row, end_columns[side], "an edge needs both ends. Fill the cell or delete the row.")
    return ids, ends
