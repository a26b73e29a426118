"""Which files of a folder release 0.1 wrote. It kept no record, so they are known by their content."""

import base64
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import duckdb

from pyg_course.data.loading import literal
from pyg_course.data.stores import connect
from pyg_course.data.writing import write_table

_REPORTED = ("learning_curves.png", "errors.png", "embedding.png", "graph.png", "groups.png")
_BEGINNINGS = {
    "model/model.json": rb'\{\s+"format_version": 1,',
    "model/weights.safetensors": rb'.{8}\{"(constants|memory|model)/|.{8}\{\}',
    "metrics.json": rb'\{\s+"validation": .*"seeds": ',
    "config.yaml": rb".*^seeds: \d+\s+plots: ",
    "report.html": rb"\s*<!doctype html>.*: report</title>",
    "predictions.csv": rb"id,prediction|source,target,score",
    "embeddings.csv": rb"id,e0\b",
    "comparison.csv": rb"layer,validation,test,",
    "predictions.parquet": rb"PAR1",
    "embeddings.parquet": rb"PAR1",
}
_DRAWN_WITH = {
    "adjacency.png": "groups.png",
    "training.gif": "groups.png",
    "comparison.png": "comparison.csv",
}
NAMES = (*_BEGINNINGS, *_REPORTED, *_DRAWN_WITH)


def written_files(folder: Path) -> list[str]:
    def content(name: str, size: int = -1) -> bytes:
        with suppress(OSError), (folder / name).open("rb") as file:
            return file.read(size)
        return b""

    found = [
        name for name, start in _BEGINNINGS.items() if re.match(start, content(name, 2**16), re.S | re.M)
    ]
    if "model/model.json" not in found and "metrics.json" not in found:
        return []
    found = [name for name in found if not _differs_from_parquet(folder / name)]
    report = content("report.html")
    found += [name for name in _REPORTED if content(name) and base64.b64encode(content(name)) in report]
    return found + [name for name, other in _DRAWN_WITH.items() if other in found and content(name, 1)]


def _differs_from_parquet(table: Path) -> bool:
    """Each CSV was written beside a Parquet copy, which shows whether it has been edited."""
    copy = table.with_suffix(".parquet")
    if table.suffix != ".csv" or not copy.is_file():
        return False
    with tempfile.TemporaryDirectory() as scratch, connect() as db, suppress(duckdb.Error):
        write_table(db.read_parquet(literal(copy)).df(), again := Path(scratch, table.name))
        return again.read_bytes().splitlines() != table.read_bytes().splitlines()
    return True
