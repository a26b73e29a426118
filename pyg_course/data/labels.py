"""Target and split columns."""

import re
from dataclasses import replace

import numpy as np

from pyg_course.columns import Columns
from pyg_course.data import times
from pyg_course.data.cells import UNKNOWN, Column, label_key
from pyg_course.data.numbers import Amounts, Notation, read_numbers
from pyg_course.data.schema import Schema
from pyg_course.data.tables import Table
from pyg_course.errors import InputError, listed
from pyg_course.splits import TEST, TRAIN, VALIDATION
from pyg_course.targets import Target

SPLIT_NAMES = ("split", "set", "subset", "partition", "fold", "mask", "data split", "dataset")
_SPELLINGS = {TRAIN: "train training", VALIDATION: "val valid validation dev", TEST: "test testing"}
SPLITS = {word: part for part, words in _SPELLINGS.items() for word in words.split()}
REMEDY = "Correct the cell, or empty it to have it predicted."
_FAR_FROM_ZERO = 1e4  # standard deviations, as timestamps may be


def read_targets(
    table: Table, columns: Columns, trained: Schema | None
) -> tuple[list[Target], dict[str, Notation], np.ndarray]:
    """The targets, the notation of those that are numbers, and the float32 labels [rows, targets].

    A trained model's targets need not be in the table.
    """
    if trained is None:
        names = dict.fromkeys(table.require(name, "Check --target.") for name in columns.target)
        targets = [_infer_target(Column(table, name), columns.task) for name in names]
    else:
        targets = trained.targets
    notations = dict(trained.target_notations) if trained else {}
    labels = np.full((table.size, len(targets)), np.nan, dtype=np.float32)
    for i, target in enumerate(targets):
        if (name := table.find(target.name)) is None:
            continue
        if target.classes is not None:
            labels[:, i] = _classes(Column(table, name), target.classes)
            continue
        values, notations[target.name] = read_numbers(table, name, REMEDY, notations.get(target.name))
        for row in np.flatnonzero(np.abs(values) > np.finfo(np.float32).max)[:1]:
            raise table.error(
                row, name, f"{values[row]:g} is too large for 32-bit floats. Use a larger unit."
            )
        if trained is None and abs(middle := float(np.nanmedian(values))) > _FAR_FROM_ZERO * np.nanstd(
            values
        ):
            target = targets[i] = replace(target, offset=middle)
        labels[:, i] = values - target.offset
    if trained is None:
        table.notes += describe_targets(targets, labels)
    return targets, notations, labels


def describe_targets(targets: list[Target], labels: np.ndarray) -> list[str]:
    return [
        f"Target {target.name!r}: "
        + (f"classification into {len(target.classes)} classes" if target.classes else "regression")
        + f" (--task overrides); {known:,} labelled, {len(labels) - known:,} blank."
        for target, known in zip(targets, (~np.isnan(labels)).sum(axis=0), strict=True)
    ]


def read_split(
    table: Table, columns: Columns, trained: Schema | None, labels: np.ndarray
) -> tuple[str | None, np.ndarray | None]:
    """The split column's name, and per row 0 (train), 1 (validation), 2 (test) or -1 (none, or no label)."""
    given = (
        table.find(columns.split_column, trained.columns.split_column) if trained else columns.split_column
    )
    targets = trained.columns.target if trained else columns.target
    name, split = _split_column(table, given, list(map(table.find, [*targets, *columns.ignore])))
    labelled = ~np.isnan(labels).all(axis=1) if labels.size else np.ones(table.size, bool)
    if columns.time_column and not trained:
        if given:
            raise InputError("--time-column and --split-column are two ways to split. Leave out one.")
        return name, times.split_rows(
            table, table.require(columns.time_column, "Check --time-column."), labelled
        )
    if split is None:
        return None, None
    train, validation, test = np.bincount(split + 1, minlength=4)[1:]
    table.notes.append(f"Split from {name!r}: {train:,} train, {validation:,} validation, {test:,} test.")
    return name, np.where(labelled, split, -1)


def _split_column(
    table: Table, given: str | None, taken: list[str | None]
) -> tuple[str | None, np.ndarray | None]:
    found = [table.require(given, "Check --split-column.")] if given else map(table.find, SPLIT_NAMES)
    splits: dict[str, np.ndarray] = {}
    for name in found:
        if name is None or (name in taken and not given):
            continue
        cells = Column(table, name)
        split = np.array([SPLITS.get(key, -1) for key in cells.keys])
        parts, has_others = len(set(split) - {-1}), ((split < 0) & ~cells.blank).any()
        if not given and parts < (2 if has_others else 1):
            continue
        for distinct in np.flatnonzero((split < 0) & ~cells.blank)[:1]:
            raise cells.error(distinct, "is not a split. Write train, validation or test, or leave it empty.")
        splits[name] = split[cells.codes]
    for name, split in splits.items():
        if any((other != split).any() for other in splits.values()):
            raise InputError(
                f"{table.label}: {listed(splits)} split the rows differently. Name one with --split-column."
            )
        return name, split
    return None, None


def are_class_codes(values: np.ndarray) -> bool:
    """Whether numbers are classes: two values, or repeated whole numbers that are few or count from 0."""
    distinct = np.unique(values)
    if len(distinct) <= 2:
        return True
    if (distinct != distinct.round()).any() or len(distinct) == len(values):
        return False
    counts_up = distinct[0] in (-1, 0, 1) and distinct[-1] - distinct[0] < 1.1 * len(distinct)
    few = len(distinct) <= min(20, len(values) / 4)
    return few or (counts_up and len(distinct) <= max(10, min(200, len(values) / 4)))


def _unknown(cells: Column, is_numeric: bool) -> np.ndarray:
    """Per distinct cell, whether it stands for a missing class."""
    if is_numeric and not cells.is_boolean:
        return cells.blank
    unknown = np.array([key in UNKNOWN for key in cells.keys])
    if all(re.fullmatch("[A-Z]{2,4}", text) for text in cells.texts[~unknown]) and not cells.is_boolean:
        unknown &= cells.texts != "NA"  # among EU and APAC, it is North America
    return unknown


def _infer_target(cells: Column, task: str | None) -> Target:
    place = f"{cells.table.label}, column {cells.name!r}"
    amounts = Amounts(cells)
    unknown = _unknown(cells, amounts.is_numeric)
    counts = np.bincount(cells.codes)
    spellings: dict[str, str] = {}
    for i in sorted(np.flatnonzero(~unknown), key=lambda i: (-counts[i], cells.texts[i])):
        spellings.setdefault(cells.keys[i], cells.texts[i])
    if len(spellings) < 2:
        held = f"only one class, spelt {listed(cells.texts[~unknown])}" if spellings else "no labels"
        raise InputError(f"{place} has {held}. Label rows with at least two values, or check --target.")
    if markers := [text for text in cells.texts[unknown] if text]:
        cells.table.notes.append(f"Target {cells.name!r}: read as blank: {listed(markers)}.")
    if task == "regression":
        return Target(cells.name)
    if task is None and amounts.is_numeric:
        values = amounts.values(REMEDY)
        if not are_class_codes(values[~np.isnan(values)]):
            return Target(cells.name)
    elif task is None and len(spellings) > 20 and cells.is_date:
        raise InputError(
            f"{place} holds dates. Turn them into numbers, such as days since a start, "
            "or pass --task classification if each is a class."
        )
    elif task is None and len(spellings) > max(20, counts[~unknown].sum() / 2):
        raise InputError(
            f"{place} has {len(spellings):,} different labels, such as {listed(spellings.values(), 3)}. "
            "Check --target, or pass --task classification if they are classes."
        )
    cells.note_merged("class")
    if all(re.fullmatch(r"-?\d+(\.\d+)?", key) for key in spellings):
        return Target(cells.name, tuple(sorted(spellings, key=lambda key: (float(key), key))))
    return Target(cells.name, tuple(spellings[key] for key in sorted(spellings)))


def _classes(cells: Column, classes: tuple[str, ...]) -> np.ndarray:
    position = {label_key(name): i for i, name in enumerate(classes)}
    labels = np.array([position.get(key, np.nan) for key in cells.keys], dtype=float)
    if unseen := cells.texts[np.isnan(labels) & ~cells.blank].tolist():
        cells.table.notes.append(
            f"Target {cells.name!r}: unseen classes are read as blank: {listed(unseen)}."
        )
    return labels[cells.codes]
