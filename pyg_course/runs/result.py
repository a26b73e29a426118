"""What a run found, and saving it."""

import html
import json
import logging
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import platformdirs
import torch
import yaml

from pyg_course.data.molecules import NamedGraphs
from pyg_course.data.named_graph import NamedGraph
from pyg_course.data.writing import write_table
from pyg_course.errors import InputError
from pyg_course.models import EmbeddingModel, LinkModel
from pyg_course.runs.folder import HELD_OUT, RunFolder
from pyg_course.runs.memory import remembering
from pyg_course.runs.metrics import Trial, score_line
from pyg_course.runs.model_folder import State, Stored, save_model
from pyg_course.runs.tables import held_out_table, prediction_table
from pyg_course.tasks.intervals import coverage
from pyg_course.tasks.judge import Judge
from pyg_course.training import History, predict

log = logging.getLogger(__name__)
_MAX_CSV_VALUES = 5_000_000


@dataclass(frozen=True)
class Grounds:
    """What the report draws on, beside the scores. All of it is from before any refit."""

    named: Any  # a NamedGraph, or NamedGraphs
    judge: Any = None  # of the labels, if there are any
    scored: Any = None  # the predictions
    others: dict[str, torch.Tensor] = field(default_factory=dict)  # and each baseline's
    hits: dict[str, np.ndarray] = field(
        default_factory=dict
    )  # of links: each tested list's recall, by predictor


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What a run found. With several seeds, all but `metrics` is the first seed's.

    Attributes:
        metrics: As in metrics.json.
        predictions: As in predictions.csv, with the ids in the type that they were given in.
        held_out_rows: As in held_out.csv, for nodes and graphs.
        importance: For nodes, how far each target's main score falls when a column or the graph is shuffled.
        embedding: A row for each of `ids`.
        report: The text of report.html, which a notebook shows.
    """

    metrics: dict[str, Any]
    predictions: pd.DataFrame
    stored: Stored
    notes: list[str]
    ids: np.ndarray
    embedding: np.ndarray
    history: History | None
    grounds: Grounds | None = None
    held_out_rows: pd.DataFrame | None = None
    importance: pd.DataFrame | None = None
    report: str = ""

    def __repr__(self) -> str:
        split = list(self.metrics["std"])[-1]
        scores = score_line(dict(list(self.metrics[split].items())[:2]))
        return f"<Result of {self.stored.task}: {len(self.predictions):,} predictions; {split} {scores}>"

    def _repr_html_(self) -> str | None:
        """In a frame, so that its style leaves the notebook's alone."""
        frame = '<iframe title="Report" sandbox style="width: 100%; height: 42rem; border: 0" srcdoc="{}"></iframe>'
        return frame.format(html.escape(self.report)) if self.report else None


def labelled_result(
    grounds: Grounds,
    state: State,
    refitted: torch.Tensor | None = None,
    notes: list[str] | None = None,
    **parts: Any,
) -> Result:
    """With the predictions after a refit, if there was one. `parts` are metrics, embedding and history."""
    judge, scored = grounds.judge, grounds.scored
    targets = judge.with_intervals(scored, grounds.named.schema.targets)
    named = replace(grounds.named, schema=replace(grounds.named.schema, targets=targets))
    tested = judge.held_out(scored, targets, "test")
    if held := {
        t.name: coverage(t.interval, part[:, 0], y) for t, part, y in tested if t.interval and len(y)
    }:
        parts["metrics"]["coverage"] = held
    return Result(
        predictions=prediction_table(named, scored if refitted is None else refitted),
        stored=Stored("nodes" if isinstance(named, NamedGraph) else "graphs", named.schema, state),
        notes=named.notes + (notes or [judge.note()]),
        held_out_rows=None if refitted is None else held_out_table(named, judge, scored),
        ids=named.ids[named.rows],
        grounds=grounds,
        **parts,
    )


def network_result(
    named: NamedGraph | NamedGraphs,
    data: Any,
    trial: Trial,
    metrics: dict[str, Any],
    table: pd.DataFrame | None = None,
    top: int = 10,
    centres: np.ndarray | None = None,
) -> Result:
    """The result of one network that a script trained on `data`, which `named` describes.

    Links and clusters bring their own `table`, and with it the `top` that it lists or the clusters' `centres`.
    """
    model = trial.model
    parts: dict[str, Any] = {
        "metrics": metrics,
        "history": trial.history,
        "embedding": predict(model, data, embeddings=True).numpy(),
    }
    state = State.of_network(
        model, constants={} if centres is None else {"centres": torch.from_numpy(centres)}
    )
    if isinstance(model, LinkModel | EmbeddingModel):
        stored = Stored("links" if isinstance(model, LinkModel) else "cluster", named.schema, state, top)
        return Result(
            predictions=table,
            stored=stored,
            notes=named.notes,
            ids=named.ids,
            grounds=Grounds(named),
            **parts,
        )
    judge = Judge(named.schema.targets, data.y, getattr(data, "masks", data))
    if isinstance(named, NamedGraph) and getattr(model, "reads_labels", False):
        state = remembering(state, named, judge.y)
    return labelled_result(Grounds(named, judge, predict(model, data)), state, **parts)


def save(folder: RunFolder, result: Result) -> None:
    """Show the scores, then save the model before anything else."""
    if not folder.writes:
        return
    metrics = result.metrics
    for split, spread in metrics["std"].items():
        log.info("%s: %s", split, score_line(metrics[split], spread if len(metrics["seeds"]) > 1 else None))
    for name, scores in metrics["baselines"].items():
        log.info(
            "  %s%s, test: %s",
            name,
            " (the simple rival)" * (name == metrics.get("rival")),
            score_line(scores.get("test", {})),
        )
    try:
        with folder.writing("model") as temporary:
            save_model(result.stored, temporary)
    except OSError as error:
        raise InputError(
            f"{folder.path} cannot take the model ({error.strerror}). {_rescue(result.stored)} "
            "Once it can, repeat the command with --resume."
        ) from error
    embeddings = pd.DataFrame(result.embedding).add_prefix("e")
    embeddings.insert(0, "id", result.ids)
    tables = dict.fromkeys(["predictions.csv", "predictions.parquet"], result.predictions)
    tables |= dict.fromkeys(
        ["embeddings.parquet", "embeddings.csv"][: 1 + (embeddings.size <= _MAX_CSV_VALUES)], embeddings
    )
    tables |= {} if result.held_out_rows is None else {HELD_OUT: result.held_out_rows}
    save_tables(folder, metrics, tables)


def save_tables(folder: RunFolder, metrics: dict[str, Any], tables: dict[str, pd.DataFrame]) -> None:
    """With config.yaml and metrics.json, to which it adds the device and the time taken."""
    if not folder.writes:
        return
    for name, table in tables.items():
        with folder.writing(name) as temporary:
            write_table(table, temporary)
    metrics |= {"device": folder.device, "seconds": round(time.time() - folder.started, 1)}
    folder.write_text("config.yaml", yaml.safe_dump(folder.config, sort_keys=False, allow_unicode=True))
    folder.write_text("metrics.json", json.dumps(metrics, indent=1, default=repr) + "\n")
    log.info("Saved in %s", folder.path)


def _rescue(stored: Stored) -> str:
    for place in (tempfile.gettempdir(), platformdirs.user_cache_dir("pyg_course")):
        try:
            Path(place).mkdir(parents=True, exist_ok=True)
            save_model(stored, folder := Path(tempfile.mkdtemp(prefix="pyg-course-", dir=place), "model"))
            return f"It is saved in {folder} instead."
        except OSError:
            continue
    return "No other folder could take it either."
