"""The numbers, booleans, dates and labels that cells spell."""

import re
import unicodedata
from functools import cached_property

import numpy as np
import pandas as pd

from pyg_course.data.tables import Table
from pyg_course.errors import InputError

UNKNOWN = {"", "na", "n/a", "nan", "null", "<na>", "nat", "?", "\\n", "#n/a", "#div/0!", "#value!", "#ref!"}
NO_NUMBER = UNKNOWN | {"none", "-", "--", "–", "—", ".", "unknown", "missing"}  # these can also be classes
BOOLEANS = dict.fromkeys(["true", "yes", "t", "y"], 1.0) | dict.fromkeys(["false", "no", "f", "n"], 0.0)

AMOUNT = re.compile(
    r"(?P<sign>[-+(]?)[$€£¥]? ?(?P<digits>-?[.,]?\d(?:[\d.,']| (?=\d{3}))*(?:e[-+]?\d+)?)(?P<minus>-?)\)?"
    r"(?P<unit> ?[%$€£¥]| [^\W\d]{1,5})?"
)
WITH_MARK = {
    ".": re.compile(r"-?([1-9]\d{0,2}([,' ]\d{3})+|\d*)(\.\d*)?(e[-+]?\d+)?"),
    ",": re.compile(r"-?([1-9]\d{0,2}([.' ]\d{3})+|\d*)(,\d*)?(e[-+]?\d+)?"),
}
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?=$|[ ,t])")
DATE = re.compile(
    rf"\d{{4}}([-/.])\d\d?\1\d\d?(?=$|[ t])|\d{{4}}-\d\d$|{DAY_AND_MONTH.pattern.replace('2(', '3(')}"
    rf"|([a-z]+,? )?(\d\d?(st|nd|rd|th)?[- ]{MONTH}[- ,]+\d\d|{MONTH} (\d\d?(st|nd|rd|th)?,? )?\d{{4}})"
)


def label_key(text: str) -> str:
    """The same for labels that differ only in case, spacing, Unicode form or a trailing `.0`."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("−", "-").split())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", key)


class Column:
    """One column. Each distinct cell is parsed once, and `codes` spreads the results over the rows."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        self.codes, self.texts = pd.factorize(table.text(name))
        self.keys = [label_key(text) for text in self.texts]
        self.blank = np.array([key in NO_NUMBER for key in self.keys])

    def error(self, distinct: int, problem: str) -> InputError:
        row = int(np.argmax(self.codes == distinct))
        return self.table.error(row, self.name, f"{self.texts[distinct][:60]!r} {problem}")

    @property
    def is_boolean(self) -> bool:
        words = {key for key in self.keys if key not in NO_NUMBER}
        return words <= BOOLEANS.keys() | {"0", "1"}

    @property
    def is_numeric(self) -> bool:
        """Whether all cells are numbers, or so many that the others must be slips."""
        parsed = ~np.isnan(self._numbers[~self.blank])
        return bool(parsed.all() or (parsed.mean() >= 0.8 and parsed.sum() >= 5))

    @property
    def is_date(self) -> bool:
        keys = [key for key in self.keys if key not in NO_NUMBER][:200]
        return sum(bool(DATE.match(key)) and len(key) < 45 for key in keys) > 0.8 * len(keys)

    def numbers(self, remedy: str) -> np.ndarray:
        """A number per row, NaN where it is missing."""
        for distinct in np.flatnonzero(~np.isfinite(self._numbers) & ~self.blank)[:1]:
            problem = "is infinite" if np.isinf(self._numbers[distinct]) else "is not a number"
            raise self.error(distinct, f"{problem}. {remedy}")
        return self._numbers[self.codes]

    def days(self, day_first: bool | None, remedy: str) -> tuple[np.ndarray, bool | None]:
        """Days since 1970 per row, and the order of day and month. `day_first` settles a doubt."""
        matches = {i: match for i, key in enumerate(self.keys) if (match := DAY_AND_MONTH.match(key))}
        if any(int(match[1]) > 12 or match[2] == "." for match in matches.values()):
            day_first = True
        elif any(int(match[3]) > 12 for match in matches.values()):
            day_first = False
        texts = pd.Series(self.keys, dtype=object).str.upper()
        for i, match in matches.items():
            if day_first is None and int(match[1]) != int(match[3]):
                raise self.error(i, "can be day/month or month/day. Write the dates as 2024-12-31.")
            day, month = match.group(1, 3) if day_first else match.group(3, 1)
            year = match[4] if len(match[4]) == 4 else ("20" if match[4] < "69" else "19") + match[4]
            texts[i] = f"{year}-{month:0>2}-{day:0>2}{texts[i][match.end() :]}"
        dates = texts.where([bool(DATE.match(key)) for key in self.keys])
        times = pd.to_datetime(dates, format="mixed", utc=True, errors="coerce")
        for distinct in np.flatnonzero(times.isna().to_numpy() & ~self.blank)[:1]:
            raise self.error(distinct, f"is not a date. {remedy}")
        seconds = times.dt.tz_localize(None).to_numpy("datetime64[s]") - np.datetime64(0, "s")
        return (seconds / np.timedelta64(1, "D"))[self.codes], day_first

    @cached_property
    def _numbers(self) -> np.ndarray:
        if self.is_boolean:
            return np.array([(BOOLEANS | {"0": 0.0, "1": 1.0}).get(key, np.nan) for key in self.keys])
        values = np.array(
            [np.inf if key.lstrip("+-") in ("inf", "infinity", "∞") else np.nan for key in self.keys]
        )
        amounts = {i: match for i, key in enumerate(self.keys) if (match := AMOUNT.fullmatch(key))}
        if len({match["unit"].strip() for match in amounts.values() if match["unit"]}) > 1:
            amounts = {
                i: match for i, match in amounts.items() if not match["unit"]
            }  # kg and g do not compare
        mark = self._decimal_mark([match["digits"] for match in amounts.values()])
        for i, match in amounts.items():
            if WITH_MARK[mark].fullmatch(match["digits"]):
                value = float(re.sub(rf"[^-+\de{mark}]", "", match["digits"]).replace(",", "."))
                value /= 100 if (match["unit"] or "").strip() == "%" else 1
                values[i] = -value if match["sign"] in ("-", "(") or match["minus"] else value
        return values

    def _decimal_mark(self, numbers: list[str]) -> str:
        points, commas = (sum(bool(WITH_MARK[mark].fullmatch(n)) for n in numbers) for mark in ".,")
        if points != commas:
            return "." if points > commas else ","
        doubtful = next((number for number in numbers if "," in number), None)
        if doubtful is None:
            return "."
        # Spreadsheets separate cells by semicolons where the comma is the decimal mark.
        mark, meaning = (",", "a decimal mark") if self.table.separator == ";" else (".", "marking thousands")
        self.table.notes.append(
            f"{self.table.label}, column {self.name!r}: the comma in {doubtful!r} is read as {meaning}. "
            "If that is wrong, write the numbers as 1234.5."
        )
        return mark


def read_numbers(table: Table, name: str, remedy: str) -> np.ndarray:
    """A column that must hold finite numbers or gaps."""
    plain = table.plain_numbers([name])
    return plain[name] if plain else Column(table, name).numbers(remedy)
