"""A weighted mean of predictors, calibrated. One predictor alone is a blend too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import torch
from torch import Tensor

from pyg_course import Target
from pyg_course.analysis.calibrating import (
    Calibration,
    Squash,
    best_threshold,
    blend_weights,
    calibrated,
)
from pyg_course.analysis.predictors.interface import Combination, Predictor
from pyg_course.data.schema import Schema
from pyg_course.runs.model_folder import State, checked, require
from pyg_course.tasks.judge import Judge
from pyg_course.tasks.scores import known_parts

Squashes = list[Squash | None]  # one for each target


def squashed(y: Tensor, squashes: Squashes) -> Tensor:
    return torch.stack([y if s is None else s(y) for s, y in zip(squashes, y.t(), strict=True)], dim=1)


@dataclass(eq=False)
class Blend(Combination):
    targets: list[Target]  # with their thresholds
    squashes: Squashes
    never_negative: list[bool]
    calibrations: list[list[Calibration]]  # of each member and then of their mean, for each target

    @classmethod
    def of(
        cls, found: dict[Predictor, Tensor], judge: Judge, squashes: Squashes, names_positive: bool
    ) -> Self:
        """From fitted predictors and their predictions of the squashed labels."""
        targets, rows = list(judge.targets), judge.rows.get("validation", torch.arange(0))
        y = squashed(judge.y[rows], squashes)

        def calibrations(predictions: Tensor) -> list[Calibration]:
            return [Calibration.fit(*each) for each in known_parts(targets, predictions, y)]

        own = {member: calibrations(predictions[rows]) for member, predictions in found.items()}
        parts = {member: calibrated(targets, own[member], found[member][rows]) for member in found}
        shares = dict(zip(found, blend_weights(targets, list(parts.values()), y), strict=True))
        members = [member for member in found if shares[member]]
        mean: Any = sum(shares[member] * parts[member] for member in members)
        last = calibrations(mean) if len(members) > 1 else [Calibration()] * len(targets)
        blend = cls(
            members,
            [shares[m] for m in members],
            targets,
            list(squashes),
            [
                not (y < 0).any() and not target.offset
                for target, y in zip(targets, judge.training_labels.t(), strict=True)
            ],
            [*map(own.__getitem__, members), last],
        )
        final = known_parts(targets, blend.mix(lambda member: found[member][rows]), judge.y[rows])
        for k, (target, part, truth) in enumerate(final):
            targets[k] = replace(target, threshold=best_threshold(target, part, truth, names_positive))
            if (squash := squashes[k]) and part.sum() > 0:
                if not np.ptp(part):  # a constant cannot overfit, so it takes the training mean
                    truth = judge.training_labels[:, k].nanmean().numpy()[None]
                blend.squashes[k] = squash.with_mean_of(truth, part[: len(truth), 0])
        return blend

    def mix(self, answer: Callable[[Predictor], Tensor]) -> Tensor:
        each = zip(self.members, self.shares, self.calibrations, strict=False)
        mean: Any = sum(share * calibrated(self.targets, own, answer(member)) for member, share, own in each)
        parts = calibrated(self.targets, self.calibrations[-1], mean).split(
            [t.width for t in self.targets], 1
        )
        return torch.cat(
            [
                squash.undo(part) if squash else part.clamp(min=0) if has_floor else part
                for part, squash, has_floor in zip(parts, self.squashes, self.never_negative, strict=True)
            ],
            dim=1,
        ).float()

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        """Each member anew. The shares, calibrations and thresholds stay."""
        return super().fit(data, judge.with_labels(squashed(judge.y, self.squashes)), seed, checkpoint)

    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        labels = None if asked is None else squashed(asked, self.squashes)
        return self.mix(lambda member: member.predict(data, labels if member.reads_labels else None))

    def predict_unseen(self, data: Any, labels: Tensor | None, names: Any = None) -> Tensor:
        labels = None if labels is None else squashed(labels, self.squashes)
        return self.mix(lambda member: member.predict_unseen(data, labels, names))

    def state(self) -> State:
        state = super().state()
        about = {
            "squashes": self.squashes,
            "never_negative": self.never_negative,
            "calibrations": self.calibrations,
        }
        return replace(state, about=state.about | msgspec.to_builtins(about))

    @classmethod
    def around(cls, members: Sequence[Predictor], shares: list[float], state: State, schema: Schema) -> Self:
        squashes = checked(state.about, "squashes", Squashes)
        never_negative = checked(state.about, "never_negative", list[bool])
        calibrations = checked(state.about, "calibrations", list[list[Calibration]])
        require(
            targets={len(squashes), len(never_negative), *map(len, calibrations)} == {len(schema.targets)},
            calibrations=len(calibrations) == len(members) + 1
            and all(c.sharpness > 0 for each in calibrations for c in each),
        )
        return cls(members, shares, schema.targets, squashes, never_negative, calibrations)
