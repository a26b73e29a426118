"""Splitting labelled rows into training, validation and test."""

from collections.abc import Sequence

import numpy as np

from pyg_course.data.graph_set import TEST, TRAIN, VALIDATION
from pyg_course.errors import InputError
from pyg_course.targets import Target

MIN_TO_SPLIT = 10


def stratified_split(
    y: np.ndarray,
    targets: Sequence[Target],
    given: np.ndarray | None,
    seed: int,
    twins: np.ndarray | None = None,
) -> np.ndarray:
    """TRAIN, VALIDATION, TEST or -1 for each row; unlabelled rows get -1.

    The shares are 80/10/10, or 60/20/20 below 1,000 labels; below 10, all are for training. Each class
    keeps a member in training. A `given` split stands, but a missing validation set is cut from training.
    Rows with the same number in `twins` count as one, and go to the same part.
    """
    labelled = ~np.isnan(y).all(axis=1)
    split = np.where(labelled, TRAIN if given is None else given, -1)
    if not (split == TRAIN).any():
        split[labelled & (split < 0)] = TRAIN
    rows = np.flatnonzero(split == TRAIN)
    if not len(rows):
        raise InputError("no labelled row is for training; check --target and --split-column")
    twins = np.arange(len(y)) if twins is None else twins
    _, firsts, first_of = np.unique(twins[rows], return_index=True, return_inverse=True)
    all_rows, rows = rows, rows[firsts]
    if (split == VALIDATION).any() or len(rows) < MIN_TO_SPLIT:
        return split
    random, values = np.random.default_rng(seed), np.nan_to_num(y[rows, 0], nan=-1)
    strata = (
        values
        if targets[0].classes
        else values.argsort().argsort() * min(10, len(rows) // MIN_TO_SPLIT) // len(rows)
    )
    order = np.lexsort((random.random(len(rows)), strata))
    spare = rows[order[np.flatnonzero(np.diff(strata[order]) == 0) + 1]]  # all but the first of each stratum
    every = 10 if len(rows) >= 1000 else 5
    split[spare[::every]] = VALIDATION
    if given is None:
        split[spare[every // 2 :: every]] = TEST
    split[all_rows] = split[rows][first_of]
    return split
