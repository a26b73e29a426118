"""A text file, workbook, Parquet file or DataFrame, opened as named columns of cells."""

import csv
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import numpy as np
import pandas as pd

from pyg_course.data.layout import (
    SAMPLE_LINES,
    TITLE_LINES,
    Layout,
    check_quotes,
    is_row,
    name_key,
    sheet_layout,
    split_lines,
    text_layout,
)
from pyg_course.data.loading import clean, columns_of, literal, scan
from pyg_course.data.stores import PADDING, ArrayStore, DatabaseStore, Store, connect
from pyg_course.errors import InputError, listed

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
HeaderRule = Callable[[list[list[str]], Collection[str]], bool]
MAX_COLUMNS = 200_000
_WIDE = 2000  # columns, above which arrays are quicker than DuckDB
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf-8", "windows-1252"]  # UTF-16 is known by its byte-order mark


@dataclass
class Opened:
    names: list[str]
    store: Store
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    layout: Layout | None = None  # of a text file
    given: Callable[[int], pd.Series] | None = None  # a column in its own type, where the source has types


def existing_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source)
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a file on this machine.")
    return path


def file_kind(path: Path) -> str:
    """The ending, in lower case and without .gz."""
    return Path(path.stem if _is_gzip(path) else path).suffix.lower()


def file_bytes(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if _is_gzip(path) else path.read_bytes()


def decode(content: bytes, label: object) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    from bs4 import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=_ENCODINGS)
    encoding = found.original_encoding or "utf-8"
    if found.contains_replacement_characters or not encoding.startswith(("utf", *_ENCODINGS)):
        raise InputError(f"{label} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'.")
    return found.unicode_markup or "", encoding


def open_frame(frame: pd.DataFrame, label: str) -> Opened:
    names, columns = [str(name) for name in frame.columns], [column for _, column in frame.items()]
    index_has_ids = frame.index.name is not None or frame.index.dtype.kind == "O"
    if index_has_ids and str(frame.index.name or "index") not in names:
        names.insert(0, str(frame.index.name or "index"))
        columns.insert(0, pd.Series(list(frame.index)))
    if not columns:
        raise InputError(f"{label} is empty. Give a table with at least one row.")
    return Opened(names, ArrayStore(list(map(storable, columns))), given=columns.__getitem__)


def open_file(path: Path, holds: str, expected: set[str], header: bool | HeaderRule) -> Opened:
    """`holds` says what a row is, which picks the sheet of a workbook."""
    kind = file_kind(path)
    if kind in (".json", ".jsonl", ".ndjson"):
        raise InputError(f"{path} is JSON, which is not supported. Save it as CSV, .xlsx or Parquet.")
    with _explained(path):
        if kind in (".parquet", ".pq"):
            return _open_parquet(path)
        if kind in _WORKBOOKS:
            return _open_workbook(path, holds, expected, header)
        return _open_text(path, expected, header)


def storable(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "f":
        return column.to_numpy(np.float64 if column.dtype.itemsize > 4 else np.float32, na_value=np.nan)
    if column.dtype.kind in "iu" and not column.hasnans:
        return column.to_numpy()
    cells = column.to_numpy(dtype=object, na_value="")
    return cells if pd.api.types.infer_dtype(cells) == "string" else np.array(list(map(str, cells)), object)


def _open_parquet(path: Path) -> Opened:
    db = connect()
    file = db.read_parquet(literal(path), hive_partitioning=False)
    if len(file.columns) > _WIDE:
        return open_frame(file.df(), str(path))
    aliases = ", ".join(f"c{i}" for i in range(len(file.columns)))
    file.create_view("file")
    db.execute(f"CREATE TABLE cells AS FROM file AS renamed({aliases})")
    return Opened(
        file.columns,
        DatabaseStore(db),
        given=lambda i: db.execute(f"SELECT DISTINCT c{i} FROM cells").df().iloc[:, 0],
    )


def _open_workbook(path: Path, holds: str, expected: set[str], header: bool | HeaderRule) -> Opened:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = {
                name: rows
                for name in visible
                if (rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python())
            }
    except CalamineError as error:
        raise InputError(f"{path} is not a valid workbook: {error}. Save it again.") from None
    sheet = _choose_sheet(sheets, holds, expected, path)
    values = sheets[sheet]
    texts = [[_as_shown(value) for value in row] for row in values]
    layout = sheet_layout(texts, expected, str(path))
    names, has_header, notes = _heading(layout, expected, header, path)
    start = len(layout.above) + has_header
    columns = columns_of(texts[start:], len(names), path, notes)
    kept = [row for row, text in zip(values[start:], texts[start:], strict=True) if is_row(text)]
    for i, cells in enumerate(zip(*kept, strict=True)):
        if all(type(cell) in (float, int) or cell == "" for cell in cells):  # no decimal mark to doubt
            columns[i] = np.array([np.nan if cell == "" else cell for cell in cells], dtype=float)
    notes += [f"{path}: read the sheet {sheet!r}."] * (len(sheets) > 1)
    return Opened(names, ArrayStore(columns), notes, has_header)


def _as_shown(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip(PADDING)


def _choose_sheet(sheets: dict[str, list[list[Any]]], holds: str, expected: set[str], path: Path) -> str:
    """The only one, else the one that is named for what is sought, else the one with most expected names."""

    def evidence(sheet: str) -> tuple[bool, int]:
        top = {name_key(str(cell)) for row in sheets[sheet][:TITLE_LINES] for cell in row}
        return bool(re.search(f"(?i:(?<![a-z]){holds})|{holds.title()}", sheet)), len(top & expected)

    if not sheets:
        raise InputError(f"{path} is empty. Give a table with at least one row.")
    best = max(map(evidence, sheets))
    if len(likely := [sheet for sheet in sheets if evidence(sheet) == best]) > 1:
        raise InputError(
            f"{path} has several sheets that may hold the {holds}s: {listed(likely)}. "
            f"Name that one '{holds}s', or save it as a file of its own."
        )
    return likely[0]


def _open_text(path: Path, expected: set[str], header: bool | HeaderRule) -> Opened:
    content = file_bytes(path) or b"\n"
    text, encoding = decode(content, path)
    content = content if encoding == "utf-8" else text.encode()
    del text

    def lines(start: int = 0) -> Iterator[str]:
        return islice(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), start, None)

    layout, has_quotes = text_layout(lines(), expected, str(path)), b'"' in content
    if has_quotes:
        check_quotes(lines(), layout, SAMPLE_LINES, str(path))
    names, has_header, notes = _heading(layout, expected, header, path)
    notes += [f"{path}: read as {encoding} text."] * (encoding != "utf-8")
    skipped = layout.above + [layout.first] * has_header
    start = sum(record.lines for record in skipped)
    store: Store
    if len(names) > _WIDE:
        store = ArrayStore(columns_of(split_lines(lines(start), layout.separator), len(names), path, notes))
        may_hide_rows = has_quotes
    else:
        # DuckDB counts the rows to skip in its own way, so it gets the file only where that is by lines.
        as_it_is = encoding == "utf-8" and not _is_gzip(path) and start == len(skipped)
        as_it_is &= not any('"' in title for title in layout.titles)
        if as_it_is:
            db = scan(lambda: literal(path), start, len(names), layout.separator)
        else:
            head = "".join(islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), start))
            body = content[len(head.encode()) :]
            db = scan(lambda: io.BytesIO(body), 0, len(names), layout.separator)
        breaks = "SELECT bool_or(contains(COLUMNS(*), chr(10))) FROM cells"
        may_hide_rows = has_quotes and any(db.execute(breaks).fetchall()[0])
        clean(db, len(names), path, notes)
        store = DatabaseStore(db)
    if may_hide_rows:
        check_quotes(lines(), layout, None, str(path))
    return Opened(names, store, notes, has_header, layout)


def _heading(
    layout: Layout, expected: set[str], header: bool | HeaderRule, path: Path
) -> tuple[list[str], bool, list[str]]:
    """The columns' names, whether the first row holds them, and a note on what stands above it."""
    if len(layout.rows[0]) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(layout.rows[0]):,} columns. The limit is {MAX_COLUMNS:,}.")
    has_header = header if isinstance(header, bool) else header(layout.rows, expected)
    names = layout.rows[0] if has_header else [f"column{i + 1}" for i in range(max(map(len, layout.rows)))]
    if layout.comment_header and not has_header and header is not False:
        names = layout.comment_header + names[len(layout.comment_header) :]
    notes = [f"{path}: skipped above the table: {listed(layout.titles, 3)}."] if layout.titles else []
    return names, has_header, notes


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise InputError(f"{path} does not fit in memory. Use fewer rows or a larger machine.") from None
    except (duckdb.Error, csv.Error, OSError, EOFError, zlib.error) as error:
        cause = " ".join(str(error).split("Possible")[0].split())[:300]
        raise InputError(
            f"{path} cannot be read as a table: {cause.rstrip('.')}. Mend it or export it again."
        ) from None
