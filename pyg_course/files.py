"""Writing files so that they appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same suffix, for a file which then becomes `path`."""
    with draft_of(path) as draft:
        yield draft
        put_in_place(draft, path)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Yields a temporary path beside `path`, and removes whatever is left there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield draft
    finally:
        remove(draft)


def put_in_place(draft: Path, path: Path) -> None:
    with draft.open("rb+") as stream:
        os.fsync(stream.fileno())
    path.parent.mkdir(exist_ok=True)
    draft.replace(path)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
