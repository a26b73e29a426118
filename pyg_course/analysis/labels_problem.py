"""Combining and scoring predictors of labels, of nodes or of whole graphs."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from pyg_course import InputError, Target, plots, separation
from pyg_course.analysis.calibrating import Squash, errors
from pyg_course.analysis.contest import Outcome
from pyg_course.analysis.predictors import Blend, Predictor
from pyg_course.analysis.predictors.blend import Squashes, squashed
from pyg_course.data.cells import label_key
from pyg_course.errors import listed
from pyg_course.runs import RunFolder
from pyg_course.runs.metrics import Scores
from pyg_course.runs.result import Grounds
from pyg_course.tasks.judge import Judge
from pyg_course.tasks.scores import known_parts

log = logging.getLogger(__name__)
MAX_CLASSES = 1000  # each takes a column of every network's output, and of predictions.csv
_MAX_CLUSTERED_CLASSES = 50  # k-means on the logits takes time cubic in them


class LabelsProblem:
    """With `separates`, the test also says how well a classifier's embedding keeps the classes apart."""

    def __init__(
        self,
        data: Any,
        targets: Sequence[Target],
        y: Tensor | None,
        masks: Any,
        positive: str | None,
        separates: bool,
    ) -> None:
        if (
            classes := sum(len(target.classes or ()) for target in targets if target.multiclass)
        ) > MAX_CLASSES:
            raise InputError(
                f"there are {classes:,} classes to predict, and the limit is {MAX_CLASSES:,}; "
                "merge the rare ones, or pass --task regression if they are numbers"
            )
        labels = Judge(targets, y, masks).training_labels
        self.lesson = self.judge = Judge(_with_positives(targets, labels, positive), y, masks)
        self._data, self.names_positive = data, positive is not None
        self.separates = (
            separates and len(targets) == 1 and 0 < len(targets[0].classes or ()) <= _MAX_CLUSTERED_CLASSES
        )
        self.squashes: Squashes = [None] * len(targets)
        self._predictions: WeakKeyDictionary[Predictor, Tensor] = WeakKeyDictionary()

    def try_squashing(self, trial: Predictor, seed: int) -> None:
        """Learn skewed targets squashed, if that lowers the product of the plain and relative errors of `trial`."""
        judge, rows = self.judge, self.judge.rows.get("validation")
        wanted = [Squash.of(*each) for each in zip(judge.targets, judge.training_labels.t(), strict=True)]
        if rows is None or not any(wanted):
            return
        found = []
        for squashes in (self.squashes, wanted):
            self._squash(squashes)
            blend = self.combine([trial.fit(self._data, self.lesson, seed, Path())], seed)
            outputs = [
                part.mean(1) for part in self.predictions(blend)[rows].split(judge.objective.widths, 1)
            ]
            pair = torch.stack(outputs, dim=1), judge.y[rows]
            plain, relative = (
                (a - b).abs().nansum(0) for a, b in (pair, [squashed(y, wanted) for y in pair])
            )
            found.append(plain.double() * relative)  # the first alone hangs on a few large values
        self._squash([s if after < before else None for s, before, after in zip(wanted, *found, strict=True)])

    def _squash(self, squashes: Squashes) -> None:
        self.squashes, self.lesson = squashes, self.judge.with_labels(squashed(self.judge.y, squashes))

    def data(self, seed: int) -> Any:
        return self._data

    def combine(self, fitted: Sequence[Predictor], seed: int) -> Blend:
        return Blend.of(
            {each: self._learned(each) for each in fitted}, self.judge, self.squashes, self.names_positive
        )

    def predictions(self, blend: Any) -> Tensor:
        """From the training labels alone; if it is those rows that are scored, without each one's own."""
        return blend.mix(self._learned)

    def _learned(self, fitted: Predictor) -> Tensor:
        if fitted not in self._predictions:
            answer = fitted.predict_unseen if self.judge.splits == ["train"] else fitted.predict
            self._predictions[fitted] = answer(
                self._data, self.lesson.training_labels if fitted.reads_labels else None
            )
        return self._predictions[fitted]

    def validate(self, combined: Any, seed: int) -> tuple[float, dict[str, float]]:
        judge, found = self.judge, self.predictions(combined)
        if (rows := judge.rows.get("validation")) is None:
            return math.nan, {}
        parts = known_parts(judge.targets, found[rows], judge.y[rows])
        each = zip(parts, judge.objective.scale.tolist(), strict=True)
        error = sum(float(np.square(errors(*part) / scale).sum()) for part, scale in each)
        return math.nan if math.isnan(judge.merit(found)) else error, judge.scores(
            found, "validation", combined.targets
        )

    def test(self, combined: Any, seed: int) -> Scores:
        found = self.predictions(combined)
        scores = {split: self.judge.scores(found, split, combined.targets) for split in self.judge.splits}
        is_alone = self.separates and "test" in scores and len(combined.members) == 1
        if is_alone and (embedding := combined.members[0].embed(self._data)) is not None:
            rows = self.judge.rows["test"]
            scores["test"] |= separation(embedding[rows], self.judge.y[rows, 0])
        return scores

    def refit(self, winner: Blend, keeps_test: bool, seed: int, folder: RunFolder) -> tuple[Blend, Judge]:
        """On every label, once the scores are taken. A test set that the user chose stays unseen."""
        splits = [split for split in self.judge.rows if split != "test" or not keeps_test]
        if splits == ["train"]:
            return winner, self.judge
        judge = self.judge.training_on(torch.cat([self.judge.rows[split] for split in splits]))
        log.info("Refitting on %s labelled rows.", f"{len(judge.rows['train']):,}")
        return winner.fit(self._data, judge, seed, folder.checkpoint("refit", seed)), judge

    def grounds(self, named: Any, outcome: Outcome) -> Grounds:
        others = {name: self.predictions(each) for name, each in outcome.baselines.items()}
        named = replace(named, schema=replace(named.schema, targets=outcome.winner.targets))
        return Grounds(named, self.judge, self.predictions(outcome.winner), others)

    def notes(self, winner: Blend, refitted: Judge) -> list[str]:
        notes = [self.judge.note()]
        if refitted is not self.judge:
            notes.append(
                f"The scores were taken first. The stored model then learned from {len(refitted.rows['train']):,} "
                "labelled rows, so judge it by held_out.csv and not by those rows of predictions.csv."
            )
        for target, squash in zip(winner.targets, winner.squashes, strict=True):
            if target.classes and target.positive is not None:
                rule = (
                    ""
                    if target.threshold is None
                    else f" It is predicted wherever its probability reaches {target.threshold:.2%}."
                )
                notes.append(
                    f"Precision and recall are those of {target.name} = {target.classes[target.positive]!r}.{rule}"
                )
            notes += [f"{target.name} is skewed, so it was learned on a logarithmic scale."] * (
                squash is not None
            )
        return notes

    def colours(self) -> np.ndarray:
        """The first target's labels, for pictures."""
        values, classes = self.judge.y[:, 0].numpy(), self.judge.targets[0].classes
        return (
            values.astype(float) + self.judge.targets[0].offset
            if classes is None
            else plots.class_names(classes, values)
        )


def _with_positives(targets: Sequence[Target], labels: Tensor, positive: str | None) -> list[Target]:
    """The class that the user named, or else the rarer of two."""
    found, wanted = [], label_key(str(positive))
    for target, y in zip(targets, labels.t(), strict=True):
        names = list(map(label_key, target.classes or ()))
        rarer = int((y == 1).sum() <= (y == 0).sum()) if len(names) == 2 else None
        found.append(
            replace(
                target, positive=names.index(wanted) if positive is not None and wanted in names else rarer
            )
        )
    classes = [name for target in targets for name in target.classes or ()]
    if positive is not None and wanted not in map(label_key, classes):
        known = (
            f"the classes are {listed(list(dict.fromkeys(classes)))}" if classes else "the target is a number"
        )
        raise InputError(f"--positive is {positive!r}, but {known}")
    return found
