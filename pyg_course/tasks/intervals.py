"""Intervals around predicted numbers, from the errors on validation rows (split conformal prediction)."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from pyg_course.targets import Interval

LEVEL = 0.9
_ROWS_FOR_GROWTH, _ROWS_FOR_TWO_TAILS = 30, 100
_GROWTHS = (0, 0.3, 1, 3, 10, 30, 100)


def fit_interval(predicted: np.ndarray, truth: np.ndarray, floor: float | None) -> Interval:
    """Errors often grow with the prediction, so they are first divided by the likeliest linear scale."""
    errors, rows, shape = truth - predicted, len(truth), Interval(0, 0, floor=floor)

    def surprise(each: Interval) -> float:  # under Laplace's distribution
        scale = each.scale(predicted)
        return np.log(scale).mean() + math.log(np.abs(errors / scale).mean()) + 2 * (each.growth > 0) / rows

    if rows >= _ROWS_FOR_GROWTH and errors.any() and (span := float(predicted.mean() - predicted.min())) > 0:
        shapes = (replace(shape, start=float(predicted.min()), growth=growth / span) for growth in _GROWTHS)
        shape = min(shapes, key=surprise)
    scaled = np.sort(errors / shape.scale(predicted))
    if rows >= _ROWS_FOR_TWO_TAILS:
        tail = int((1 - LEVEL) / 2 * (rows + 1) + 1e-9)
        return replace(shape, below=max(0.0, -float(scaled[tail - 1])), above=max(0.0, float(scaled[-tail])))
    rank = math.ceil(LEVEL * (rows + 1) - 1e-9)
    # Under nine errors, even the largest falls short, so they are taken to be normal.
    normal = stdtrit(rows, (1 + LEVEL) / 2) * np.sqrt(np.square(scaled).mean())
    half = float(np.sort(np.abs(scaled))[rank - 1] if rank <= rows else normal)
    return replace(shape, below=half, above=half)


def coverage(interval: Interval, predicted: np.ndarray, truth: np.ndarray) -> float:
    lower, upper = interval.ends(predicted)
    return float(((lower <= truth) & (truth <= upper)).mean())
