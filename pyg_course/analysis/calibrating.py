"""What is fitted on the validation rows: calibration, the weights of a blend, and thresholds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from torch import Tensor

from pyg_course import Target
from pyg_course.tasks.scores import by_target, class_probabilities, known_parts
from pyg_course.tasks.uncertainty import RARE

_FLOOR = 1e-5  # keeps the logarithm finite, and the order
_LEAST_WEIGHT = 0.1  # a member with less is not worth its time
_ZEROS = 0.3  # with more, a mean of logarithms says little about the mean


@dataclass(frozen=True)
class Calibration:
    """Probabilities become softmax(sharpness × log p + shift), and numbers stay as they are."""

    sharpness: float = 1.0
    shift: float = 0.0  # of the second of two classes

    @classmethod
    def fit(cls, target: Target, part: np.ndarray, truth: np.ndarray) -> "Calibration":
        """By likelihood, with a prior that holds it near "no change" when the rows are few."""
        if not target.classes or len(set(truth)) < 2 or not part.std(0).any():
            return cls()

        def loss(guess: np.ndarray) -> float:
            chances = log_softmax(cls(math.exp(guess[0]), guess[1])._logits(target, part), axis=1)
            return guess[0] ** 2 + guess[1] ** 2 / 4 - chances[np.arange(len(truth)), truth.astype(int)].sum()

        best = minimize(loss, [0.0, 0.0], bounds=[(-4, 4), (-20, 20)]).x
        return cls(math.exp(best[0]), float(best[1]))

    def __call__(self, target: Target, part: np.ndarray) -> np.ndarray:
        if not target.classes or self == Calibration():
            return part
        return softmax(self._logits(target, part), axis=1)[:, -target.width :]

    def _logits(self, target: Target, part: np.ndarray) -> np.ndarray:
        logits = self.sharpness * np.log(class_probabilities(target, part).clip(0) + _FLOOR)
        return logits if target.multiclass else logits + np.array([0, self.shift])


def calibrated(targets: Sequence[Target], calibrations: Sequence[Calibration], predictions: Tensor) -> Tensor:
    each = zip(calibrations, by_target(targets, predictions), strict=True)
    return torch.from_numpy(np.hstack([calibration(*found) for calibration, found in each]))


def errors(target: Target, part: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Whose squares are a number's squared error, or the Brier score of probabilities."""
    return (
        part - (truth[:, None] == np.arange(part.shape[1]) if target.multiclass else truth[:, None])
    ).ravel()


def blend_weights(targets: Sequence[Target], predictions: Sequence[Tensor], y: Tensor) -> list[float]:
    """The likeliest shares under a prior that favours equal ones, so that few rows give an average, not a bet."""
    gram, rows = np.zeros((len(predictions),) * 2), 0.0
    for found in zip(*(known_parts(targets, each, y) for each in predictions), strict=True):
        wrong, (target, _, truth) = np.stack([errors(*each) for each in found]), found[0]
        if wrong.any():
            gram += wrong @ wrong.T / (wrong**2).sum(1).mean()
            others = len(truth) - np.bincount(truth.astype(int)).max() if target.classes else len(truth)
            rows += min(len(truth), 4 * others)
    kept, weights = np.arange(len(predictions)), np.zeros(len(predictions))
    while True:
        part = gram[np.ix_(kept, kept)] + 1e-12

        def loss(logits: np.ndarray, part: np.ndarray = part) -> float:
            shares = softmax(logits)
            return (
                rows / 2 * math.log(shares @ part @ shares)
                - log_softmax(logits).sum()
                + 1e-6 * logits @ logits
            )

        shares = softmax(minimize(loss, np.zeros(len(kept))).x)
        if shares.min() >= _LEAST_WEIGHT:
            weights[kept] = shares
            return weights.tolist()
        kept = np.delete(kept, shares.argmin())


def best_threshold(target: Target, part: np.ndarray, truth: np.ndarray, is_asked: bool) -> float | None:
    """For a rare class, or one that the user named: where the F1 scores of it and of the rest sum highest.

    A row counts half by its label and half by its probability, which steadies the choice on few rows.
    """
    if target.positive is None or (truth == target.positive).sum() < 2 or not part.std(0).any():
        return None
    chances, is_positive = class_probabilities(target, part)[:, target.positive], truth == target.positive
    if not is_asked and is_positive.mean() > RARE:
        return None
    order = np.argsort(-chances, kind="stable")
    ranked, taken = chances[order], np.arange(1, len(truth) + 1)
    hits = ((is_positive + chances) / 2)[order].cumsum()
    left = len(truth) - taken
    quality = hits / (taken + hits[-1]) + (left - hits[-1] + hits) / (left + len(truth) - hits[-1] + 1e-9)
    following = np.append(ranked[1:], 0)
    last = np.where(following < ranked, quality, -1).argmax()
    return float((ranked[last] + following[last]) / 2)


@dataclass(frozen=True)
class Squash:
    """A skewed positive number is learned as asinh(y / unit), in which errors are relative."""

    unit: float
    low: float  # the range of what is learned, beyond which an error would be blown up
    high: float
    factor: float = 1.0  # brings the mean back, which a mean of logarithms falls short of

    def __post_init__(self) -> None:
        if not (self.unit > 0 and self.factor > 0 and 0 <= self.low <= self.high < 700):
            raise ValueError("the transform of a target is out of range")

    @classmethod
    def of(cls, target: Target, y: Tensor) -> "Squash | None":
        known = y[~y.isnan()].double()
        if target.classes or len(known) < 20 or known.min() < 0 or not known.std() > 0:
            return None
        if ((known - known.mean()) / known.std()).pow(3).mean() < 2 or (known == 0).double().mean() > _ZEROS:
            return None
        unit = float(np.quantile(known[known > 0].numpy(), 0.05))
        return cls(unit, *(math.asinh(float(end) / unit) for end in known.aminmax()))

    def __call__(self, y: Tensor) -> Tensor:
        return (y / self.unit).asinh()

    def with_mean_of(self, truth: np.ndarray, predicted: np.ndarray) -> "Squash":
        """The ratio of the sums hangs on a few large values, and the mean ratio on small ones; the lesser is safe."""
        ratios = truth.sum() / predicted.sum(), np.mean((truth + self.unit) / (predicted + self.unit))
        return replace(self, factor=float(np.clip(min(ratios), 1, 100)))

    def undo(self, learned: Tensor) -> Tensor:
        return learned.clamp(self.low, self.high).sinh() * self.unit * self.factor
