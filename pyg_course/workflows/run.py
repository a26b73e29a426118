"""A run in progress, and its folder."""

import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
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
from pyg_course.flags import pick
from pyg_course.interrupts import sure_interrupt
from pyg_course.options import RunOptions
from pyg_course.settings import Settings
from pyg_course.training import History, fit
from pyg_course.training.devices import choose_device, from_first_rank, join_ranks, rank
from pyg_course.workflows.folder import MODEL, TABLES, RunFolder

log = logging.getLogger(__name__)
Scores = dict[str, dict[str, float]]
REPORT = (*MODEL, *TABLES, "report.html")
PICTURES = ("learning_curves.png", "embedding.png", "errors.png")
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

    def __init__(
        self,
        values: dict[str, Any],
        name: str,
        command: str,
        pictures: Sequence[str] = PICTURES,
        results: Sequence[str] = REPORT,
    ) -> None:
        """`values` holds every setting; `name` names the folder if `out` does not; the rest is what it writes."""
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
        outputs = ["config.yaml", "metrics.json", *results, *(pictures if self.options.plots else ())]
        inputs = [values.get(source) for source in _PATHS]
        self.folder = from_first_rank(RunFolder(self.options, name, outputs, inputs) if self.writes else None)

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
        checkpoint = self.folder.checkpoints / f"{name.replace(' ', '-')}-{seed}.safetensors"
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
            with self.folder.writing(name) as temporary:
                write_table(table, temporary)
        self.write_text("config.yaml", yaml.safe_dump(self._config(), sort_keys=False, allow_unicode=True))
        self.write_text("metrics.json", json.dumps(metrics, indent=1) + "\n")
        log.info("Saved in %s", self.folder.path)

    def close(self) -> None:
        """Until now, --resume can take up the run, also if only its pictures are missing."""
        if self.writes:
            self.folder.tidy()

    def write_text(self, name: str, text: str) -> None:
        with self.folder.writing(name) as temporary:
            temporary.write_text(text, encoding="utf-8")

    def draw(self, name: str, picture: Callable[[Path], Any]) -> None:
        """Save a picture, if pictures are wanted. One that fails costs nothing else."""
        if self.writes and self.options.plots:
            try:
                with sure_interrupt(), self.folder.writing(name) as temporary:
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
            with self.folder.writing("model") as temporary:
                saving.save(trained, temporary)
        except OSError as error:
            raise InputError(
                f"{self.folder.path} cannot take the model ({error.strerror}). {_rescue(trained)} "
                "Once it can, repeat the command with --resume."
            ) from error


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
