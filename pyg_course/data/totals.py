"""The edge table's other columns, as totals of what each node sends and receives. Every row counts."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyg_course.data.encoders import REMEDY, Categories, ColumnEncoder, Dates, Numbers, Text
from pyg_course.data.features import fit_column, read_columns
from pyg_course.data.numbers import plain_numbers
from pyg_course.data.tables import Table
from pyg_course.errors import InputError, listed

_MAX_LEVELS = 20
_MAX_COLUMNS = 30


@dataclass(frozen=True)
class EdgeTotals:
    """`encoders` read the columns; `centre` and `scale` standardise the totals."""

    encoders: list[ColumnEncoder]
    centre: list[float]
    scale: list[float]

    def __post_init__(self) -> None:
        if len(self.centre) != len(self.scale) or min(self.scale, default=1) <= 0:
            raise ValueError("the scales of the edge totals do not fit")

    @classmethod
    def fit(
        cls, table: Table, names: list[str], ends: np.ndarray, num_nodes: int
    ) -> "tuple[EdgeTotals | None, np.ndarray]":
        """With the totals. Columns of text, of many categories or with unreadable cells are left out."""
        usable = []
        for name in names[:_MAX_COLUMNS]:
            with suppress(InputError):
                cells, encoder = fit_column(table, name, plain_numbers(table, {name: None}).get(name))
                is_many = isinstance(encoder, Categories) and not 0 < encoder.width <= _MAX_LEVELS
                if not isinstance(encoder, str | Text) and not is_many:
                    usable.append((encoder, cells))
        if not usable:
            return None, np.empty((num_nodes, 0), np.float32)
        raw = _totals(usable, ends, num_nodes)
        scale = np.where(raw.std(0) > 1e-9, raw.std(0), 1.0)
        fitted = cls([encoder for encoder, _ in usable], raw.mean(0).tolist(), scale.tolist())
        table.notes.append(
            f"Each node's totals, sent and received, are features: {listed(fitted.columns)}. "
            "Leave out with --ignore any that would not be known when predicting."
        )
        return fitted, fitted._standardised(raw)

    @property
    def columns(self) -> list[str]:
        return [encoder.column for encoder in self.encoders]

    def encode(self, table: Table, ends: np.ndarray, num_nodes: int, ignored: Collection[str]) -> np.ndarray:
        """An `ignored` column's totals are the training means."""
        raw = _totals(read_columns(table, self.encoders, ignored), ends, num_nodes)
        if raw.shape[1] != len(self.scale):
            raise InputError("model.json is damaged: its edge totals do not fit their columns; copy it again")
        return self._standardised(raw)

    def _standardised(self, raw: np.ndarray) -> np.ndarray:
        return np.nan_to_num((raw - self.centre) / self.scale).clip(-10, 10).round(6).astype(np.float32)


def width_of(encoder: ColumnEncoder) -> int:
    """Of one column's totals. They follow those that count rows and partners."""
    return 4 * encoder.width if isinstance(encoder, Categories) else 9 + 4 * isinstance(encoder, Numbers)


def _totals(columns: Iterable[tuple[ColumnEncoder, Any]], ends: np.ndarray, size: int) -> np.ndarray:
    counts = [np.bincount(end, minlength=size) for end in ends]
    partners = np.unique(ends[0].astype(np.int64) * size + ends[1])
    distinct = [np.bincount(end, minlength=size) for end in np.divmod(partners, size)]
    found = [*_balanced(*counts), *_balanced(*distinct)]
    for encoder, cells in columns:
        if cells is None:
            found += [np.full(size, np.nan)] * width_of(encoder)
        elif isinstance(encoder, Categories):
            for level in encoder.encode(cells).T:
                for end, count in zip(ends, counts, strict=True):
                    total = np.bincount(end[level], minlength=size)
                    found += [np.log1p(total), total / count.clip(1)]
        elif isinstance(encoder, Dates):
            days, _ = cells.days(encoder.day_first, REMEDY)
            found += _spread((days - encoder.centre) / encoder.scale, ends, size)
        elif isinstance(encoder, Numbers):
            amounts = np.nan_to_num(cells).clip(-1e100, 1e100) / (encoder.unit or encoder.scale)
            found += _spread(
                np.where(np.isnan(cells), np.nan, encoder.encode(cells)[:, 0]),
                ends,
                size,
            )
            found += _balanced(*(np.bincount(end, amounts, size) for end in ends))
    return np.column_stack(found)


def _balanced(sent: np.ndarray, received: np.ndarray) -> list[np.ndarray]:
    """Both, and how far they differ: an account that passes on all that it gets stands out by that."""
    balance = (received - sent) / (np.abs(received) + np.abs(sent)).clip(1e-12)
    return [np.arcsinh(sent), np.arcsinh(received), balance, np.abs(balance)]


def _spread(values: np.ndarray, ends: np.ndarray, size: int) -> list[np.ndarray]:
    """Mean, deviation, least and greatest on each side, and the difference of the means."""
    found, known = [], ~np.isnan(values)
    values = values[known]
    for end in ends[:, known]:
        count = np.bincount(end, minlength=size)
        mean = np.bincount(end, values, size) / count.clip(1)
        low, high = mean.copy(), mean.copy()
        np.minimum.at(low, end, values)
        np.maximum.at(high, end, values)
        found += [mean, np.sqrt(np.bincount(end, (values - mean[end]) ** 2, size) / count.clip(1)), low, high]
    return [*found, found[0] - found[4]]
