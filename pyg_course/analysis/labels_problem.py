"""Scoring predictors against labels, of nodes or of whole graphs."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor

from pyg_course import InputError, Target, plots, separation
from pyg_course.analysis.predictors import Predictor
from pyg_course.runs.metrics import Scores
from pyg_course.tasks.judge import Judge
from pyg_course.tasks.node_task import without_own_label

MAX_CLASSES = 1000  # each takes a column of every network's output, and of predictions.csv
_MAX_CLUSTERED_CLASSES = 50  # k-means on the logits takes time cubic in them


class LabelsProblem:
    """With `separates`, the test also says how well a classifier's embedding keeps the classes apart."""

    def __init__(self, data: Any, targets: Sequence[Target], y: Tensor, masks: Any, separates: bool) -> None:
        if (
            classes := sum(len(target.classes or ()) for target in targets if target.multiclass)
        ) > MAX_CLASSES:
            raise InputError(
                f"there are {classes:,} classes to predict, and the limit is {MAX_CLASSES:,}; "
                "merge the rare ones, or pass --task regression if they are numbers"
            )
        self._data, self.judge = data, Judge(targets, y, masks)
        self.separates = (
            separates and len(targets) == 1 and 0 < len(targets[0].classes or ()) <= _MAX_CLUSTERED_CLASSES
        )
        self._predictions: WeakKeyDictionary[Predictor, Tensor] = WeakKeyDictionary()

    def data(self, seed: int) -> Any:
        return self._data

    def predictions(self, fitted: Predictor) -> Tensor:
        """From the training labels alone; if it is those rows that are scored, without each one's own."""
        if fitted not in self._predictions:
            answer, shown = partial(fitted.predict, self._data), self.judge.training_labels
            hides = fitted.reads_labels and self.judge.splits == ["train"]
            self._predictions[fitted] = (
                without_own_label(answer, shown) if hides else answer(shown if fitted.reads_labels else None)
            )
        return self._predictions[fitted]

    def validate(self, fitted: Predictor, seed: int) -> tuple[float, dict[str, float]]:
        found = self.predictions(fitted)
        return self.judge.merit(found), self.judge.scores(
            found, "validation"
        ) if "validation" in self.judge.rows else {}

    def test(self, fitted: Predictor, seed: int) -> Scores:
        scores = {split: self.judge.scores(self.predictions(fitted), split) for split in self.judge.splits}
        if self.separates and "test" in scores and (embedding := fitted.embed(self._data)) is not None:
            rows = self.judge.rows["test"]
            scores["test"] |= separation(embedding[rows], self.judge.y[rows, 0])
        return scores

    def colours(self) -> np.ndarray:
        """The first target's labels, for pictures."""
        values, classes = self.judge.y[:, 0].numpy(), self.judge.targets[0].classes
        return values if classes is None else plots.class_names(classes, values)
