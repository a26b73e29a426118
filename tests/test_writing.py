"""CSV that a spreadsheet will not run, and Parquet that keeps every value."""

import csv

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_course.data.writing import write_table


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_are_guarded_and_numbers_are_not(tmp_path):
    frame = pd.DataFrame(
        {"=id": ["=1+1", "@a", " -x", "-3", "+1.5", "007", None], "p": [-0.5] * 6 + [np.nan]}
    )
    write_table(frame, tmp_path / "t.csv")
    ids, numbers = zip(*rows(tmp_path / "t.csv"), strict=True)
    assert ids == ("'=id", "'=1+1", "'@a", "' -x", "-3", "+1.5", "007", "")
    assert numbers == ("p", *["-0.5"] * 6, "")
    assert frame.iloc[0, 0] == "=1+1"


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('=+-@\t\r\n ,;"a1é'), min_size=1))
def test_any_text_stays_in_its_cell(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    write_table(pd.DataFrame({"id": cells, "n": 1}), path)
    for (written, _), cell in zip(rows(path)[1:], cells, strict=True):
        assert written in (cell, f"'{cell}") and not written.startswith(("=", "@", "\t", "\r"))


def test_parquet_keeps_exact_values(tmp_path):
    path = tmp_path / "it's.parquet"
    write_table(pd.DataFrame({'=a"': ["=1", None], "p": [0.1 + 0.2, np.nan]}), path)
    read = duckdb.read_parquet(str(path))
    assert read.columns == ['=a"', "p"] and read.fetchall() == [("=1", 0.1 + 0.2), (None, None)]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_failed_write_is_an_os_error(tmp_path, name):
    with pytest.raises(OSError):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "missing" / name)
