"""Predictions against the labels of each split, whatever made them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import index_to_mask

from pyg_course.models import Objective
from pyg_course.splits import MASKS
from pyg_course.targets import Target
from pyg_course.tasks.intervals import fit_interval
from pyg_course.tasks.node_task import only, split_rows
from pyg_course.tasks.scores import known_parts, prediction_scores, selection_score


class Judge:
    """`masks` holds PyG's masks. `splits` are those that are held out or, if none is, the training rows."""

    def __init__(self, targets: Sequence[Target], y: Tensor | None, masks: Any) -> None:
        self.targets, self.objective = targets, Objective(targets)
        self.y = self.objective.labels(y)
        self.masks = {name: masks.get(name) for name in MASKS.values()}
        self.rows = split_rows(masks, self.y)
        self.training_labels = only(self.y, self.rows["train"])
        self.objective.standardise(self.training_labels)
        self.splits = [split for split in self.rows if split != "train"] or ["train"]

    def with_labels(self, y: Tensor) -> "Judge":
        return Judge(self.targets, y, self.masks)

    def training_on(self, rows: Tensor) -> "Judge":
        """With nothing held out."""
        return Judge(self.targets, self.y, {"train_mask": index_to_mask(rows, len(self.y))})

    def merit(self, predictions: Tensor) -> float:
        """On the validation rows; higher is better, and NaN means that there is no telling."""
        if (rows := self.rows.get("validation")) is None:
            return math.nan
        return float(selection_score(self.objective, predictions[rows], self.y[rows]))

    def scores(
        self, predictions: Tensor, split: str, targets: Sequence[Target] | None = None
    ) -> dict[str, float]:
        """`targets` are the same ones with a predictor's thresholds."""
        return prediction_scores(
            targets or self.targets, predictions[self.rows[split]], self.y[self.rows[split]]
        )

    def held_out(
        self, predictions: Tensor, targets: Sequence[Target], split: str | None = None
    ) -> list[tuple[Target, np.ndarray, np.ndarray]]:
        """`known_parts` on a split, by default the last."""
        rows = self.rows.get(split or self.splits[-1], torch.arange(0))
        return known_parts(targets, predictions[rows], self.y[rows])

    def with_intervals(self, predictions: Tensor, targets: Sequence[Target]) -> list[Target]:
        """Each number that has validation rows gets one."""
        found = list(targets)
        for k, (target, part, truth) in enumerate(self.held_out(predictions, targets, "validation")):
            if len(truth) and not target.classes:
                floor = None if target.offset or (self.training_labels[:, k] < 0).any() else 0.0
                found[k] = replace(target, interval=fit_interval(part[:, 0], truth, floor))
        return found

    def note(self) -> str:
        sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in self.rows.items())
        unchecked = " With no validation set, the schedule is fixed and nothing is selected."
        return f"Labelled rows: {sizes}." + unchecked * ("validation" not in self.rows)
