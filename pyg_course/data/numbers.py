"""The numbers that cells spell, and the notation that a model remembers so that it reads them alike."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from pyg_course.data.cells import BOOLEANS, Column
from pyg_course.data.layout import WITH_MARK, decimal_marks
from pyg_course.data.tables import Table

AMOUNT = re.compile(
    r"(?P<sign>[-+(]?)(?P<currency>[$€£¥]?) ?"
    r"(?P<digits>-?[.,]?\d(?:[\d.,']| (?=\d{3}))*(?:e[-+]?\d+)?)(?P<minus>-?)\)?"
    r"(?P<unit> ?[%$€£¥]| [^\W\d]{1,5})?"
)
_EITHER_WAY = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_PLAINLY = "Write the numbers as 1234.5."
ROWS_TO_JUDGE = 20  # fewer rows may all be unusual by chance


@dataclass(frozen=True)
class Notation:
    """How the training table wrote a column's numbers.

    Args:
        mark: The decimal mark; None if no cell showed one.
        units: Those of its cells, "" for a bare number. None in a model of format 1, which recorded neither.
        in_thousands: They were whole numbers that reached 1,000, among which 3.579 is hardly a fraction.
    """

    mark: Literal[".", ","] | None = None
    units: tuple[str, ...] | None = ("",)
    in_thousands: bool = False

    def after(self, values: np.ndarray) -> "Notation":
        """With what the training values show."""
        return replace(self, in_thousands=bool((np.abs(values) >= 1000).any() and not _has_fractions(values)))

    def takes(self, unit: str) -> bool:
        """A unit may be left off, but a bare 5 among percentages could be 5 or 0.05."""
        return self.units is None or unit in self.units or (not unit and "%" not in self.units)


@dataclass(frozen=True)
class Range:
    """The least and the greatest training value."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:.4g} to {self.high:.4g}"

    @classmethod
    def of(cls, values: np.ndarray) -> "Range":
        return cls(float(np.nanmin(values)), float(np.nanmax(values)))

    def is_far_from(self, values: np.ndarray) -> bool:
        """Whether each value is further off than the range is wide, or under a third of its least size."""
        width = self.high - self.low
        far = (values < self.low - width) | (values > self.high + width)
        far |= (self.low > 0) & (values < self.low / 3) | (self.high < 0) & (values > self.high / 3)
        return bool((far | np.isnan(values)).all())


class Amounts:
    """A column's cells as numbers, by the notation of a training table or else by the one that they show."""

    def __init__(self, cells: Column, trained: Notation | None = None) -> None:
        self.cells, self.trained = cells, trained
        self.parts = {i: match for i, key in enumerate(cells.keys) if (match := AMOUNT.fullmatch(key))}
        self.units = {i: _unit(match) for i, match in self.parts.items()}

    @property
    def is_numeric(self) -> bool:
        """Whether all cells are numbers, or so many that the others must be slips."""
        parsed = ~np.isnan(self._parsed[0][~self.cells.blank])
        return bool(parsed.all() or (parsed.mean() >= 0.8 and parsed.sum() >= 5))

    @cached_property
    def notation(self) -> Notation:
        if self.trained:
            return self.trained
        counts = Counter(self.units.values())
        units = [unit for unit, _ in counts.most_common() if unit][:1] + [""] * ("" in counts or not counts)
        has_mark = any("." in match["digits"] or "," in match["digits"] for match in self.parts.values())
        return Notation(self._likeliest_mark() if has_mark else None, tuple(units))

    def read(self, remedy: str) -> tuple[np.ndarray, Notation]:
        values = self.values(remedy)
        return values, self.trained or self.notation.after(values)

    def values(self, remedy: str) -> np.ndarray:
        """A number per row, NaN where it is missing."""
        values, problems = self._parsed
        wrong = np.flatnonzero(~np.isfinite(values) & ~self.cells.blank).tolist()
        for i in sorted(wrong, key=lambda i: self.cells.keys[i] in BOOLEANS)[:1]:
            problem = "is infinite" if np.isinf(values[i]) else "is not a number"
            raise self.cells.error(i, problems.get(i, f"{problem}. {remedy}"))
        return values[self.cells.codes]

    @cached_property
    def _parsed(self) -> tuple[np.ndarray, dict[int, str]]:
        """Each distinct cell's value, and what is wrong with those that break the notation."""
        keys, notation, problems = self.cells.keys, self.notation, {}
        if self.cells.is_boolean and notation.takes(""):
            return np.array([BOOLEANS.get(key, np.nan) for key in keys]), {}
        values = np.array(
            [np.inf if key.lstrip("+-") in ("inf", "infinity", "∞") else np.nan for key in keys]
        )
        mark = notation.mark or self._likeliest_mark()
        # Without a trained mark, 1.200 has its usual meaning or none: it never depends on other cells.
        is_doubtful = notation.mark is None and notation.units is not None and mark == ","
        others = "the table that the model was trained on" if self.trained else "the rest of this column"
        for i, match in self.parts.items():
            digits = match["digits"]
            if not notation.takes(self.units[i]) and digits != "0":
                unit, usual = (
                    f"the unit {u!r}" if u else "no unit"
                    for u in (self.units[i], (notation.units or ("",))[0])
                )
                problems[i] = f"has {unit}, but {others} has {usual}. Convert it."
            elif (is_doubtful or (notation.in_thousands and mark in digits)) and _EITHER_WAY.fullmatch(
                digits
            ):
                problems[i] = f"can be a decimal or thousands. {_PLAINLY}"
            elif WITH_MARK[mark].fullmatch(digits):
                value = float(re.sub(rf"[^-+\de{mark}]", "", digits).replace(",", "."))
                value /= 100 if self.units[i].endswith("%") else 1
                values[i] = -value if match["sign"] in ("-", "(") or match["minus"] else value
            elif decimal_marks(digits):
                problems[i] = f"does not have the decimal mark {mark!r}, as {others} has. Write it that way."
        return values, problems

    def _likeliest_mark(self) -> Literal[".", ","]:
        numbers, table = [match["digits"] for match in self.parts.values()], self.cells.table
        votes = Counter(map(decimal_marks, numbers))
        if votes["."] != votes[","]:
            return "." if votes["."] > votes[","] else ","
        doubtful = next(filter(_EITHER_WAY.fullmatch, sorted(numbers, key=lambda n: "," not in n)), None)
        if doubtful is None:
            return "."
        # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
        by_separator = "," in doubtful and table.layout is not None and table.layout.separator == ";"
        is_comma = by_separator or _uses_decimal_commas(table, self.trained)
        if is_comma or "," in doubtful:
            meaning = "a decimal" if is_comma == ("," in doubtful) else "thousands"
            table.notes.append(
                f"{table.label}, column {self.cells.name!r}: {doubtful!r} is read as {meaning}. "
                "If that is wrong, write the numbers as 1234.5."
            )
        return "," if is_comma else "."


def plain_numbers(
    table: Table, trained: dict[str, Notation | None]
) -> dict[str, tuple[np.ndarray, Notation]]:
    """Those of the columns that need no parsing cell by cell, each with its notation."""

    def is_typed(name: str) -> bool:
        return table.store.is_typed(table.position[name])

    def may_be_plain(notation: Notation | None) -> bool:
        if notation and not notation.takes(""):
            return False
        return (
            notation.mark == "." if notation and notation.mark else not _uses_decimal_commas(table, notation)
        )

    wanted = [
        table.position[name] for name, given in trained.items() if is_typed(name) or may_be_plain(given)
    ]
    found = {}
    for position, values in table.store.numbers(wanted).items():
        name = table.names[position]
        notation, shows_mark = trained[name], not is_typed(name) and _has_fractions(values)
        if not (notation and notation.in_thousands and shows_mark):
            found[name] = values, notation or Notation("." if shows_mark else None).after(values)
    return found


def read_numbers(
    table: Table, name: str, remedy: str, trained: Notation | None = None
) -> tuple[np.ndarray, Notation]:
    """A column that must hold finite numbers or gaps, and its notation."""
    if plain := plain_numbers(table, {name: trained}):
        return plain[name]
    amounts = Amounts(Column(table, name), trained)
    return amounts.read(remedy)


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values > np.floor(values)).any())


def _unit(amount: re.Match[str]) -> str:
    unit = amount["currency"] + (amount["unit"] or "").strip()
    return unit.removesuffix("s") if len(unit) > 2 else unit  # 1 day, 2 days


def _uses_decimal_commas(table: Table, trained: Notation | None) -> bool:
    """Whether the file's other columns show it. A model of format 1 did not ask them."""
    return not (trained and trained.units is None) and bool(table.layout and table.layout.decimal_commas)
