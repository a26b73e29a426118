"""Holding out the latest rows or edges."""

import re
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_course.data.cells import Column
from pyg_course.data.edges import merge_edges
from pyg_course.data.numbers import plain_numbers, read_numbers
from pyg_course.data.tables import Table
from pyg_course.errors import InputError
from pyg_course.splits import LINK_SHARES, TEST, TRAIN, VALIDATION, held_out_share

_REMEDY = "Write a number or a date such as 2024-12-31, or check --time-column."
_HEAD, _FEW = 200, 5
_YEAR = r"(19\d\d|20\d\d)"
# 2024Q1, 2024-W7, Q1 2024 and 03.2024. As a number, the last would sort by its month.
_PERIOD = re.compile(rf"{_YEAR}[-/ ]?[QWM](\d\d?)|[QW]?(\d\d?)[-./ ]{_YEAR}", re.IGNORECASE)
_YEAR_LAST = re.compile(rf"\d{{1,4}}{_YEAR}")


class Timeline(NamedTuple):
    past: Data  # the edges and weights of the rows from before any held-out link
    later: tuple[
        torch.Tensor, torch.Tensor
    ]  # the pairs that are first linked in the validation and test times


def split_rows(table: Table, name: str, labelled: np.ndarray) -> np.ndarray:
    """Each row's part, or -1 without a label. With only two times, none is for validation."""
    times = _read(table, name, labelled)
    share = held_out_share(int(labelled.sum()))
    split = np.where(labelled, np.digitize(times, _starts(table, name, times[labelled], share, share, 2)), -1)
    table.notes.append(f"Split by {name!r}: {_spans(table, name, times, split)}.")
    table.notes += ["Validation rows are drawn at random from the earlier time."] * (VALIDATION not in split)
    return split


def split_edges(
    table: Table, name: str, ends: np.ndarray, weights: np.ndarray | None, directed: bool
) -> Timeline:
    """A pair's time is that of its first row, in either direction."""
    times = _read(table, name, np.ones(table.size, bool))
    order = np.argsort(times, kind="stable")
    order = order[ends[0, order] != ends[1, order]]
    low, high = np.sort(ends[:, order].astype(np.int64), axis=0)
    firsts = order[np.unique(low << 32 | high, return_index=True)[1]]
    split = np.digitize(times, _starts(table, name, times[firsts], *LINK_SHARES, 3))
    table.notes.append(f"Split by {name!r}: {_spans(table, name, times, split)}.")
    early = split == TRAIN
    edge_index, edge_weight, _ = merge_edges(
        ends[:, early], None if weights is None else weights[early], directed
    )
    validation, test = (
        torch.from_numpy(ends[:, firsts[split[firsts] == part]]).long() for part in (VALIDATION, TEST)
    )
    return Timeline(Data(edge_index=edge_index, edge_weight=edge_weight), (validation, test))


def _read(table: Table, name: str, needed: np.ndarray) -> np.ndarray:
    head = [text for text in table.text(name, _HEAD) if text]
    if sum(bool(_PERIOD.fullmatch(text)) for text in head) > 0.8 * len(head):
        times = _periods_in_order(Column(table, name))
    elif len(head) >= _FEW and all(map(_YEAR_LAST.fullmatch, head)):
        raise table.error(0, name, f"{head[0]!r} looks like a date with the year last. {_REMEDY}")
    elif not plain_numbers(table, {name: None}) and (cells := Column(table, name)).is_date:
        times = cells.days(None, _REMEDY)[0]
    else:
        times = read_numbers(table, name, _REMEDY)[0]
    for row in np.flatnonzero(np.isnan(times) & needed)[:1]:
        raise table.error(row, name, f"the time is blank. {_REMEDY}")
    return times


def _periods_in_order(cells: Column) -> np.ndarray:
    found = np.full(len(cells.texts), np.nan)
    for distinct in np.flatnonzero(~cells.blank).tolist():
        if not (match := _PERIOD.fullmatch(cells.texts[distinct])):
            raise cells.error(distinct, f"is not a month, quarter or week, as the others are. {_REMEDY}")
        found[distinct] = 100 * int(match[1] or match[4]) + int(match[2] or match[3])
    return found[cells.codes]


def _starts(
    table: Table, name: str, times: np.ndarray, validation: float, test: float, fewest: int
) -> np.ndarray:
    """The first time of validation and of the test. Equal times stay together, so the shares are approximate."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < fewest:
        raise InputError(
            f"{table.label}, column {name!r}: a split by time needs {fewest} or more different times among the "
            f"rows to learn from, but it has {len(distinct)}. Give finer times, or leave out --time-column."
        )
    from_here = counts[::-1].cumsum()[::-1] / len(times)
    earliest = min(2, len(distinct) - 1)
    last = earliest + np.abs(from_here[earliest:] - test).argmin()
    middle = 1 + np.abs(from_here[1:last] - from_here[last] - validation).argmin() if last > 1 else last
    return distinct[[middle, last]]


def _spans(table: Table, name: str, times: np.ndarray, split: np.ndarray) -> str:
    texts, found = table.text(name), []
    for part, title in ((TRAIN, "training"), (VALIDATION, "validation"), (TEST, "test")):
        if len(rows := np.flatnonzero(split == part)):
            first, last = texts[rows[[times[rows].argmin(), times[rows].argmax()]]]
            found.append(f"{title} from {first} to {last}" if first != last else f"{title} at {first}")
    return "; ".join(found)
