"""A run in progress, and its folder."""

import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import platformdirs
import torch
import yaml

from pyg_course import saving
from pyg_course.data.writing import write_table
from pyg_course.errors import InputError
from pyg_course.files import PARTIAL, atomically, remove
from pyg_course.flags import pick
from pyg_course.options import RunOptions
from pyg_course.settings import Settings
from pyg_course.training import History, fit
from pyg_course.training.devices import choose_device, from_first_rank, join_ranks, rank

log = logging.getLogger(__name__)
Scores = dict[str, dict[str, float]]
UNFINISHED = ".unfinished"
PICTURES = ("learning_curves.png", "embedding.png", "errors.png", "graph.png", "adjacency.png", "groups.png",
            "training.gif", "comparison.png")  # fmt: skip
_RESULTS = ("model", "metrics.json", "config.yaml", "report.html", "comparison.csv", *PICTURES,
            *(f"{table}.{kind}" for table in ("predictions", "embeddings") for kind in ("csv", "parquet")))  # fmt: skip
_PATHS = ("edges", "nodes", "molecules", "tu", "data_root")
_MAX_CSV_VALUES = 5_000_000


@dataclass
class Result:
    """What a run found. The model, predictions and embeddings are the first seed's."""

    metrics: dict[str, Any]
    predictions: pd.DataFrame
    trained: saving.Trained
    notes: list[str]
    ids: np.ndarray  # of the embedding's rows
    embedding: np.ndarray
    history: History
    groups: np.ndarray | None = None  # a name or a number for each of those rows, to colour it
    held_out: list[tuple[Any, np.ndarray, np.ndarray]] = field(
        default_factory=list
    )  # target, truth, prediction


class Run:
    """Claims the folder before any training. Under torchrun, only rank 0 writes."""

    def __init__(self, values: dict[str, Any], name: str, command: str) -> None:
        """`values` holds every setting; `name` names the folder if `out` does not."""
        self.values, self.command, self.options, self.started = (
            values,
            command,
            pick(RunOptions, values),
            time.monotonic(),
        )
        self.device = choose_device(values.get("device") or "auto")
        self.seed = values.get("seed") or 0
        self.seeds = range(self.seed, self.seed + self.options.seeds)
        join_ranks(self.device)
        self.writes = rank() == 0
        self.folder = from_first_rank(claim_folder(self.options, name) if self.writes else None)

    def train(
        self,
        name: str,
        build: Callable[[Settings], Any],
        data: Any,
        settings: Settings,
        seed: int,
        **options: Any,
    ) -> tuple[Any, History]:
        """Build a model from the seed and fit it. `name` sets its checkpoint apart from the run's others."""
        torch.manual_seed(seed)
        model = build(replace(settings, seed=seed))
        checkpoint = self.folder / UNFINISHED / f"{name.replace(' ', '-')}-{seed}.safetensors"
        return model, fit(model, data, checkpoint=checkpoint, **options)

    def summarise(self, scores: list[Scores], **more: Any) -> dict[str, Any]:
        """The content of metrics.json, from each seed's scores."""
        spread = {split: _over_seeds(scores, split, np.std) for split in scores[0]}
        means = {split: _over_seeds(scores, split, np.mean) for split in ("validation", "test", *scores[0])}
        seeds = [{"seed": seed, **each} for seed, each in zip(self.seeds, scores, strict=True)]
        seconds = round(time.monotonic() - self.started, 1)
        return {
            **means,
            "std": spread,
            "seeds": seeds,
            "baselines": {},
            **more,
            "device": str(self.device),
            "seconds": seconds,
        }

    def publish(self, result: Result) -> None:
        """Show the scores, then save the model before anything else."""
        if not self.writes:
            return
        for split in result.metrics["std"]:
            log.info(
                "%s: %s",
                split,
                score_line(
                    result.metrics[split], result.metrics["std"][split] if len(self.seeds) > 1 else {}
                ),
            )
        for name, scores in result.metrics["baselines"].items():
            log.info("  %s, test: %s", name, score_line(scores.get("test", {})) or "none")
        self._save_model(result.trained)
        embeddings = pd.DataFrame(result.embedding).add_prefix("e")
        embeddings.insert(0, "id", result.ids)
        tables = {
            "predictions.csv": result.predictions,
            "predictions.parquet": result.predictions,
            "embeddings.parquet": embeddings,
        }
        self.finish(
            result.metrics,
            tables | ({"embeddings.csv": embeddings} if embeddings.size <= _MAX_CSV_VALUES else {}),
        )

    def finish(self, metrics: dict[str, Any], tables: dict[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            with atomically(self.folder / name) as temporary:
                write_table(table, temporary)
        self.write_text("config.yaml", yaml.safe_dump(self._config(), sort_keys=False, allow_unicode=True))
        self.write_text("metrics.json", json.dumps(metrics, indent=1) + "\n")
        for leftover in (self.folder / UNFINISHED, *self.folder.glob(f"{PARTIAL}*")):
            remove(leftover)
        log.info("Saved in %s", self.folder)

    def write_text(self, name: str, text: str) -> None:
        with atomically(self.folder / name) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def draw(self, name: str, picture: Callable[[Path], Any]) -> None:
        """Save a picture, if pictures are wanted. One that fails costs nothing else."""
        if self.writes and self.options.plots:
            try:
                with atomically(self.folder / name) as temporary:
                    picture(temporary)
            except Exception as error:
                log.warning("%s could not be drawn: %r", name, error)

    def _config(self) -> dict[str, Any]:
        config = {
            name: value for name, value in self.values.items() if name not in ("out", "overwrite", "resume")
        }
        for name in _PATHS:  # data handed over in memory has no path
            if name in config:
                config[name] = (
                    str(Path(config[name]).absolute()) if isinstance(config[name], str | Path) else None
                )
        return {name: value for name, value in config.items() if value is not None}

    def _save_model(self, trained: saving.Trained) -> None:
        try:
            with atomically(self.folder / "model") as temporary:
                saving.save(trained, temporary)
                # An earlier run's results go only now that the new model is safe.
                for name in _RESULTS if self.options.overwrite or self.options.resume else ():
                    remove(self.folder / name)
        except OSError as error:
            raise InputError(
                f"{self.folder} cannot take the model ({error.strerror}). {_rescue(trained)} "
                "Once it can, repeat the command with --resume."
            ) from error


def claim_folder(options: RunOptions, name: str) -> Path:
    """A folder that can be written, and whose content may be."""
    if options.out is None and options.resume:
        raise InputError("--resume needs --out, the folder of the interrupted run")
    numbered = (Path("runs", name if k == 1 else f"{name}-{k}") for k in count(1))
    folder = (
        Path(options.out) if options.out is not None else next(path for path in numbered if not path.exists())
    )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; --out names a folder")
    interrupted = (folder / UNFINISHED).is_dir()  # perhaps empty, if the disk had no room for a checkpoint
    used = folder.exists() and any(
        path.name != UNFINISHED or any(path.iterdir()) for path in folder.iterdir()
    )
    if used and not options.overwrite and not (options.resume and interrupted):
        remedy = "--resume goes on with its interrupted run, and " * interrupted
        raise InputError(
            f"{folder} is not empty: {remedy}--overwrite replaces its results; or choose another --out"
        )
    if not options.resume:
        remove(folder / UNFINISHED)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}); choose another --out") from error
    return folder


def _rescue(trained: saving.Trained) -> str:
    for place in (tempfile.gettempdir(), platformdirs.user_cache_dir("pyg_course")):
        try:
            Path(place).mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix="pyg-course-", dir=place), "model")
            saving.save(trained, folder)
            return f"It is saved in {folder} instead."
        except OSError:
            continue
    return "No other folder could take it either."


def _over_seeds(scores: Iterable[Scores], split: str, statistic: Callable[..., Any]) -> dict[str, float]:
    table = pd.DataFrame([each.get(split, {}) for each in scores])
    return {name: float(statistic(column.dropna().to_numpy())) for name, column in table.items()}


def mean_scores(scores: list[Scores]) -> Scores:
    return {split: _over_seeds(scores, split, np.mean) for split in scores[0]}


def score_line(scores: dict[str, float], spread: dict[str, float] | None = None) -> str:
    shown = {name: value for name, value in scores.items() if "/" not in name}
    return ", ".join(
        f"{name} {value:.4f}" + (f" ± {spread[name]:.4f}" if spread else "") for name, value in shown.items()
    )
