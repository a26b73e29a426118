"""Scores over seeds, as metrics.json and the terminal show them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyg_course.models import Model
from pyg_course.training import History

Scores = dict[str, dict[str, float]]  # by split, then by name


class Trial(NamedTuple):
    """One model, trained with one seed."""

    seed: int
    scores: Scores
    model: Any = None
    history: History | None = None


def summarise(
    name: str,
    trials: Sequence[Trial],
    baselines: Mapping[str, Sequence[Trial]] | None = None,
    with_training: bool = False,
) -> dict[str, Any]:
    """The content of metrics.json for the model `name`. Training scores count on request, or if they are alone."""
    first, splits = trials[0], list(trials[0].scores) if with_training else _splits(trials)
    chosen: dict[str, Any] = {"name": name, "structure": "none"}
    if first.history is not None:
        chosen["best_epoch"] = first.history.best_epoch
    if isinstance(first.model, Model):
        chosen["settings"] = asdict(first.model.settings)
    return {
        **_over_seeds(trials, ["validation", "test", *splits], np.mean),
        "std": _over_seeds(trials, splits, np.std),
        "seeds": [
            {"seed": trial.seed} | {split: trial.scores[split] for split in splits} for trial in trials
        ],
        "baselines": {
            name: _over_seeds(each, _splits(each), np.mean) for name, each in (baselines or {}).items()
        },
        "candidates": [
            {"name": each, "baseline": each != name, "validation": its[0].scores.get("validation", {})}
            for each, its in {**(baselines or {}), name: trials}.items()
        ],
        "chosen": chosen,
    }


def score_line(scores: dict[str, float], spread: dict[str, float] | None = None) -> str:
    shown = {name: value for name, value in scores.items() if "/" not in name}
    cells = (
        f"{name} {_figure(value)}" + (f" ± {_figure(spread[name])}" if spread else "")
        for name, value in shown.items()
    )
    return ", ".join(cells) or "none"


def _figure(value: float) -> str:
    return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.4f}"


def _splits(trials: Sequence[Trial]) -> list[str]:
    return [split for split in trials[0].scores if split != "train"] or ["train"]


def _over_seeds(trials: Sequence[Trial], splits: Sequence[str], statistic: Callable[..., Any]) -> Scores:
    tables = {split: pd.DataFrame([trial.scores.get(split, {}) for trial in trials]) for split in splits}
    return {
        split: {str(name): float(statistic(column.dropna().to_numpy())) for name, column in table.items()}
        for split, table in tables.items()
    }
