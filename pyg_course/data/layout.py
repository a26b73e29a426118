"""Where the table in a text file starts, what separates its cells, and whether it has a header.

DuckDB's own detection takes `alice,bob` for a header and may skip rows without saying so.
"""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from pyg_course.errors import InputError

SAMPLE_LINES = 500
TITLE_LINES = 12
COMMENT = r"^([#%]+(\s|$)|```)"  # the space keeps an id such as #python from being a comment
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """`separator` is None for runs of blanks; `start` counts the lines above the first row."""

    separator: str | None
    start: int
    rows: list[list[str]]
    titles: list[str]
    comment_header: list[str] | None


def name_key(name: str) -> str:
    """What is left of a column name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def find_layout(path: Path, expected: Collection[str]) -> Layout:
    """Inspect the first lines. `expected` holds the keys of names that a header may have."""
    lines = _first_lines(path)
    body = [line for line in lines if line.strip() and not re.match(COMMENT, line)]
    separator = _separator(body)
    cells = [[] if re.match(COMMENT, line) else _split(line, separator) for line in lines]
    if not any(map(any, cells)):
        raise InputError(f"{path} is empty. Give a table with at least one row.")
    start = _first_row(lines, cells, expected)
    records = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True) if separator else None
    rows = [[cell.strip() for cell in row] for row in records or cells[start:]]
    rows = [row for row in rows if (any(row) and not re.match(COMMENT, row[0])) or row == cells[start]]
    above = [line.strip() for line in lines[:start] if line.strip(" \t\r\n,;|")]
    commented = _split(above[-1].lstrip("#% "), separator) if above else []
    is_header = len(commented) == len(rows[0]) and any(name_key(cell) in expected for cell in commented)
    return Layout(
        separator,
        start,
        rows,
        titles=above,
        comment_header=commented if is_header and re.match(COMMENT, above[-1]) else None,
    )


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
    words = names_above_numbers(rows)
    return not words or any(words) or any(name_key(cell) in expected for cell in rows[0])


def check_quotes(path: Path, layout: Layout, rows: int | None) -> None:
    """Refuse a stray quote in the first `rows` rows, or in all. DuckDB would let it swallow what follows."""
    if layout.separator is None:
        return
    padding = re.compile(rf'" +(?={re.escape(layout.separator)}|$)')
    with _open(path) as file:
        lines = (padding.sub('"', line) for line in islice(file, layout.start, None))
        reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
        good_lines = 0
        try:
            for _ in islice(reader, rows):
                good_lines = reader.line_num
        except csv.Error:
            raise InputError(
                f"{path}, line {layout.start + good_lines + 1}: a cell opens with a quote but does not end "
                'with one. Close it, and write a quote inside it as "".'
            ) from None


def _open(path: Path) -> IO[str]:
    return gzip.open(path, "rt", encoding="utf-8-sig") if is_gzip(path) else path.open(encoding="utf-8-sig")


def _first_lines(path: Path) -> list[str]:
    with _open(path) as file:
        lines = list(islice(file, SAMPLE_LINES))
    if lines and lines[0].startswith("%%MatrixMarket"):  # its line of sizes would pass for an edge
        raise InputError(f"{path} is a Matrix Market file. Delete its banner and its line of sizes.")
    if any("\0" in line for line in lines):
        raise InputError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return lines


def _split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _separator(lines: list[str]) -> str | None:
    """The one that gives most rows the same number of cells."""

    def agreement(separator: str) -> float:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
        return max(Counter(w for w in widths if w > 1).values(), default=0) / max(len(widths), 1)

    best = max("\t;,|", key=agreement)
    if agreement(best) > 0.5 or (agreement(best) > 0 and best in lines[-1] and best in lines[-2]):
        return best
    if agreement(" ") < 0.5 and not any("\t" in line for line in lines):
        return best if agreement(best) else ","
    single_spaces = all(line.rstrip("\n") == " ".join(line.split()) for line in lines)
    return " " if single_spaces else None


def _first_row(lines: list[str], cells: list[list[str]], expected: Collection[str]) -> int:
    filled = [sum(map(bool, row)) for row in cells]
    width = Counter(len(row) for row in cells if any(row)).most_common(1)[0][0]

    def is_title(i: int) -> bool:
        remark = lines[i].startswith(("#", "%")) and len(cells[i]) != width
        lone = filled[i] == 1 and bool(cells[i][0]) and width > 1 and max(filled) > 1
        return not filled[i] or remark or lone or bool(re.fullmatch(r"sep=.\s*", lines[i]))

    def is_named(i: int) -> bool:
        return any(name_key(cell) in expected for cell in cells[i])

    first = next((i for i in range(len(cells)) if not is_title(i)), len(cells) - 1)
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
