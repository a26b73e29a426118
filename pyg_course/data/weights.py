"""Edge weights: their column, and the unit that a model remembers."""

from dataclasses import dataclass, field

import numpy as np

from pyg_course.columns import Columns
from pyg_course.data.cells import Column
from pyg_course.data.edges import EdgeList
from pyg_course.data.ends import WEIGHT_NAMES
from pyg_course.data.numbers import ROWS_TO_JUDGE, Amounts, Notation, Range, plain_numbers, read_numbers
from pyg_course.errors import InputError

_ANOTHER_UNIT = 50  # times the typical weight


@dataclass(frozen=True)
class Weighting:
    """Models see weights divided by `typical`, since a layer compares them with a loop of weight 1.

    `seen` is None in a model of format 1, which took weights as they were.
    """

    typical: float = 1.0
    seen: Range | None = None
    notation: Notation = field(default_factory=Notation)

    @classmethod
    def of(cls, weights: np.ndarray, notation: Notation) -> "Weighting":
        return cls(_typical(weights), Range.of(weights) if len(weights) else None, notation)

    def check(self, weights: np.ndarray, rows: int, place: str) -> None:
        """Refuse the weights of a table of `rows` rows if they are in another unit than the training ones."""
        if self.seen is None or rows < ROWS_TO_JUDGE:
            return
        ratio = _typical(weights) / self.typical
        if self.seen.is_far_from(weights) or not 1 / _ANOTHER_UNIT < ratio < _ANOTHER_UNIT:
            raise InputError(
                f"{place}: the weights run from {Range.of(weights)}, but the model was trained on {self.seen}, "
                f"typically {self.typical:.4g}. Convert them to that unit, or train anew."
            )


def read_weights(
    edges: EdgeList, columns: Columns, trained: Columns, notation: Notation | None
) -> tuple[str, np.ndarray, Notation] | None:
    """The weight column, its values and their notation: named, usual, or the last of three unnamed columns."""
    table = edges.table
    name = table.choose(columns.weight_column, "--weight-column", trained.weight_column, *WEIGHT_NAMES)
    if name is None and not table.has_header and len(table.names) == 3:
        last = table.names[2]
        name = last if plain_numbers(table, {last: None}) or Amounts(Column(table, last)).is_numeric else None
    if name is None or (
        not columns.weight_column and name in [*map(table.find, columns.ignore), *edges.end_columns]
    ):
        return None
    remedy = f"Weights are finite numbers from 0 up: correct it, or leave them out with --ignore {name!r}."
    weights, notation = read_numbers(table, name, remedy, notation)
    if np.isnan(weights).all() and not columns.weight_column:
        return None
    for row in np.flatnonzero(~usable_weights(weights))[:1]:
        raise table.error(row, name, f"{table.text(name)[row]!r} is not a weight. {remedy}")
    return name, weights.astype(np.float32), notation


def usable_weights(weights: np.ndarray) -> np.ndarray:
    return (weights >= 0) & (weights <= np.finfo(np.float32).max)


def _typical(weights: np.ndarray) -> float:
    positive = weights[weights > 0]
    return float(np.quantile(positive, 0.5, method="lower", overwrite_input=True)) if len(positive) else 1.0
