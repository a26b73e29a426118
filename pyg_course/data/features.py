"""Feature columns as a float matrix. Encoders are fitted once, and their state is plain JSON."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from pyg_course.data.cells import NO_NUMBER, UNKNOWN, Column
from pyg_course.data.layout import name_key
from pyg_course.data.numbers import ROWS_TO_JUDGE, Amounts, Notation, Range, plain_numbers
from pyg_course.data.tables import Table
from pyg_course.errors import InputError, listed

MAX_CATEGORIES = 100
MAX_WORDS = 256
MAX_DEVIATIONS = 10.0
WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{2,}"  # Chinese and Japanese have no spaces: a character is a word
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx)$|^unnamed)|[a-z](Id|ID)$")
SERIAL_NAME = re.compile(
    r"(?i:(^|[\W_])(no|nr|number|code|key|ref|serial)\.?$)|[a-z](No|Nr|Number|Code|Key)$|#$"
)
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
        found = np.array([position.get(level, -1) for level in _levels(cells)])[cells.codes]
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
            vectorizer.fit(np.array(_levels(cells), dtype=object)[cells.codes])
        except ValueError:  # no word is in two rows
            return None
        return cls(cells.name, vectorizer.get_feature_names_out().tolist(), vectorizer.idf_.tolist())

    def encode(self, cells: Column) -> np.ndarray:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import normalize

        present = CountVectorizer(token_pattern=WORD, vocabulary=self.words, binary=True).transform(
            _levels(cells)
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


def fit_features(table: Table, names: list[str]) -> tuple[list[ColumnEncoder], list[np.ndarray]]:
    """An encoder and a block of features for each useful column. The summary goes to the table's notes."""
    plain = plain_numbers(table, dict.fromkeys(names))
    encoders, blocks = [], []
    groups: dict[str, list[str]] = {}
    for name in names:
        cells, encoder = _fit(table, name, plain.pop(name, None))
        if isinstance(encoder, str):
            groups.setdefault(f"Left out as {encoder}", []).append(name)
            continue
        encoders.append(encoder)
        blocks.append(encoder.encode(cells).astype(np.float32))
        groups.setdefault(f"Features read as {type(encoder).__name__.lower()}", []).append(name)
        if isinstance(encoder, Categories):
            cells.note_merged("category")
        if isinstance(encoder, Numbers | Dates) and encoder.marks_gaps:
            groups.setdefault("Gaps filled, and marked by an extra feature, in", []).append(name)
    table.notes += [f"{title}: {listed(members)}." for title, members in sorted(groups.items())]
    return encoders, blocks


def encode_features(
    table: Table, encoders: list[ColumnEncoder], ignored: Collection[str]
) -> list[np.ndarray]:
    """The blocks that encoders fitted earlier give for this table; zeros for an ignored column."""
    left_out = set(map(name_key, ignored))
    names = {
        e.column: table.require(e.column, f"The model was trained with it: add it{_or_without(e.column)}")
        for e in encoders
        if name_key(e.column) not in left_out
    }
    used = [encoder for encoder in encoders if encoder.column in names]
    plain = plain_numbers(table, {names[e.column]: e.notation for e in used if isinstance(e, Numbers)})
    blocks = []
    for encoder in encoders:
        if (name := names.get(encoder.column)) is None:
            table.notes.append(f"Column {encoder.column!r} is ignored, so predictions may be worse.")
            blocks.append(np.zeros((table.size, encoder.width), np.float32))
            continue
        cells: Any = plain.pop(name)[0] if name in plain else Column(table, name)
        if isinstance(encoder, Numbers) and isinstance(cells, Column):
            cells = Amounts(cells, encoder.notation).values("Correct or empty the cell.")
        if table.size >= ROWS_TO_JUDGE and (problem := _unlike_training(encoder, cells)):
            raise InputError(f"{table.label}, column {name!r} {problem}{_or_without(name)}")
        blocks.append(encoder.encode(cells).astype(np.float32))
    return blocks


def _or_without(name: str) -> str:
    return f", or predict without it by --ignore {name!r}."


def _unlike_training(encoder: ColumnEncoder, cells: Any) -> str | None:
    """What shows that a whole column is lost, in another unit, or coded otherwise."""
    filled: Any = (
        cells[~np.isnan(cells)] if isinstance(encoder, Numbers) else sorted(set(_levels(cells)) - {""})
    )
    if not len(filled) or (isinstance(encoder, Dates) and cells.blank.all()):
        return "is blank in every row. Fill it in"
    if isinstance(encoder, Numbers) and encoder.seen.is_far_from(filled):
        return f"runs from {Range.of(filled)}, but the model was trained on {encoder.seen}. Check its unit"
    # One new value may be a new city; several, and no known one, are another spelling.
    known = set(encoder.levels) - {""} if isinstance(encoder, Categories) else None
    if known and len(filled) > 1 and known.isdisjoint(filled):
        return f"holds {listed(filled, 3)}, but the model knows only {listed(sorted(known), 3)}. Spell them alike"
    return None


def _fit(
    table: Table, name: str, plain: tuple[np.ndarray, Notation] | None
) -> tuple[Any, ColumnEncoder | str]:
    """What the encoder takes, and the encoder or the reason to leave the column out."""
    if plain is None or ID_NAME.search(name):  # in `group_id`, numbers are only names
        cells = Column(table, name)
        if ID_NAME.search(name) or not (amounts := Amounts(cells)).is_numeric:
            return cells, _fit_words(cells)
        plain = amounts.read(REMEDY)
    values, notation = plain
    if (values == values[0]).all() or np.isnan(values).all():
        return values, "constant"
    if notation.units == ("",) and _is_serial(name, values):
        return values, "serial numbers (divide one by 1,000 to keep it)"
    return values, Numbers.fit(name, values, notation)


def _is_serial(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers were handed out, one to a row. They would tell a model the order of the rows.

    Measurements that often lie one step apart also coincide, about half as often. Serial numbers never do.
    """
    known = values[~np.isnan(values)]
    if len(known) < ROWS_TO_JUDGE or (known != known.round()).any() or np.abs(known).max() > 2**62:
        return False
    gaps = np.diff(np.sort(known)).astype(np.int64)
    ties, steps = (gaps == 0).sum(), (gaps == np.gcd.reduce(gaps)).sum()
    return bool(steps >= max(15, 20 * ties) or (SERIAL_NAME.search(name) and 20 * ties < len(known)))


def _fit_words(cells: Column) -> ColumnEncoder | str:
    counts: Counter[str] = Counter()
    for level, count in zip(_levels(cells), np.bincount(cells.codes).tolist(), strict=True):
        counts[level] += count
    if len(counts) == 1:
        return "constant"
    if cells.is_date:
        days, day_first = cells.days(None, REMEDY)
        known = np.sort(days[~np.isnan(days)])
        return Dates(
            cells.name, float(known.mean()), float(known.std()) or 1.0, day_first, len(known) < len(days)
        )
    filled = [level for level in counts if level not in NO_NUMBER]
    mostly_distinct = len(filled) > 0.9 * sum(counts[level] for level in filled)
    if mostly_distinct and ID_NAME.search(cells.name):
        return "identifiers"
    has_phrases = sum(
        (len(re.findall(WORD, level)) > 1 and " " in level) or not level.isascii() for level in filled
    )
    if has_phrases > len(filled) / 2 and (mostly_distinct or len(filled) > MAX_CATEGORIES):
        return Text.fit(cells) or "identifiers"
    if mostly_distinct:
        return "identifiers"
    commonest = sorted(counts, key=lambda level: (-counts[level], level))[:MAX_CATEGORIES]
    return Categories(
        cells.name, sorted(level for level in commonest if counts[level] > 1 or len(counts) <= 10)
    )


def _levels(cells: Column) -> list[str]:
    return ["" if key in UNKNOWN else key for key in cells.keys]


def _standardised(values: np.ndarray, centre: float, scale: float, marks_gaps: bool) -> np.ndarray:
    gaps = np.isnan(values)
    scaled = np.where(gaps, 0, ((values - centre) / scale).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS))
    return np.column_stack([scaled, gaps]) if marks_gaps else scaled[:, None]


def _skew(values: np.ndarray) -> float:
    scaled = (values - values.mean()) / (values.std() or 1.0)
    return float(abs(np.mean(scaled * scaled * scaled)))
