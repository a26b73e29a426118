"""Tables of results, as CSV that is safe to open in a spreadsheet or as exact Parquet."""

import os
import re
from pathlib import Path

import duckdb
import pandas as pd

from pyg_course.data.stores import connect

ENDINGS = (".csv", ".csv.gz", ".parquet")
FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write Parquet if `path` ends in .parquet, else CSV, without the index. Failure raises OSError."""
    if Path(path).suffix.lower() == ".parquet":
        _write_parquet(frame, Path(path))
        return
    guarded = frame.copy(deep=False)
    for i, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            cells = frame.iloc[:, i].to_numpy(dtype=object)
            guarded.isetitem(i, pd.Series(list(map(_guard, cells)), index=frame.index, dtype=object))
    # Python's csv module quotes a lone carriage return only if the line ending has one.
    ending = "\r\n" if any("\r" in str(cell) for cell in _texts(guarded)) else "\n"
    header = [_guard(str(name)) for name in frame.columns]
    guarded.to_csv(Path(path).absolute(), index=False, header=header, lineterminator=ending)


def _texts(frame: pd.DataFrame) -> list[object]:
    return [*frame.columns, *frame.loc[:, [dtype.kind == "O" for dtype in frame.dtypes]].to_numpy().ravel()]


def _guard(cell: object) -> object:
    """A leading apostrophe makes a spreadsheet show the text instead of running it."""
    is_formula = isinstance(cell, str) and FORMULA.match(cell) and not PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    try:
        with connect() as db:
            db.from_df(frame).write_parquet(str(path.absolute()), use_tmp_file=False)
    except duckdb.IOException as error:
        raise OSError(f"{path} cannot be written: {error}") from error
