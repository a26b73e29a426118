"""Which encoder each column of a table gets, and whether a new table is like the training one."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from pyg_course.data.cells import NO_NUMBER, Column
from pyg_course.data.encoders import REMEDY, WORD, Categories, ColumnEncoder, Dates, Numbers, Text, levels_of
from pyg_course.data.layout import name_key
from pyg_course.data.numbers import ROWS_TO_JUDGE, Amounts, Notation, Range, plain_numbers
from pyg_course.data.tables import Table
from pyg_course.errors import InputError, listed

MAX_CATEGORIES = 100
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx)$|^unnamed)|[a-z](Id|ID)$")
SERIAL_NAME = re.compile(
    r"(?i:(^|[\W_])(no|nr|number|code|key|ref|serial)\.?$)|[a-z](No|Nr|Number|Code|Key)$|#$"
)


def fit_features(table: Table, names: list[str]) -> tuple[list[ColumnEncoder], list[np.ndarray]]:
    """An encoder and a block of features for each useful column. The summary goes to the table's notes."""
    plain = plain_numbers(table, dict.fromkeys(names))
    encoders, blocks = [], []
    groups: dict[str, list[str]] = {}
    for name in names:
        cells, encoder = fit_column(table, name, plain.pop(name, None))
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
    return [
        np.zeros((table.size, encoder.width), np.float32)
        if cells is None
        else encoder.encode(cells).astype(np.float32)
        for encoder, cells in read_columns(table, encoders, ignored)
    ]


def read_columns(
    table: Table, encoders: list[ColumnEncoder], ignored: Collection[str]
) -> Iterator[tuple[ColumnEncoder, Any]]:
    """Each encoder with what it takes, or with None for an ignored column."""
    left_out = set(map(name_key, ignored))
    names = {
        e.column: table.require(e.column, f"The model was trained with it: add it{_or_without(e.column)}")
        for e in encoders
        if name_key(e.column) not in left_out
    }
    used = [encoder for encoder in encoders if encoder.column in names]
    plain = plain_numbers(table, {names[e.column]: e.notation for e in used if isinstance(e, Numbers)})
    for encoder in encoders:
        if (name := names.get(encoder.column)) is None:
            table.notes.append(f"Column {encoder.column!r} is ignored, so predictions may be worse.")
            yield encoder, None
            continue
        cells: Any = plain.pop(name)[0] if name in plain else Column(table, name)
        if isinstance(encoder, Numbers) and isinstance(cells, Column):
            cells = Amounts(cells, encoder.notation).values("Correct or empty the cell.")
        if table.size >= ROWS_TO_JUDGE and (problem := _unlike_training(encoder, cells)):
            raise InputError(f"{table.label}, column {name!r} {problem}{_or_without(name)}")
        yield encoder, cells


def _or_without(name: str) -> str:
    return f", or predict without it by --ignore {name!r}."


def _unlike_training(encoder: ColumnEncoder, cells: Any) -> str | None:
    """What shows that a whole column is lost, in another unit, or coded otherwise."""
    filled: Any = (
        cells[~np.isnan(cells)] if isinstance(encoder, Numbers) else sorted(set(levels_of(cells)) - {""})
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


def fit_column(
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
    for level, count in zip(levels_of(cells), np.bincount(cells.codes).tolist(), strict=True):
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
