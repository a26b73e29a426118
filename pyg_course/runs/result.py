"""What a run found, and saving it."""

import json
import logging
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import platformdirs
import torch
import yaml

from pyg_course.data.graphs import NamedGraph
from pyg_course.data.molecules import NamedGraphs
from pyg_course.data.writing import write_table
from pyg_course.errors import InputError
from pyg_course.models import EmbeddingModel, LinkModel
from pyg_course.runs.folder import HELD_OUT, RunFolder
from pyg_course.runs.memory import remembering
from pyg_course.runs.metrics import Trial, score_line
from pyg_course.runs.model_folder import State, Stored, save_model
from pyg_course.runs.tables import held_out_table, prediction_table
from pyg_course.targets import Target
from pyg_course.tasks.judge import Judge
from pyg_course.training import History, predict

log = logging.getLogger(__name__)
_MAX_CSV_VALUES = 5_000_000


@dataclass(frozen=True)
class Result:
    """The model, predictions and embedding are the first seed's."""

    metrics: dict[str, Any]
    predictions: pd.DataFrame
    stored: Stored
    notes: list[str]
    ids: np.ndarray  # of the embedding's rows
    embedding: np.ndarray
    history: History | None
    held_out: list[tuple[Target, np.ndarray, np.ndarray]] = field(
        default_factory=list
    )  # with truth, prediction
    held_out_rows: pd.DataFrame | None = None  # the validation and test rows, from before any refit


def labelled_result(
    named: NamedGraph | NamedGraphs,
    judge: Judge,
    scored: torch.Tensor,
    state: State,
    refitted: torch.Tensor | None = None,
    notes: list[str] | None = None,
    **parts: Any,
) -> Result:
    """From the predictions that were `scored`, and those after a refit. `parts` are metrics, embedding and history."""
    stored = Stored("nodes" if isinstance(named, NamedGraph) else "graphs", named.schema, state)
    return Result(
        predictions=prediction_table(named, scored if refitted is None else refitted),
        stored=stored,
        notes=named.notes + (notes or [judge.note()]),
        held_out_rows=None if refitted is None else held_out_table(named, judge, scored),
        ids=named.ids[named.rows],
        held_out=judge.held_out(scored, named.schema.targets),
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
        return Result(predictions=table, stored=stored, notes=named.notes, ids=named.ids, **parts)
    judge = Judge(named.schema.targets, data.y, getattr(data, "masks", data))
    if isinstance(named, NamedGraph) and getattr(model, "reads_labels", False):
        state = remembering(state, named, judge.y)
    return labelled_result(named, judge, predict(model, data), state, **parts)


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
