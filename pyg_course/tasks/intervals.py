"""Intervals around predicted numbers, from the errors on validation rows (split conformal prediction)."""

import math
from dataclasses import replace

import numpy as np
from scipy.stats import t as student

from pyg_course.targets import Interval

LEVEL = 0.9
_ROWS_FOR_SHAPE = 100  # with fewer, the interval has one width and is symmetric
_GROWTHS = (0, 0.3, 1, 3, 10, 30, 100)


def fit_interval(predicted: np.ndarray, truth: np.ndarray, floor: float | None) -> Interval:
    """Errors often grow with the prediction, so they are first divided by the likeliest linear scale."""
    errors, rows, shape = truth - predicted, len(truth), Interval(0, 0, floor=floor)
    if rows < _ROWS_FOR_SHAPE or not np.ptp(predicted) or not errors.any():
        rank = math.ceil(LEVEL * (rows + 1) - 1e-9)
        # Under nine errors, even the largest falls short, so they are taken to be normal.
        normal = student.ppf((1 + LEVEL) / 2, rows) * np.sqrt(np.square(errors).mean())
        half = float(np.sort(np.abs(errors))[rank - 1] if rank <= rows else normal)
        return replace(shape, below=half, above=half)

    def surprise(each: Interval) -> float:  # under Laplace's distribution
        scale = each.scale(predicted)
        return np.log(scale).mean() + math.log(np.abs(errors / scale).mean()) + 2 * (each.growth > 0) / rows

    start, span = float(predicted.min()), float(predicted.mean() - predicted.min())
    shape = min((replace(shape, start=start, growth=growth / span) for growth in _GROWTHS), key=surprise)
    scaled, tail = np.sort(errors / shape.scale(predicted)), int((1 - LEVEL) / 2 * (rows + 1) + 1e-9)
    return replace(shape, below=max(0.0, -float(scaled[tail - 1])), above=max(0.0, float(scaled[-tail])))


def coverage(interval: Interval, predicted: np.ndarray, truth: np.ndarray) -> float:
    lower, upper = interval.ends(predicted)
    return float(((lower <= truth) & (truth <= upper)).mean())
