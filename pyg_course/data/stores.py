"""Where a table's cells lie: in DuckDB, which needs no Python string for each, or in arrays.

Columns are addressed by position, so no user's text ever enters a query.
"""

from contextlib import suppress
from itertools import islice
from typing import Protocol

import duckdb
import numpy as np
import pandas as pd

PADDING = " \t\r\n\u00a0"
_SAMPLED_ROWS = 200_000
_COLUMNS_A_QUERY = 100  # planning a query takes time quadratic in its columns


class Store(Protocol):
    size: int

    def is_typed(self, column: int) -> bool:
        """Whether it holds numbers, and not text that spells them."""

    def text(self, column: int, rows: int | None = None) -> np.ndarray:
        """The cells, or the first `rows`, without their padding; a blank one is the empty string."""

    def numbers(self, columns: list[int]) -> dict[int, np.ndarray]:
        """Those of the columns that hold only plain finite numbers and blanks (NaN)."""

    def distinct(self, column: int) -> tuple[np.ndarray, int]:
        """One in k of the distinct cells, and k. A value is in the sample of all columns or of none."""

    def numbered(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """The distinct cells of two columns by first appearance, and each cell's position [2, rows] in them."""


def connect() -> duckdb.DuckDBPyConnection:
    """An in-memory database that downloads nothing and writes nothing to the working folder."""
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    with suppress(duckdb.InvalidInputException):  # in a notebook without ipywidgets, where it is off already
        db.execute("SET enable_progress_bar = false")
    return db


class DatabaseStore:
    """The table `cells`, whose columns are c0, c1, ..."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self.db, self.types = db, [str(kind) for kind in db.table("cells").types]
        self.size: int = db.execute("SELECT count(*) FROM cells").fetchall()[0][0]

    def is_typed(self, column: int) -> bool:
        return self.types[column] != "VARCHAR"

    def text(self, column: int, rows: int | None = None) -> np.ndarray:
        query = f"SELECT trim({self._as_text(column)}, ?) AS cell FROM cells LIMIT {rows or self.size}"
        return self.db.execute(query, [PADDING]).fetchnumpy()["cell"].astype(object)

    def numbers(self, columns: list[int]) -> dict[int, np.ndarray]:
        # Minus infinity stands for "not a number".
        cast = "if(c{0} IS NULL, 'nan'::DOUBLE, coalesce(try_cast(c{0} AS DOUBLE), '-inf')) AS c{0}"
        found: dict[int, np.ndarray] = {}
        rest = iter(columns)
        while some := list(islice(rest, _COLUMNS_A_QUERY)):
            values = self.db.execute(f"SELECT {', '.join(map(cast.format, some))} FROM cells").fetchnumpy()
            found |= {i: np.asarray(v) for i in some if not np.isinf(v := values[f"c{i}"]).any()}
        return found

    def distinct(self, column: int) -> tuple[np.ndarray, int]:
        every, cell = self.size // _SAMPLED_ROWS + 1, self._as_text(column)
        sample = f"SELECT DISTINCT {cell} AS cell FROM cells WHERE hash({cell}) % {every} = 0"
        found = self.db.execute(f"SELECT DISTINCT trim(cell, ?) AS cell FROM ({sample})", [PADDING])
        return found.fetchnumpy()["cell"].astype(object), every

    def numbered(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        a, b = self._as_text(first), self._as_text(second)
        self.db.execute(f"""
            CREATE TABLE ids AS SELECT id FROM (
                SELECT {a} AS id, 2 * rowid AS place FROM cells
                UNION ALL SELECT {b}, 2 * rowid + 1 FROM cells
            ) GROUP BY id ORDER BY min(place)""")
        found = self.db.execute(f"""
            SELECT cells.rowid AS place, a.rowid::INTEGER AS first, b.rowid::INTEGER AS second
            FROM cells JOIN ids a ON {a} = a.id JOIN ids b ON {b} = b.id""").fetchnumpy()
        codes = np.empty((2, self.size), dtype=np.int32)
        codes[0, found["place"]], codes[1, found["place"]] = found["first"], found["second"]

        # Padding is taken off the distinct cells rather than off every one.
        texts = self.db.execute("SELECT id FROM ids").fetchnumpy()["id"].astype(object)
        joined = "\0".join(["", *texts, ""])
        if not any(
            blank in joined and (f"\0{blank}" in joined or f"{blank}\0" in joined) for blank in PADDING
        ):
            return texts, codes
        texts = np.array([text.strip(PADDING) for text in texts], dtype=object)
        merged, texts = pd.factorize(texts)
        return texts, merged[codes]

    def _as_text(self, column: int) -> str:
        cell = f"c{column}::VARCHAR"
        if self.types[column] in ("DOUBLE", "FLOAT"):  # a gap turns whole numbers into floats
            cell = f"regexp_replace(nullif({cell}, 'nan'), '\\.0$', '')"
        return f"coalesce({cell}, '')"


class ArrayStore:
    """An array for each column, of numbers or of strings. DuckDB spends a millisecond on each column."""

    def __init__(self, columns: list[np.ndarray]) -> None:
        self.columns, self.size = columns, len(columns[0])

    def is_typed(self, column: int) -> bool:
        return self.columns[column].dtype != object

    def text(self, column: int, rows: int | None = None) -> np.ndarray:
        codes, texts = self._factorised(column, rows)
        return texts[codes]

    def numbers(self, columns: list[int]) -> dict[int, np.ndarray]:
        found = {}
        for i in columns:
            cells = self.columns[i]
            try:
                values = (cells if self.is_typed(i) else np.where(cells == "", "nan", cells)).astype(float)
            except ValueError:
                continue
            if not np.isinf(values).any():
                found[i] = values
        return found

    def distinct(self, column: int) -> tuple[np.ndarray, int]:
        return pd.unique(self._factorised(column)[1]), 1

    def numbered(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        (a, a_texts), (b, b_texts) = self._factorised(first), self._factorised(second)
        merged, texts = pd.factorize(np.concatenate([a_texts, b_texts]))
        codes, order = pd.factorize(np.column_stack([merged[a], merged[b + len(a_texts)]]).ravel())
        return texts[order], codes.reshape(-1, 2).T

    def _factorised(self, column: int, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        codes, values = pd.factorize(self.columns[column][:rows], use_na_sentinel=False)
        if self.is_typed(column):
            texts = ["" if value != value else str(value).removesuffix(".0") for value in values]
        else:
            texts = [value.strip(PADDING) for value in values]
        return codes, np.array(texts, dtype=object)
