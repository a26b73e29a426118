"""A user's table, from a file or a DataFrame, held in DuckDB with its text as it was typed."""

import csv
import difflib
import glob
import os
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import duckdb
import numpy as np
import pandas as pd

from pyg_course.data.layout import (
    COMMENT,
    SAMPLE_LINES,
    check_quotes,
    find_layout,
    has_header,
    is_gzip,
    name_key,
)
from pyg_course.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
HeaderRule = Callable[[list[list[str]], Collection[str]], bool]
PADDING = " \t\r\n\u00a0"


def connect() -> duckdb.DuckDBPyConnection:
    """An in-memory database that downloads nothing and writes nothing to the working folder."""
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    db.execute("SET enable_progress_bar = false")
    return db


def existing_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source)
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a file on this machine.")
    return path


def listed(values: Iterable[object], limit: int = 8) -> str:
    shown = [repr(value) for value in values]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit:,} more" if len(shown) > limit else "")


class Table:
    """The rows are in the database's table `cells`, whose columns are c0, c1, ...

    No user's text ever enters a query: `names` maps those positions to the header.

    Args:
        source: A path or a DataFrame.
        label: What messages call a DataFrame.
        expected: Names that show a line to be the header.
        header: Whether there is a header, or the rule that decides it.
    """

    def __init__(
        self,
        source: Source,
        label: str = "the table",
        expected: Iterable[str | None] = (),
        header: bool | HeaderRule = has_header,
    ) -> None:
        self.db = connect()
        self.label = label if isinstance(source, pd.DataFrame) else str(source)
        self.notes: list[str] = []
        self.has_header = True
        self.separator: str | None = None
        if isinstance(source, pd.DataFrame):
            names = self._load_frame(source)
        elif Path(source).suffix.lower() in (".parquet", ".pq"):
            names = self._load_parquet(existing_file(source))
        else:
            names = self._load_text(existing_file(source), {name_key(n) for n in expected if n}, header)
        self.names = [name.strip() or f"unnamed{i + 1}" for i, name in enumerate(names)]
        self._position = {name: i for i, name in enumerate(self.names)}
        self._types = [str(kind) for kind in self.db.table("cells").types]
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"{self.label} has two columns named {repeated[0]!r}. Rename one.")
        self.size: int = self.db.execute("SELECT count(*) FROM cells").fetchall()[0][0]
        if not self.size:
            raise InputError(f"{self.label} has no rows. Give a table with at least one.")

    def find(self, *candidates: str | None) -> str | None:
        """The column that matches the first possible candidate, whatever its case and punctuation."""
        for name in filter(None, candidates):
            if name in self._position:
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

    def text_sql(self, name: str) -> str:
        """The expression for a column as text, padding included."""
        column = f"c{self._position[name]}"
        if self._types[self._position[name]] in ("DOUBLE", "FLOAT"):  # a gap turns whole numbers into floats
            return f"regexp_replace(nullif({column}::VARCHAR, 'nan'), '\\.0$', '')"
        return f"{column}::VARCHAR"

    def text(self, name: str) -> np.ndarray:
        """The cells without their padding; a blank one is the empty string."""
        query = f"SELECT trim(coalesce({self.text_sql(name)}, ''), ?) AS cell FROM cells"
        return self.db.execute(query, [PADDING]).fetchnumpy()["cell"].astype(object)

    def plain_numbers(self, names: list[str]) -> dict[str, np.ndarray]:
        """Those of the columns that hold only numbers and blanks (NaN). One query, and no Python strings."""
        columns = {f"c{self._position[name]}": name for name in names}
        # Minus infinity stands for "not a number", which sends the column to the full parser.
        cast = "if({0} IS NULL, 'nan'::DOUBLE, coalesce(try_cast({0} AS DOUBLE), '-inf')) AS {0}"
        if not columns:
            return {}
        values = self.db.execute(f"SELECT {', '.join(map(cast.format, columns))} FROM cells").fetchnumpy()
        return {columns[c]: np.asarray(v) for c, v in values.items() if not np.isinf(v).any()}

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in reversed(self.names)}

    def _load_frame(self, frame: pd.DataFrame) -> list[str]:
        names = [str(name) for name in frame.columns]
        columns = [frame.iloc[:, i] for i in range(frame.shape[1])]
        index_has_ids = frame.index.name is not None or frame.index.dtype.kind == "O"
        if index_has_ids and str(frame.index.name or "index") not in names:
            names.insert(0, str(frame.index.name or "index"))
            columns.insert(0, pd.Series(list(frame.index)))
        if not columns:
            raise InputError(f"{self.label} is empty. Give a table with at least one row.")
        storable = {f"c{i}": _storable(column).reset_index(drop=True) for i, column in enumerate(columns)}
        self.db.register("frame", pd.DataFrame(storable))
        self.db.execute("CREATE TABLE cells AS FROM frame")
        return names

    def _load_parquet(self, path: Path) -> list[str]:
        scan = "read_parquet(?, hive_partitioning = false)"
        with _explained(path):
            names = [row[0] for row in self.db.execute(f"DESCRIBE FROM {scan}", [_literal(path)]).fetchall()]
            aliases = ", ".join(f"c{i}" for i in range(len(names)))
            self.db.execute(f"CREATE TABLE cells AS FROM {scan} AS file({aliases})", [_literal(path)])
        return names

    def _load_text(self, path: Path, expected: set[str], header: bool | HeaderRule) -> list[str]:
        with _explained(path):
            layout = find_layout(path, expected)
        self.separator = layout.separator
        self.has_header = header if isinstance(header, bool) else header(layout.rows, expected)
        width = len(layout.rows[0]) if self.has_header else max(map(len, layout.rows))
        names = layout.rows[0] if self.has_header else [f"column{i + 1}" for i in range(width)]
        if layout.comment_header and not self.has_header and header is not False:
            names = layout.comment_header + names[len(layout.comment_header) :]
        if layout.titles:
            self.notes.append(f"{path}: skipped above the table: {listed(layout.titles, 3)}.")

        # One spare column catches the rows that are too long, which DuckDB would cut short.
        columns = [f"c{i}" for i in range(width + 1)]
        scan = """read_csv($path, auto_detect = false, header = false, columns = $columns, delim = $separator,
            quote = $quote, escape = $quote, skip = $skip, compression = $compression, null_padding = true,
            strict_mode = false, parallel = $parallel, hive_partitioning = false)"""
        if layout.separator is None:
            parts = ", ".join(f"parts[{i + 1}] AS {column}" for i, column in enumerate(columns))
            scan = rf"(SELECT {parts} FROM (SELECT regexp_extract_all(c0, '\S+') AS parts FROM {scan}))"
        options = {
            "path": _literal(path),
            "columns": dict.fromkeys(columns, "VARCHAR"),
            "separator": layout.separator or "\x1f",
            "quote": '"' if layout.separator else "",
            "skip": layout.start + self.has_header,
            "compression": "gzip" if is_gzip(path) else "none",
        }
        with _explained(path):
            try:
                self.db.execute(f"CREATE TABLE cells AS FROM {scan}", options | {"parallel": True})
            except duckdb.Error as error:  # rows cannot be padded in parallel if a cell holds a line break
                if "parallel" not in str(error):
                    raise
                self.db.execute(f"CREATE TABLE cells AS FROM {scan}", options | {"parallel": False})
            breaks = self.db.execute("SELECT bool_or(contains(COLUMNS(*), chr(10))) FROM cells").fetchall()[0]
            check_quotes(path, layout, None if any(breaks) else SAMPLE_LINES)
        self._drop_blanks_and_comments(columns)
        self._check_rows(width)
        return names

    def _drop_blanks_and_comments(self, columns: list[str]) -> None:
        blank = f"trim(concat({', '.join(columns)}), $padding) = ''"
        comment = "coalesce(regexp_matches(c0, $comment), false)"
        # Comparing the first character spares nearly every row the slower tests.
        drop = f"CASE WHEN c0 >= '&' AND c0 NOT LIKE '`%' THEN false ELSE {blank} OR {comment} END"
        values = {"padding": PADDING, "comment": COMMENT}
        dropped = self.db.execute(f"SELECT c0 FROM cells WHERE {drop}", values).fetchall()
        if comments := [first for (first,) in dropped if first and first.strip()]:
            self.notes.append(f"{self.label}: skipped as comments: {listed(comments, 3)}.")
        if dropped:
            self.db.execute(f"CREATE OR REPLACE TABLE cells AS FROM cells WHERE NOT {drop}", values)

    def _check_rows(self, width: int) -> None:
        too_long = f"SELECT rowid, c0 FROM cells WHERE trim(c{width}) <> '' ORDER BY rowid LIMIT 1"
        for row, first in self.db.execute(too_long).fetchall():
            raise InputError(
                f"{self.label}, data row {row + 1} (it starts with {first!r}) has more than {width} cells. "
                "Put quotes around a cell that holds the separator, or name every column."
            )


def _storable(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iuf":
        return column.astype(np.float32) if column.dtype == np.float16 else column
    return column.astype(object).map(str, na_action="ignore").astype(object).where(column.notna(), None)


def _literal(path: Path) -> str:
    """DuckDB takes any path for a pattern, and some relative ones for addresses."""
    return glob.escape(str(path.absolute()))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise InputError(f"{path} does not fit in memory. Use fewer rows or a larger machine.") from None
    except (duckdb.Error, csv.Error, UnicodeDecodeError, OSError, EOFError, zlib.error) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid unicode" in str(error).lower():
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        cause = " ".join(str(error).split("Possible")[0].split())[:300]
        raise InputError(
            f"{path} cannot be read as a table: {cause.rstrip('.')}. Mend it or export it again."
        ) from None
