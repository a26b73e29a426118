"""The run folder, in which a run replaces only what a run has written, and never one of its inputs."""

import errno
import hashlib
import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from pyg_course.errors import InputError, listed
from pyg_course.files import PARTIAL, atomically, draft_of, put_in_place, remove
from pyg_course.interrupts import sure_interrupt
from pyg_course.runs import first_release
from pyg_course.runs.flags import RunOptions, pick
from pyg_course.training.devices import choose_device, from_first_rank, join_ranks, rank

log = logging.getLogger(__name__)
RECORD = ".written.json"
UNFINISHED = ".unfinished"
MODEL = ("model/weights.safetensors", "model/model.json")
RESULTS = (
    *MODEL,
    "report.html",
    "predictions.csv",
    "predictions.parquet",
    "embeddings.csv",
    "embeddings.parquet",
)
HELD_OUT = "held_out.csv"
PICTURES = ("learning_curves.png", "embedding.png", "errors.png", "precision_recall.png")
_PATHS = ("edges", "nodes", "molecules", "tu", "data_root")


def open_folder(
    name: str,
    command: str,
    *options: Any,
    pictures: Collection[str] = PICTURES,
    results: Collection[str] = RESULTS,
) -> "RunFolder":
    """Claim the run's folder before any training, and under torchrun join the other ranks.

    Args:
        name: Names a new folder under runs/, if `out` names none.
        command: What repeats the run, given its config.
        options: The dataclasses or mappings of all flags. They are what config.yaml will hold.
        pictures: Those that the run may draw.
        results: The other files that it writes, besides config.yaml and metrics.json.
    """
    values: dict[str, Any] = {}
    for group in options:
        values |= {
            k: v for k, v in (group if isinstance(group, Mapping) else vars(group)).items() if k not in values
        }
    device = choose_device(values.get("device") or "auto")
    join_ranks(device)
    outputs = ["config.yaml", "metrics.json", *results, *(pictures if values["plots"] else ())]
    return from_first_rank(None if rank() else RunFolder(name, command, values, outputs, str(device)))


class RunFolder:
    """`RECORD` holds the checksum of each file that was written, so one that was edited since is the user's."""

    def __init__(
        self, name: str, command: str, values: dict[str, Any], outputs: Collection[str], device: str
    ) -> None:
        options, inputs = pick(RunOptions, values), [values.get(source) for source in _PATHS]
        if options.out is None and options.resume:
            raise InputError("--resume needs --out, the folder of the interrupted run")
        numbered = (Path("runs", name if k == 1 else f"{name}-{k}") for k in count(1))
        self.path = (
            Path(options.out) if options.out is not None else next(p for p in numbered if not p.exists())
        )
        self.command, self.config, self.draws = command, _config(values), options.plots
        self.is_from_files = all(isinstance(source, str | os.PathLike | None) for source in inputs)
        self.device, self.started = device, time.time()
        self.checkpoints, self.fresh = self.path / UNFINISHED, set[str]()
        self._refuse_if_used(options)
        self.recorded = self._read_record()
        for name in [name for name in {*self.recorded, *outputs} if is_among(self.path / name, inputs)]:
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

    @property
    def writes(self) -> bool:
        """Under torchrun, only rank 0 does."""
        return rank() == 0

    def checkpoint(self, name: str, seed: int) -> Path:
        """For `fit`, so that --resume can take up the training of this name and seed."""
        return self.checkpoints / f"{name.replace(' ', '-')}-{seed}.safetensors"

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def draw(self, name: str, picture: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        """Call `picture(path, ...)`, if pictures are wanted. One that fails costs nothing else."""
        if self.writes and self.draws:
            try:
                with sure_interrupt(), self.writing(name) as temporary:
                    picture(temporary, *arguments, **options)
            except Exception as error:
                log.warning("%s could not be drawn: %r", name, error)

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
        """Remove the checkpoints, and what a killed run left half written. This ends the time for --resume."""
        if not self.writes:
            return
        for leftover in self.path.glob(f"{PARTIAL}[0-9]*-*"):
            if leftover.name.split("-", 2)[2] in (*first_release.NAMES, *PICTURES, HELD_OUT, "model", RECORD):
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
            return {name: _checksum(self.path / name) for name in first_release.written_files(self.path)}
        try:
            return {
                name: value
                for name, value in json.loads((self.path / RECORD).read_bytes()).items()
                if name in MODEL or name == Path(name).name  # nothing outside the folder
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


def _config(values: dict[str, Any]) -> dict[str, Any]:
    config = {name: value for name, value in values.items() if name not in ("out", "overwrite", "resume")}
    for name in config.keys() & _PATHS:  # data handed over in memory has no path
        config[name] = os.path.abspath(config[name]) if isinstance(config[name], str | os.PathLike) else None
    return {name: value for name, value in config.items() if value is not None}
