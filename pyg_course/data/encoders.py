"""One feature column as a block of floats. Encoders are fitted once, and their state is plain JSON."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from pyg_course.data.cells import UNKNOWN, Column
from pyg_course.data.numbers import Notation, Range

MAX_WORDS = 256
MAX_DEVIATIONS = 10.0
WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{2,}"  # Chinese and Japanese have no spaces: a character is a word
REMEDY = "Correct the cell, empty it, or leave the column out with --ignore."


@dataclass(frozen=True)
class Numbers:
    """(x - centre) / scale, after asinh(x / unit) if the column is skewed. A gap gives 0."""

    column: str
    notation: Notation
    seen: Range
    centre: float = 0.0
    scale: float = 1.0
    unit: float | None = None
    marks_gaps: bool = False

    @property
    def width(self) -> int:
        return 1 + self.marks_gaps

    @classmethod
    def fit(cls, column: str, values: np.ndarray, notation: Notation) -> "Numbers":
        known = np.sort(values[~np.isnan(values)])  # sorted, so that row order cannot change the rounding
        gaps, seen = len(known) < len(values), Range(float(known[0]), float(known[-1]))
        if ((known == 0) | (known == 1)).all():
            return cls(column, notation, seen, marks_gaps=gaps)
        known = known.clip(-1e100, 1e100)
        unit = None
        if (skew := _skew(known)) > 2:
            small = float(np.quantile(np.abs(known[known != 0]), 0.1))
            if skew > 2 * _skew(squashed := np.arcsinh(known / small)):
                known, unit = squashed, small
        if np.mean(known == 0) > 0.8:  # counts keep their zeros, so a sparse table stays sparse
            centre, scale = 0.0, np.sqrt(np.mean(known[known != 0] ** 2))
        else:
            centre, scale = known.mean(), known.std()
        return cls(column, notation, seen, float(centre), float(scale) or 1.0, unit, gaps)

    def encode(self, values: np.ndarray) -> np.ndarray:
        squashed = np.arcsinh(values / self.unit) if self.unit else values
        return _standardised(squashed, self.centre, self.scale, self.marks_gaps)

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        squashed = encoded * self.scale + self.centre
        return np.sinh(squashed) * self.unit if self.unit else squashed


@dataclass(frozen=True)
class Dates:
    """The standardised time, and its phase in the year and in the week."""

    column: str
    centre: float
    scale: float
    day_first: bool | None
    marks_gaps: bool

    @property
    def width(self) -> int:
        return 5 + self.marks_gaps

    def encode(self, cells: Column) -> np.ndarray:
        days, _ = cells.days(self.day_first, REMEDY)
        angles = 2 * np.pi * days[:, None] / [365.2425, 7]
        time = _standardised(days, self.centre, self.scale, self.marks_gaps)
        return np.hstack([time, np.nan_to_num(np.sin(angles)), np.nan_to_num(np.cos(angles))])

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """Days since 1970, from the first column."""
        return encoded * self.scale + self.centre


@dataclass(frozen=True)
class Categories:
    """One-hot. A gap is a category of its own; a rare or unseen one gives zeros."""

    column: str
    levels: list[str]

    @property
    def width(self) -> int:
        return len(self.levels)

    def encode(self, cells: Column) -> np.ndarray:
        position = {level: i for i, level in enumerate(self.levels)}
        found = np.array([position.get(level, -1) for level in levels_of(cells)])[cells.codes]
        if (found < 0).any():
            cells.table.notes.append(
                f"Column {self.column!r}: {(found < 0).sum():,} rows have a rare or unseen category, "
                "encoded as none."
            )
        return found[:, None] == np.arange(len(self.levels))


@dataclass(frozen=True)
class Text:
    """TF-IDF of the commonest words."""

    column: str
    words: list[str]
    idf: list[float]

    @property
    def width(self) -> int:
        return len(self.idf)

    @classmethod
    def fit(cls, cells: Column) -> "Text | None":
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(token_pattern=WORD, min_df=2, max_features=MAX_WORDS, binary=True)
        try:
            vectorizer.fit(np.array(levels_of(cells), dtype=object)[cells.codes])
        except ValueError:  # no word is in two rows
            return None
        return cls(cells.name, vectorizer.get_feature_names_out().tolist(), vectorizer.idf_.tolist())

    def encode(self, cells: Column) -> np.ndarray:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import normalize

        present = CountVectorizer(token_pattern=WORD, vocabulary=self.words, binary=True).transform(
            levels_of(cells)
        )
        return (
            normalize(present.multiply(np.array(self.idf)).tocsr()).astype(np.float32)[cells.codes].toarray()
        )


ColumnEncoder = Numbers | Dates | Categories | Text
KINDS: dict[str, type[ColumnEncoder]] = {
    "numbers": Numbers,
    "dates": Dates,
    "categories": Categories,
    "text": Text,
}


def encoder_to_json(encoder: ColumnEncoder) -> dict[str, Any]:
    return {"kind": type(encoder).__name__.lower(), **msgspec.to_builtins(encoder)}


def encoder_from_json(state: dict[str, Any]) -> ColumnEncoder:
    return msgspec.convert(state, KINDS[state["kind"]])


def levels_of(cells: Column) -> list[str]:
    return ["" if key in UNKNOWN else key for key in cells.keys]


def _standardised(values: np.ndarray, centre: float, scale: float, marks_gaps: bool) -> np.ndarray:
    gaps = np.isnan(values)
    scaled = np.where(gaps, 0, ((values - centre) / scale).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS))
    return np.column_stack([scaled, gaps]) if marks_gaps else scaled[:, None]


def _skew(values: np.ndarray) -> float:
    scaled = (values - values.mean()) / (values.std() or 1.0)
    return float(abs(np.mean(scaled * scaled * scaled)))
