"""Where the table in a text file or sheet starts, what separates its cells, and whether it has a header.

DuckDB's own detection takes `alice,bob` for a header and may skip rows without saying so.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from pyg_course.errors import InputError

SAMPLE_LINES = 500
SAMPLE_CHARACTERS = 500_000
TITLE_LINES = 12
COMMENT = r"^([#%]+(\s|$)|```)"  # the space keeps an id such as #python from being a comment
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
WITH_MARK = {
    ".": re.compile(r"-?([1-9]\d{0,2}([,' ]\d{3})+|\d*)(\.\d*)?(e[-+]?\d+)?"),
    ",": re.compile(r"-?([1-9]\d{0,2}([.' ]\d{3})+|\d*)(,\d*)?(e[-+]?\d+)?"),
}


class Record(NamedTuple):
    """A row as it stands in the file. It takes several lines if a quoted cell holds a line break."""

    text: str
    cells: list[str]
    lines: int = 1


@dataclass(frozen=True)
class Layout:
    """`separator` is None for runs of blanks. `rows` are the first ones, with the header if there is one."""

    separator: str | None
    above: list[Record]
    first: Record
    rows: list[list[str]]
    comment_header: list[str] | None

    @property
    def titles(self) -> list[str]:
        return [record.text.strip() for record in self.above if record.text.strip(" \t\r\n,;|")]

    @cached_property
    def decimal_commas(self) -> bool:
        """Whether some cells need the comma as their decimal mark, and none the point."""
        if self.separator == ",":  # there, "1,2" is more often a list
            return False
        marks = {decimal_marks(cell) for row in self.rows for cell in row if len(cell) > 1}
        return "," in marks and "." not in marks


def decimal_marks(digits: str) -> str:
    """Those under which this is a number."""
    return "".join(mark for mark, pattern in WITH_MARK.items() if pattern.fullmatch(digits))


def name_key(name: str) -> str:
    """What is left of a column name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def is_row(cells: list[str]) -> bool:
    return any(map(str.strip, cells)) and not re.match(COMMENT, cells[0])


def text_layout(lines: Iterable[str], expected: Collection[str], label: str) -> Layout:
    """Inspect the first lines. `expected` holds the keys of names that a header may have."""
    sample, size = [], 0
    for line in islice(lines, SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size > SAMPLE_CHARACTERS and len(sample) > 2 * TITLE_LINES:
            break
    _refuse_other_formats("".join(sample), label)
    separator = _separator([line for line in sample if line.strip() and not re.match(COMMENT, line)])
    return _layout(list(_records(sample, separator)), separator, expected, label)


def sheet_layout(rows: list[list[str]], expected: Collection[str], label: str) -> Layout:
    records = [Record(",".join(row), row if is_row(row) else []) for row in rows[:SAMPLE_LINES]]
    return _layout(records, ",", expected, label)


def split_lines(lines: Iterable[str], separator: str | None) -> Iterator[list[str]]:
    if separator is None:
        return (line.split() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def names_above_numbers(rows: list[list[str]]) -> list[bool]:
    """For each column of numbers, whether its first cell is a word."""
    below = [[row[i] for row in rows[1:] if i < len(row) and row[i]] for i in range(len(rows[0]))]
    return [
        not NUMBER.fullmatch(first)
        for first, rest in zip(rows[0], below, strict=True)
        if rest and all(map(NUMBER.fullmatch, rest))
    ]


def has_header(rows: list[list[str]], expected: Collection[str]) -> bool:
    """A table of nodes or molecules has one, unless its first row is numbers where the rest are."""
    if any(name_key(cell) in expected for cell in rows[0]):
        return True
    words = names_above_numbers(rows)
    return not words or any(words)


def check_quotes(lines: Iterable[str], layout: Layout, rows: int | None, label: str) -> None:
    """Refuse a stray quote in the first `rows` rows, or in all. It would swallow what follows."""
    if layout.separator is None:
        return
    # A title may have any quotes, as long as they end on its own line.
    start = next((i for i, record in enumerate(layout.above) if record.lines > 1), len(layout.above))
    padding = re.compile(rf'" +(?={re.escape(layout.separator)}|$)')
    unpadded = (padding.sub('"', line) for line in islice(lines, start, None))
    reader = csv.reader(unpadded, delimiter=layout.separator, skipinitialspace=True, strict=True)
    good_lines = 0
    try:
        for _ in islice(reader, rows):
            good_lines = reader.line_num
    except csv.Error:
        raise InputError(
            f"{label}, line {start + good_lines + 1}: a cell opens with a quote but does not end "
            'with one. Close it, and write a quote inside it as "".'
        ) from None


def _refuse_other_formats(text: str, label: str) -> None:
    if "\0" in text:
        raise InputError(f"{label} holds NUL bytes, so it is not text. Save it as 'CSV UTF-8' or as .xlsx.")
    if text.startswith("%%MatrixMarket"):  # its line of sizes would pass for an edge
        raise InputError(f"{label} is a Matrix Market file. Delete its banner and its line of sizes.")
    if re.match(r'\s*(\[\s*[\[{]|\{\s*"|\[[^\]\n]*,[^\]\n]*\]\s*\n)', text):
        raise InputError(f"{label} is JSON, which is not supported. Save it as CSV, .xlsx or Parquet.")
    if re.match(r"\s*<(\?xml|!doctype|html|gexf|graphml)", text, re.IGNORECASE):
        raise InputError(f"{label} is XML or HTML. Save it as CSV, or name a graph .graphml or .gexf.")


def _records(lines: list[str], separator: str | None) -> Iterator[Record]:
    start = 0
    while start < len(lines):
        reader = split_lines(lines[start:], separator)
        cells = [] if re.match(COMMENT, lines[start]) else next(reader)
        count = getattr(reader, "line_num", 0) or 1
        yield Record("".join(lines[start : start + count]), [cell.strip() for cell in cells], count)
        start += count


def _layout(records: list[Record], separator: str | None, expected: Collection[str], label: str) -> Layout:
    if not any(any(record.cells) for record in records):
        raise InputError(f"{label} is empty. Give a table with at least one row.")
    start = _first_row(records, expected)
    rows = [records[start].cells, *(record.cells for record in records[start + 1 :] if is_row(record.cells))]
    last = next((record.text for record in reversed(records[:start]) if record.text.strip()), "")
    commented = [cell.strip() for cell in next(split_lines([last.lstrip("#% ")], separator))]
    is_header = len(commented) == len(rows[0]) and any(name_key(cell) in expected for cell in commented)
    header = commented if is_header and re.match(COMMENT, last) else None
    return Layout(separator, records[:start], records[start], rows, header)


def _separator(lines: list[str]) -> str | None:
    """The one that gives most rows the same number of cells."""

    def agreement(separator: str) -> float:
        if not any(separator in line for line in lines):
            return 0
        try:
            widths = [len(row) for row in split_lines(lines, separator)]
        except csv.Error:  # a wide row, taken for one cell
            return 0
        return max(Counter(w for w in widths if w > 1).values(), default=0) / max(len(widths), 1)

    scores = {separator: agreement(separator) for separator in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    if scores[best] > 0.5 or (scores[best] > 0 and best in lines[-1] and best in lines[-2]):
        return best
    if agreement(" ") < 0.5 and not any("\t" in line for line in lines):
        return best if scores[best] else ","
    single_spaces = all(line.rstrip("\n") == " ".join(line.split()) for line in lines)
    return " " if single_spaces else None


def _first_row(records: list[Record], expected: Collection[str]) -> int:
    cells = [record.cells for record in records]
    filled = [sum(map(bool, row)) for row in cells]
    width = Counter(len(row) for row in cells if any(row)).most_common(1)[0][0]

    def is_title(i: int) -> bool:
        remark = records[i].text.startswith(("#", "%")) and len(cells[i]) != width
        lone = filled[i] == 1 and bool(cells[i][0]) and width > 1 and max(filled) > 1
        return not filled[i] or remark or lone or bool(re.fullmatch(r"sep=.\s*", records[i].text))

    def is_named(i: int) -> bool:
        return any(name_key(cell) in expected for cell in cells[i])

    first = next((i for i in range(len(cells)) if not is_title(i)), len(cells) - 1)
    # A title may be as wide as the table. The header is then all expected names, which do not come again.
    for i in range(first, min(first + TITLE_LINES, len(cells))):
        if len(cells[i]) == width > 1 and all(
            len(cell) > 1 and name_key(cell) in expected for cell in cells[i]
        ):
            if set(cells[i]).isdisjoint(cell for row in cells if row != cells[i] for cell in row[:2]):
                return i
            break
    if is_named(first) and len(cells[first]) >= width:
        return first
    # Lines such as "Exported,2024-05-01" are told from rows by the header that follows them.
    for i in range(first + 1, min(first + TITLE_LINES, len(cells))):
        set_apart = not filled[i - 1] or all(
            n < filled[i] or len(cells[j]) != width for j, n in enumerate(filled[:i])
        )
        if set_apart and len(cells[i]) == width and not is_title(i) and is_named(i):
            return i
    return first
