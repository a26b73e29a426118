"""Feature columns as a float matrix. Encoders are fitted once, and their state is plain JSON."""

import re
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pyg_course.data.cells import NO_NUMBER, UNKNOWN, Column
from pyg_course.data.tables import Table, listed

MAX_CATEGORIES = 100
MAX_WORDS = 256
MAX_DEVIATIONS = 10.0
WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]{2,}"  # Chinese and Japanese have no spaces: a character is a word
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx)$|^unnamed)|[a-z](Id|ID)$")
REMEDY = "Correct the cell, empty it, or leave the column out with --ignore."


@dataclass(frozen=True)
class Numbers:
    """(x - centre) / scale, after asinh(x / unit) if the column is skewed. A gap gives 0."""

    column: str
    centre: float = 0.0
    scale: float = 1.0
    unit: float | None = None
    marks_gaps: bool = False

    @classmethod
    def fit(cls, column: str, values: np.ndarray) -> "Numbers":
        known = np.sort(values[~np.isnan(values)])  # sorted, so that row order cannot change the rounding
        gaps = len(known) < len(values)
        if ((known == 0) | (known == 1)).all():
            return cls(column, marks_gaps=gaps)
        known = known.clip(-1e100, 1e100)
        unit = float(np.quantile(np.abs(known[known != 0]), 0.1))
        squashed = np.arcsinh(known / unit)
        is_skewed = _skew(known) > max(2, 2 * _skew(squashed))
        known = squashed if is_skewed else known
        if np.mean(known == 0) > 0.8:  # counts keep their zeros, so a sparse table stays sparse
            centre, scale = 0.0, np.sqrt(np.mean(known[known != 0] ** 2))
        else:
            centre, scale = known.mean(), known.std()
        return cls(column, float(centre), float(scale) or 1.0, unit if is_skewed else None, gaps)

    def encode(self, values: np.ndarray) -> np.ndarray:
        scaled = ((np.arcsinh(values / self.unit) if self.unit else values) - self.centre) / self.scale
        gaps = np.isnan(values)
        scaled = np.where(gaps, 0, scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS))
        return np.column_stack([scaled, gaps]) if self.marks_gaps else scaled[:, None]


@dataclass(frozen=True)
class Dates:
    """The standardised time, and its phase in the year and in the week."""

    column: str
    centre: float
    scale: float
    day_first: bool | None
    marks_gaps: bool

    def encode(self, cells: Column) -> np.ndarray:
        days, _ = cells.days(self.day_first, REMEDY)
        angles = 2 * np.pi * days[:, None] / [365.2425, 7]
        time = Numbers(self.column, self.centre, self.scale, marks_gaps=self.marks_gaps).encode(days)
        return np.hstack([time, np.nan_to_num(np.sin(angles)), np.nan_to_num(np.cos(angles))])


@dataclass(frozen=True)
class Categories:
    """One-hot. A gap is a category of its own; a rare or unseen one gives zeros."""

    column: str
    levels: list[str]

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


Encoder = Numbers | Dates | Categories | Text
KINDS: dict[str, type[Encoder]] = {"numbers": Numbers, "dates": Dates, "categories": Categories, "text": Text}


def encoder_to_json(encoder: Encoder) -> dict[str, Any]:
    return {"kind": type(encoder).__name__.lower(), **asdict(encoder)}


def encoder_from_json(state: dict[str, Any]) -> Encoder:
    return KINDS[state["kind"]](**{key: value for key, value in state.items() if key != "kind"})


def fit_features(table: Table, names: list[str]) -> tuple[list[Encoder], list[np.ndarray]]:
    """An encoder and a block of features for each useful column. The summary goes to the table's notes."""
    plain = table.plain_numbers(names)
    encoders, blocks = [], []
    groups: dict[str, list[str]] = {}
    for name in names:
        cells = _cells_to_fit(table, name, plain.pop(name, None))
        encoder = _fit_numbers(name, cells) if isinstance(cells, np.ndarray) else _fit_words(cells)
        if isinstance(encoder, str):
            groups.setdefault(f"Left out as {encoder}", []).append(name)
            continue
        encoders.append(encoder)
        blocks.append(encoder.encode(cells).astype(np.float32))  # type: ignore[arg-type]
        groups.setdefault(f"Features read as {type(encoder).__name__.lower()}", []).append(name)
        if isinstance(encoder, Numbers | Dates) and encoder.marks_gaps:
            groups.setdefault("Gaps filled, and marked by an extra feature, in", []).append(name)
    table.notes += [f"{title}: {listed(members)}." for title, members in sorted(groups.items())]
    return encoders, blocks


def encode_features(table: Table, encoders: list[Encoder]) -> list[np.ndarray]:
    """The blocks that encoders fitted earlier give for this table."""
    names = [table.require(e.column, "The model was trained with it: add it to the table.") for e in encoders]
    plain = table.plain_numbers([n for n, e in zip(names, encoders, strict=True) if isinstance(e, Numbers)])
    blocks = []
    for name, encoder in zip(names, encoders, strict=True):
        if isinstance(encoder, Numbers):
            values = (
                plain[name] if name in plain else Column(table, name).numbers("Correct or empty the cell.")
            )
            blocks.append(encoder.encode(values).astype(np.float32))
        else:
            blocks.append(encoder.encode(Column(table, name)).astype(np.float32))
    return blocks


def _cells_to_fit(table: Table, name: str, plain: np.ndarray | None) -> np.ndarray | Column:
    """Numbers as an array, anything else as a Column. In `group_id`, numbers are only names."""
    if plain is not None and not ID_NAME.search(name):
        return plain
    cells = Column(table, name)
    return cells.numbers(REMEDY) if not ID_NAME.search(name) and cells.is_numeric else cells


def _fit_numbers(name: str, values: np.ndarray) -> Encoder | str:
    """The encoder, or the reason to leave the column out."""
    if len(np.unique(values)) == 1:
        return "constant"
    if len(values) >= 20 and values.min() in (0, 1) and (np.diff(np.sort(values)) == 1).all():
        return "identifiers"
    return Numbers.fit(name, values)


def _fit_words(cells: Column) -> Encoder | str:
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


def _skew(values: np.ndarray) -> float:
    return float(abs(np.mean(((values - values.mean()) / (values.std() or 1.0)) ** 3)))
