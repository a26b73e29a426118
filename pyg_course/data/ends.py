"""Which two columns of an edge list hold the ends: by flag, by name, or by the values that they share."""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pyg_course.columns import Columns
from pyg_course.data.cells import Column
from pyg_course.data.ids import id_keys
from pyg_course.data.layout import NUMBER, decimal_marks, name_key
from pyg_course.data.numbers import Amounts
from pyg_course.data.tables import Table
from pyg_course.errors import InputError, listed

_ENDS = [
    ("source", "target"), ("from", "to"), ("src", "dst"), ("src", "dest"), ("src", "tgt"), ("src", "trg"),
    ("source", "destination"), ("origin", "destination"), ("start", "end"), ("head", "tail"), ("u", "v"),
    ("sender", "receiver"), ("sender", "recipient"), ("follower", "followee"), ("follower", "followed"),
    ("citing", "cited"), ("parent", "child"), ("user", "friend"), ("user", "item"),
]  # fmt: skip
END_NAMES = [
    (a + tail, b + tail) for tail in ("", "id", "node", "nodeid", "nid", "name") for a, b in _ENDS
] + [
    (stem + a, stem + b)
    for stem in ("node", "id", "nodeid", "vertex", "user", "person", "name", "protein", "gene", "author")
    for a, b in ("12", "ab")
]
_KINDS = {
    name: kind
    for kind, names in {
        "person": "user customer client member visitor shopper buyer viewer reader listener student patient author",
        "thing": "item product sku article movie film book song track album video game course paper post recipe anime",
        "provider": "artist merchant store shop business restaurant venue hotel",
        "place": "place location poi",
        "tag": "tag category genre topic",
        "drug": "drug compound",
        "disease": "disease",
        "gene": "gene protein",
    }.items()
    for name in names.split()
}
WEIGHT_NAMES = ("weight", "weights", "edgeweight", "strength", "w")
_QUANTITIES = ("amount", "count", "quantity", "qty", "price", "rating", "score", "year", "time", "timestamp")
_FLAGS = "Name them with --from-column and --to-column."
_HEAD = 200  # rows that show what kind of cells a column has
_MAX_CANDIDATES = 12
_ROWS_TO_TELL = 10  # in fewer, numbers are distinct or shared by chance


@dataclass(eq=False)
class _Candidate:
    name: str
    values: set[str]  # a sample, in a large table
    is_number: bool
    is_key: bool  # no two rows have the same value, as in a column of payment numbers


def kind_of(name: str) -> str | None:
    """The kind of node that a column of this name is known to hold."""
    return _KINDS.get(re.sub("(id|no|number|key|name|code)$", "", name_key(name)))


def choose_ends(table: Table, columns: Columns, trained: Columns) -> tuple[str, str]:
    """`trained` holds the names found at training time, which come before the usual ones."""
    first = table.choose(columns.from_column, "--from-column")
    second = table.choose(columns.to_column, "--to-column")
    for a, b in [(trained.from_column, trained.to_column), *END_NAMES]:
        pair = first or table.find(a), second or table.find(b)
        if pair[0] and pair[1] and pair[0] != pair[1]:
            is_settled = (first and second) or a == trained.from_column or len(table.names) < 4
            if is_settled or not _is_period(Column(table, pair[0], _HEAD)):
                return pair[0], pair[1]
    given = [name for name in (first, second) if name]
    taken = [*given, table.find(columns.weight_column, *WEIGHT_NAMES), *map(table.find, columns.ignore)]
    free = [name for name in table.names if name not in taken and not name_key(name).startswith("unnamed")]
    if len(free) + len(given) < 2 or (first and first == second):
        raise InputError(
            f"{table.label} needs a column for each end of an edge, but has {listed(table.names)}. Separate "
            "the ends by commas, semicolons, tabs or spaces, and check --from-column and --to-column."
        )
    _refuse_matrix(table, free)
    a, b = _by_evidence(table, (given + free)[:_MAX_CANDIDATES], bool(given))
    points_back = any(
        to in name_key(a) and name_key(a).replace(to, start, 1) == name_key(b) for start, to in _ENDS
    )
    points_back = points_back or (kind_of(b) == "person" and kind_of(a) not in (None, "person"))
    return (b, a) if second or (points_back and not first) else (a, b)


def _is_period(start: Column) -> bool:
    are_years = all(re.fullmatch(r"(19|20)\d\d|", key) for key in start.keys)
    return start.is_date or (are_years and name_key(start.name) in ("from", "start"))


def _refuse_matrix(table: Table, free: list[str]) -> None:
    """As many columns of numbers as rows, give or take the labels above and beside them."""
    cells = free[1:] if len(free) > table.size else free
    if len(cells) < 3 or not 0 <= table.size - len(cells) <= (not table.has_header and len(cells) > 3):
        return
    numbers = table.store.numbers([table.position[name] for name in cells[:_HEAD]])
    if len(numbers) == len(cells[:_HEAD]) and (len(cells) > 4 or np.isin([*numbers.values()], (0, 1)).all()):
        raise InputError(
            f"{table.label} looks like a {table.size} × {len(cells)} adjacency matrix. Give a row for each "
            "edge or, if that is what it has, name the ends with --from-column and --to-column."
        )


def _by_evidence(table: Table, names: list[str], first_is_given: bool) -> tuple[str, str]:
    """The pair that shares most ids, else the first two; unless another column could as well be an end."""
    if len(names) > 2:
        quantities = [name for name in names[first_is_given:] if _holds_no_ids(Column(table, name, _HEAD))]
        spared = quantities[:2] if quantities[:2] == names[:2] else []  # papers numbered 0704.0001
        kept = [name for name in names if name not in quantities or name in spared]
        names = kept if len(kept) >= 2 else names
    if len(names) == 2:
        return names[0], names[1]
    candidates = [_candidate(table, name) for name in names]
    leading = candidates[0], candidates[1]
    pairs = [pair for pair in combinations(candidates, 2) if not first_is_given or pair[0] is leading[0]]
    best = max(pairs, key=lambda pair: _strength(*pair))
    if _is_tree(table, *leading) or _only_numbers_follow(table, candidates, best):
        return names[0], names[1]
    if len(best[0].values & best[1].values) < 0.3 * min(len(end.values) for end in best):
        best = leading  # two kinds of node, such as customers and products
        many = min(20, *(len(end.values) / 2 for end in best))
        is_odd = any(end.is_key for end in best) or best[0].is_number != best[1].is_number
        rivals = [c for c in candidates[2:] if (is_odd or len(c.values) >= many) and not c.is_key]
    else:
        rivals = [c for c in candidates if c not in best and _is_rival(c, best, candidates)]
    if rivals:
        likely = [c.name for c in candidates if c in best or c in rivals]
        raise InputError(f"{table.label}: the ends of an edge could be any two of {listed(likely)}. {_FLAGS}")
    return best[0].name, best[1].name


def _holds_no_ids(cells: Column) -> bool:
    """Dates, fractions, amounts by their unit or name, or mostly gaps."""
    if name_key(cells.name) in _QUANTITIES or cells.blank[cells.codes].mean() > 0.5 or cells.is_date:
        return True
    parts = [part for part in Amounts(cells).parts.values() if decimal_marks(part["digits"])]
    is_amount = any(p["currency"] or p["unit"] or re.search(r"[.,]\d*[1-9]", p["digits"]) for p in parts)
    return is_amount and len(parts) == (~cells.blank).sum()


def _candidate(table: Table, name: str) -> _Candidate:
    values, every = table.store.distinct(table.position[name])
    is_number = all(NUMBER.fullmatch(cell) for cell in table.text(name, _HEAD) if cell)
    is_key = (table.size >= _ROWS_TO_TELL or name_key(name) == "id") and len(
        values
    ) * every > 0.97 * table.size
    return _Candidate(name, set(id_keys(values)) - {""}, is_number, is_key)


def _overlap(a: _Candidate, b: _Candidate) -> float:
    shared = len(a.values & b.values)
    return shared / max(len(a.values) + len(b.values) - shared, 1)


def _strength(a: _Candidate, b: _Candidate) -> float:
    """Two ratings may take the same five values, but ends share many."""
    return _overlap(a, b) * len(a.values & b.values)


def _is_tree(table: Table, child: _Candidate, parent: _Candidate) -> bool:
    """A row for each node, naming its parent. Numbers show that only if each parent was numbered first."""
    if not child.is_key or len(parent.values - child.values) > 1:
        return False
    rows = zip(table.text(child.name, _HEAD), table.text(parent.name, _HEAD), strict=True)
    return not child.is_number or sum((len(b), b) >= (len(a), a) for a, b in rows) <= 1  # the root


def _only_numbers_follow(table: Table, candidates: list[_Candidate], best: tuple[_Candidate, ...]) -> bool:
    """Counts and times after the ends are usual, and may well run over the same numbers as ids."""
    first, second, *rest = candidates
    if first.is_key or len(rest) > 3 or not all(candidate.is_number for candidate in rest):
        return False
    if table.size < _ROWS_TO_TELL:
        return first.is_number == second.is_number
    is_outdone = second is not best[1] and _overlap(*best) > max(0.5, 1.25 * _overlap(first, second))
    is_grouping = 2 * len(first.values) < min(40, len(second.values), len(rest[0].values))
    return not (is_outdone or is_grouping or first.is_number != second.is_number)


def _is_rival(other: _Candidate, ends: tuple[_Candidate, _Candidate], candidates: list[_Candidate]) -> bool:
    if max(_strength(other, end) for end in ends) > _strength(*ends) / 2:
        return True
    if other.is_number and any(end.is_key and end.is_number for end in ends):  # 1 to N holds any small ids
        return True
    # Only a row's own number, or a word for its kind, is passed over without a doubt.
    is_kind = not (other.is_number and ends[0].is_number) and len(other.values) < min(
        len(end.values) for end in ends
    )
    return candidates.index(other) < candidates.index(ends[1]) and not (other.is_key or is_kind)
