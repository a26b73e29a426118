"""How far a score would move on other test rows: the bootstrap, with all its resamples scored at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from pyg_course.targets import Target
from pyg_course.tasks.scores import class_probabilities, decisions

Score = Callable[[Array], Array]  # from the rows' weights [resamples, rows] to a score for each resample
RARE = 0.3
_RESAMPLES = 600
_CELLS = 2_000_000


class Estimate(NamedTuple):
    """Scores of the same rows have the same resamples, so their difference is paired."""

    value: float
    draws: Array
    cases: int  # the rows that it hangs on: all, or those of the rarer class

    @classmethod
    def of(cls, score: Score, rows: int, cases: int | None = None) -> "Estimate":
        random, blocks = np.random.default_rng(0), -(-_RESAMPLES * rows // _CELLS)
        with np.errstate(all="ignore"):  # a resample may lack a class
            draws = [score(random.poisson(size=(-(-_RESAMPLES // blocks), rows))) for _ in range(blocks)]
            return cls(
                float(score(np.ones((1, rows)))[0]), np.concatenate(draws), rows if cases is None else cases
            )

    @classmethod
    def mean(cls, values: Array) -> "Estimate":
        return cls.of(mean_of(values), len(values))

    @property
    def ends(self) -> tuple[float, float]:
        """The 95% interval."""
        draws = np.append(self.draws[np.isfinite(self.draws)], self.value)
        return float(np.quantile(draws, 0.025)), float(np.quantile(draws, 0.975))

    def less(self, other: "Estimate") -> "Estimate":
        with np.errstate(invalid="ignore"):
            return Estimate(self.value - other.value, self.draws - other.draws, self.cases)


def main_score(target: Target, truth: Array) -> str | None:
    """The name of the one score that says most about this target. Higher is better; None if there is none."""
    if not target.classes:
        return "r2" if truth.std() > 0 else None
    if (target.multiclass and target.positive is None) or not (found := positive_rows(target, truth)).std():
        return "accuracy"
    is_rare = target.positive is not None and found.mean() < (RARE if target.threshold is None else 0.5)
    return "average_precision" if is_rare else "roc_auc"


def weighted(name: str, target: Target, part: Array, truth: Array) -> Score:
    """A `main_score`. scikit-learn's take a millisecond a call, which a dozen targets would make a wait."""
    if name == "accuracy":
        return mean_of(decisions(target, part) == truth)
    if name == "r2":
        error, first, second = map(
            mean_of, ((part[:, 0] - truth) ** 2, truth - truth.mean(), (truth - truth.mean()) ** 2)
        )
        return lambda weights: 1 - error(weights) / (second(weights) - first(weights) ** 2)
    chances = class_probabilities(target, part)[:, 1 if target.positive is None else target.positive]
    order = np.argsort(-chances, kind="stable")
    is_positive, ties = (
        positive_rows(target, truth)[order],
        np.flatnonzero(np.diff(chances[order], prepend=2)),
    )

    def score(weights: Array) -> Array:
        hits, misses = (
            np.add.reduceat(weights[:, order] * kind, ties, 1) for kind in (is_positive, ~is_positive)
        )
        found = hits.cumsum(1)
        if name == "roc_auc":
            return (misses * (found - hits / 2)).sum(1) / (hits.sum(1) * misses.sum(1))
        return (hits * found / (found + misses.cumsum(1)).clip(1e-9)).sum(1) / hits.sum(1)

    return score


def mean_of(values: Array) -> Score:
    return lambda weights: weights @ values.astype(float) / weights.sum(1)


def positive_rows(target: Target, truth: Array) -> Array:
    return truth == (1 if target.positive is None else target.positive)
