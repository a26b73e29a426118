"""The labels and dates that cells spell."""

import re
import unicodedata
from collections import defaultdict

import numpy as np
import pandas as pd

from pyg_course.data.tables import Table
from pyg_course.errors import InputError, listed

UNKNOWN = {"", "na", "n/a", "nan", "null", "<na>", "nat", "?", "\\n", "#n/a", "#div/0!", "#value!", "#ref!"}
NO_NUMBER = UNKNOWN | {"none", "-", "--", "–", "—", ".", "unknown", "missing"}  # these can also be classes
BOOLEANS = dict.fromkeys(["true", "yes", "t", "y", "1"], 1.0) | dict.fromkeys(
    ["false", "no", "f", "n", "0"], 0.0
)

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?=$|[ ,t])")
DATE = re.compile(
    rf"\d{{4}}([-/.])\d\d?\1\d\d?(?=$|[ t])|\d{{4}}-\d\d$|{DAY_AND_MONTH.pattern.replace('2(', '3(')}"
    rf"|([a-z]+,? )?(\d\d?(st|nd|rd|th)?[- ]{MONTH}[- ,]+\d\d|{MONTH} (\d\d?(st|nd|rd|th)?,? )?\d{{4}})"
)
_TRAILING_ZERO = re.compile(r"^(-?\d+)[.,]0{1,2}$")


def label_key(text: str) -> str:
    """The same for labels that differ only in case, spacing, Unicode form or a trailing `.0`."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("−", "-").split())
    return _TRAILING_ZERO.sub(r"\1", key) if key.endswith("0") else key


class Column:
    """One column, or its first `rows`. Each distinct cell is parsed once, and `codes` spreads the results."""

    def __init__(self, table: Table, name: str, rows: int | None = None) -> None:
        self.table, self.name = table, name
        self.codes, self.texts = pd.factorize(table.text(name, rows))
        self.keys = [label_key(text) for text in self.texts]
        self.blank = np.array([key in NO_NUMBER for key in self.keys])

    def error(self, distinct: int, problem: str) -> InputError:
        row = int(np.argmax(self.codes == distinct))
        return self.table.error(row, self.name, f"{self.texts[distinct][:60]!r} {problem}")

    def note_merged(self, what: str) -> None:
        """Say which spellings count as one label, for `CO` and `Co` may be two things."""
        spellings = defaultdict(list)
        for key, text in zip(self.keys, self.texts, strict=True):
            spellings[key].append(text)
        merged = [texts for key, texts in spellings.items() if len(texts) > 1 and key not in UNKNOWN]
        if merged:
            shown = "; ".join(listed(texts, 4) for texts in merged[:8])
            self.table.notes.append(
                f"Column {self.name!r}: spellings merged into one {what}: {shown}"
                + f"; and {len(merged) - 8:,} more" * (len(merged) > 8)
                + ". Rename any that mean different things."
            )

    @property
    def is_boolean(self) -> bool:
        return all(key in BOOLEANS or key in NO_NUMBER for key in self.keys)

    @property
    def is_date(self) -> bool:
        keys = [key for key in self.keys if key not in NO_NUMBER][:200]
        return sum(bool(DATE.match(key)) and len(key) < 45 for key in keys) > 0.8 * len(keys)

    def days(self, day_first: bool | None, remedy: str) -> tuple[np.ndarray, bool | None]:
        """Days since 1970 per row, and the order of day and month. If that is not given, the cells must show it."""
        matches = {i: match for i, key in enumerate(self.keys) if (match := DAY_AND_MONTH.match(key))}
        shown = {i: order for i, match in matches.items() if (order := _shown_order(match)) is not None}
        others = (
            "other dates of this column" if day_first is None else "the dates that the model was trained on"
        )
        day_first = next(iter(shown.values()), None) if day_first is None else day_first
        texts = np.array([key.upper() if DATE.match(key) else None for key in self.keys], dtype=object)
        for i, match in matches.items():
            if shown.get(i, day_first) != day_first:
                first = "month" if day_first else "day"
                raise self.error(i, f"has the {first} first, unlike {others}. Write the dates as 2024-12-31.")
            if day_first is None and int(match[1]) != int(match[3]):
                raise self.error(i, "can be day/month or month/day. Write the dates as 2024-12-31.")
            day, month = match.group(1, 3) if day_first else match.group(3, 1)
            year = match[4] if len(match[4]) == 4 else ("20" if match[4] < "69" else "19") + match[4]
            texts[i] = f"{year}-{month:0>2}-{day:0>2}{texts[i][match.end() :]}"
        times = pd.to_datetime(pd.Series(texts, dtype=object), format="mixed", utc=True, errors="coerce")
        for distinct in np.flatnonzero(times.isna().to_numpy() & ~self.blank)[:1]:
            raise self.error(distinct, f"is not a date. {remedy}")
        seconds = times.dt.tz_localize(None).to_numpy("datetime64[s]") - np.datetime64(0, "s")
        return (seconds / np.timedelta64(1, "D"))[self.codes], day_first


def _shown_order(date: re.Match[str]) -> bool | None:
    """Whether the day comes first, if this date shows it. With points between the parts, it always does."""
    if int(date[1]) > 12 or date[2] == ".":
        return True
    return False if int(date[3]) > 12 else None
