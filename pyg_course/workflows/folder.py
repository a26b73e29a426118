"""The run folder, in which a run replaces only what a run has written, and never one of its inputs."""

import base64
import errno
import glob
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import duckdb

from pyg_course.data.stores import connect
from pyg_course.data.writing import write_table
from pyg_course.errors import InputError, listed
from pyg_course.files import PARTIAL, atomically, draft_of, put_in_place, remove
from pyg_course.options import RunOptions

RECORD = ".written.json"
UNFINISHED = ".unfinished"
MODEL = ("model/weights.safetensors", "model/model.json")
TABLES = ("predictions.csv", "predictions.parquet", "embeddings.csv", "embeddings.parquet")
REPORTED = ("learning_curves.png", "errors.png", "embedding.png", "graph.png", "groups.png")
# How each file of release 0.1 begins; it kept no record.
_FIRST_RELEASE = {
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
_NAMES = (*_FIRST_RELEASE, *REPORTED, *_DRAWN_WITH)


class RunFolder:
    """`RECORD` holds the checksum of each file that was written, so one that was edited since is the user's."""

    def __init__(
        self, options: RunOptions, name: str, outputs: Collection[str], inputs: Collection[Any]
    ) -> None:
        """Refuses a folder in which `outputs` cannot be written. `name` names it if `out` does not."""
        if options.out is None and options.resume:
            raise InputError("--resume needs --out, the folder of the interrupted run")
        numbered = (Path("runs", name if k == 1 else f"{name}-{k}") for k in count(1))
        self.path = (
            Path(options.out) if options.out is not None else next(p for p in numbered if not p.exists())
        )
        self.checkpoints, self.fresh = self.path / UNFINISHED, set[str]()
        self._refuse_if_used(options)
        self.recorded = self._read_record()
        for name in [name for name in _NAMES if is_among(self.path / name, inputs)]:
            if name in outputs:
                raise InputError(
                    f"{self.path / name} is an input, and this run would replace it; choose another --out"
                )
            self.recorded.pop(name, None)
        if theirs := [name for name in outputs if not self._is_free(name)]:
            raise InputError(
                f"{self.path} holds {listed(theirs)}, which no run wrote or which changed since. "
                "--overwrite replaces only a run's own files: move these, or choose another --out"
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written ({error.strerror}); choose another --out"
            ) from error
        if not options.resume:
            self.tidy()

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yields a temporary path, which then becomes the file or, with all its files, the folder `name`."""
        with draft_of(self.path / name) as draft:
            yield draft
            drafts = (
                {f"{name}/{file.name}": file for file in draft.iterdir()} if draft.is_dir() else {name: draft}
            )
            if theirs := [name for name in drafts if not self._is_free(name)]:
                raise FileExistsError(errno.EEXIST, f"{theirs[0]} appeared during the run", str(self.path))
            # An earlier run's results go only now that the first of the new ones is safe.
            for old in [old for old in self.recorded if old not in self.fresh and self._is_free(old)]:
                (self.path / old).unlink(missing_ok=True)
            self.recorded = {name: self.recorded[name] for name in self.fresh}
            self.recorded |= {name: _checksum(file) for name, file in drafts.items()}
            with atomically(self.path / RECORD) as record:
                record.write_text(json.dumps(self.recorded, indent=1) + "\n")
            for name, file in drafts.items():
                put_in_place(file, self.path / name)
                self.fresh.add(name)

    def tidy(self) -> None:
        """Remove the checkpoints, and what a killed run left half written."""
        for leftover in self.path.glob(f"{PARTIAL}[0-9]*-*"):
            if leftover.name.split("-", 2)[2] in (*_NAMES, "model", RECORD):
                remove(leftover)
        for checkpoint in self.checkpoints.glob("*-[0-9]*.safetensors"):
            checkpoint.unlink()
        with suppress(OSError):
            self.checkpoints.rmdir()

    def _refuse_if_used(self, options: RunOptions) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; --out names a folder")
        interrupted = self.checkpoints.is_dir()  # perhaps empty, if the disk had no room for a checkpoint
        used = any(path != self.checkpoints or any(path.glob("*")) for path in self.path.glob("*"))
        if used and not options.overwrite and not (options.resume and interrupted):
            remedy = "--resume goes on with its interrupted run, and " * interrupted
            raise InputError(
                f"{self.path} is not empty: {remedy}--overwrite replaces a run's results; or choose another --out"
            )

    def _is_free(self, name: str) -> bool:
        path = self.path / name
        if not path.exists() and not path.is_symlink():
            return path.parent.is_dir() or not path.parent.exists()
        return path.is_file() and name in self.recorded and _checksum(path) == self.recorded[name]

    def _read_record(self) -> dict[str, str]:
        if not (self.path / RECORD).exists():
            return {name: _checksum(self.path / name) for name in _of_first_release(self.path)}
        try:
            return {
                name: value
                for name, value in json.loads((self.path / RECORD).read_bytes()).items()
                if name in _NAMES
            }
        except (ValueError, AttributeError, OSError):
            raise InputError(
                f"{self.path / RECORD} is damaged; empty the folder, or choose another --out"
            ) from None


def is_among(path: Path, inputs: Iterable[Any]) -> bool:
    """Whether the file is one of the inputs, under any of its names."""
    files = (Path(source) for source in inputs if isinstance(source, str | os.PathLike))
    return path.exists() and any(file.exists() and file.samefile(path) for file in files)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _differs_from_parquet(table: Path) -> bool:
    """Each CSV was written beside a Parquet copy, which shows whether it has been edited."""
    copy = table.with_suffix(".parquet")
    if table.suffix != ".csv" or not copy.is_file():
        return False
    with tempfile.TemporaryDirectory() as scratch, connect() as db, suppress(duckdb.Error):
        write_table(
            db.read_parquet(glob.escape(str(copy.absolute()))).df(), again := Path(scratch, table.name)
        )
        return again.read_bytes().splitlines() != table.read_bytes().splitlines()
    return True


def _of_first_release(folder: Path) -> list[str]:
    def content(name: str, size: int = -1) -> bytes:
        with suppress(OSError), (folder / name).open("rb") as file:
            return file.read(size)
        return b""

    found = [
        name for name, start in _FIRST_RELEASE.items() if re.match(start, content(name, 2**16), re.S | re.M)
    ]
    if "model/model.json" not in found and "metrics.json" not in found:
        return []
    found = [name for name in found if not _differs_from_parquet(folder / name)]
    report = content("report.html")
    found += [name for name in REPORTED if content(name) and base64.b64encode(content(name)) in report]
    return found + [name for name, other in _DRAWN_WITH.items() if other in found and content(name, 1)]
