"""Rows of text into a store, without blank rows and comments, and refusing a row that is too long."""

import glob
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from pyg_course.data.layout import COMMENT, is_row
from pyg_course.data.stores import PADDING, connect
from pyg_course.errors import InputError, listed


def columns_of(rows: Iterable[list[str]], width: int, path: Path, notes: list[str]) -> list[np.ndarray]:
    kept: list[np.ndarray] = []
    dropped = []
    for row in rows:
        if not is_row(row):
            dropped += row[:1]
        elif any(map(str.strip, row[width:])):
            raise _too_long(path, len(kept), row[0], width)
        else:
            kept.append(np.array(row[:width] + [""] * (width - len(row)), dtype=object))
    notes += _comments(path, dropped)
    return list(np.array(kept, dtype=object).reshape(-1, width).T)


def scan(source: Callable[[], Any], skip: int, width: int, separator: str | None) -> Any:
    # One spare column catches the rows that are too long, which DuckDB would cut short.
    db, columns, quote = connect(), [f"c{i}" for i in range(width + 1)], '"' if separator else ""

    def load(parallel: bool) -> None:
        rows = db.read_csv(
            source(), auto_detect=False, header=False, columns=dict.fromkeys(columns, "VARCHAR"),
            sep=separator or "\x1f", quotechar=quote, escapechar=quote, skiprows=skip, compression="none",
            null_padding=True, strict_mode=False, parallel=parallel, hive_partitioning=False,
        )  # fmt: skip
        if separator is None:
            parts = ", ".join(f"parts[{i + 1}] AS {column}" for i, column in enumerate(columns))
            rows = rows.project(r"regexp_extract_all(c0, '\S+') AS parts").project(parts)
        rows.create("cells")

    try:
        load(parallel=True)
    except duckdb.Error as error:  # rows cannot be padded in parallel if a cell holds a line break
        if "parallel" not in str(error):
            raise
        load(parallel=False)
    return db


def clean(db: Any, width: int, path: Path, notes: list[str]) -> None:
    """What `columns_of` does to rows, inside the database."""
    blank = f"trim(concat({', '.join(f'c{i}' for i in range(width + 1))}), $padding) = ''"
    comment = "coalesce(regexp_matches(c0, $comment), false)"
    # Comparing the first character spares nearly every row the slower tests.
    drop = f"CASE WHEN c0 >= '&' AND c0 NOT LIKE '`%' THEN false ELSE {blank} OR {comment} END"
    values = {"padding": PADDING, "comment": COMMENT}
    if dropped := db.execute(f"SELECT c0 FROM cells WHERE {drop}", values).fetchall():
        notes += _comments(path, [first or "" for (first,) in dropped])
        db.execute(f"CREATE OR REPLACE TABLE cells AS FROM cells WHERE NOT {drop}", values)
    too_long = f"SELECT rowid, c0 FROM cells WHERE trim(c{width}) <> '' ORDER BY rowid LIMIT 1"
    for row, first in db.execute(too_long).fetchall():
        raise _too_long(path, row, first, width)


def _comments(path: Path, first_cells: list[str]) -> list[str]:
    comments = [cell for cell in first_cells if cell.strip()]
    return [f"{path}: skipped as comments: {listed(comments, 3)}."] if comments else []


def _too_long(path: Path, row: int, first: str, width: int) -> InputError:
    return InputError(
        f"{path}, data row {row + 1} (it starts with {first!r}) has more than {width} cells. "
        "Put quotes around a cell that holds the separator, or name every column."
    )


def literal(path: Path) -> str:
    """DuckDB takes any path for a pattern, and some relative ones for addresses."""
    return glob.escape(str(path.absolute()))
