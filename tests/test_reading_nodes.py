"""Node tables: ids, features, targets, splits, and reading again with a saved schema."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_course.columns import Columns
from pyg_course.data.cells import Column
from pyg_course.data.graphs import read_graph
from pyg_course.data.numbers import Amounts
from pyg_course.data.schema import Schema
from pyg_course.data.tables import Table
from pyg_course.data.writing import write_table
from pyg_course.errors import InputError
from pyg_course.targets import Target

EDGES = pd.DataFrame({"source": ["n0"], "target": ["n1"]})


def table(**cells):
    size = len(next(iter(cells.values())))
    return pd.DataFrame({"id": [f"n{i}" for i in range(size)], **cells})


def column(*cells):
    return Column(Table(pd.DataFrame({"v": cells})), "v")


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    words = ["red", "green", "blue", "cat", "dog", "tea", "rain", "jazz", "maps"]
    nodes = table(
        income=np.where(np.arange(40) % 7, rng.lognormal(8, 3, 40), np.nan),
        city=rng.choice(["Paris", "Rome", None], 40),
        member=rng.random(40) < 0.5,
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=40), "D"),
        bio=[" ".join(rng.choice(words, 5)) for _ in range(40)],
        email=[f"{i}@example.org" for i in range(40)],
        planet=["Earth"] * 40,
        label=rng.choice(["a", "b"], 40),
    )
    return nodes, read_graph(EDGES, nodes, Columns(target=["label"]))


def test_each_kind_of_column(people):
    _, graph = people
    kinds = {state["column"]: state["kind"] for state in graph.schema.to_json()["encoders"]}
    assert kinds == {
        "income": "numbers",
        "city": "categories",
        "member": "numbers",
        "joined": "dates",
        "bio": "text",
    }
    assert graph.data.x.shape == (40, 2 + 3 + 1 + 5 + 9) and graph.data.x.dtype == torch.float32
    assert graph.data.x[:, 0].abs().max() < 3  # skewed, but squashed
    assert graph.data.x[:, 1].tolist() == [i % 7 == 0 for i in range(40)]
    assert {"Left out as constant: 'planet'.", "Left out as identifiers: 'email'."} <= set(graph.notes)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_saved_schema_gives_the_same_features_for_shuffled_rows_and_columns(people, tmp_path, suffix):
    nodes, graph = people
    schema = Schema.from_json(json.loads(json.dumps(graph.schema.to_json(), allow_nan=False)))
    assert schema == graph.schema
    order = [7, 1, 30, 0, 12]
    write_table(
        nodes.drop(columns="label").iloc[order, ::-1].rename(columns=str.upper), tmp_path / f"n{suffix}"
    )
    again = read_graph(EDGES, tmp_path / f"n{suffix}", schema=schema)
    assert torch.equal(again.data.x, graph.data.x[order])
    assert again.data.y.shape == (5, 1) and again.data.y.isnan().all()


def test_new_values_and_missing_columns_at_predict_time(people):
    nodes, graph = people
    again = read_graph(EDGES, nodes.assign(city="Oslo", label="c"), schema=graph.schema)
    assert not again.data.x[:, 2:5].any() and again.data.y.isnan().all()
    assert "unseen classes" in " ".join(again.notes)
    with pytest.raises(InputError, match="no column 'city'"):
        read_graph(EDGES, nodes.drop(columns="city"), schema=graph.schema)
    with pytest.raises(InputError, match="--nodes"):
        read_graph(EDGES, schema=graph.schema)


def test_node_order_labels_and_split(tmp_path):
    (tmp_path / "n.csv").write_text(
        "People;;\n\nName;Y;Split\nc;Yes;TRAIN\nalone; no ;dev\nb;;test\nd;yes;Test\n"
    )
    edges = pd.DataFrame({"from": ["z", "b", "c"], "to": ["b", "c", "d"]})
    graph = read_graph(edges, tmp_path / "n.csv", Columns(target=["y"]))
    assert graph.ids.tolist() == ["c", "alone", "b", "d", "z"]
    assert graph.data.edge_index.tolist() == [[0, 0, 2, 2, 3, 4], [2, 3, 0, 4, 0, 2]]
    assert graph.data.y.nan_to_num(-1).T.tolist() == [[1, 0, -1, 1, -1]] and graph.data.x.shape == (5, 0)
    masks = [graph.data[f"{part}_mask"].nonzero().ravel().tolist() for part in ("train", "val", "test")]
    assert masks == [[0], [1], [3]]


def test_headerless_node_table(tmp_path):
    (tmp_path / "n.txt").write_text("n0\t1\tred\nn1\t0\tblue\n")
    graph = read_graph(EDGES, tmp_path / "n.txt", Columns(target=["column3"]))
    assert graph.data.x.tolist() == graph.data.y.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "-2,25", "1.234,5", "n/a"], [1.5, -2.25, 1234.5, np.nan]),
        (["$1,234.50", "(3)", "−2", "1e3", "-"], [1234.5, -3, -2, 1000, np.nan]),
        (["1 234 567", "12"], [1234567, 12]),
        (["5%", "12.5 %"], [0.05, 0.125]),
        (["TRUE", "no", "", "1"], [1, 0, np.nan, 1]),
    ],
)
def test_number_spellings(cells, values):
    np.testing.assert_array_equal(Amounts(column(*cells)).values(""), values)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_amounts_in_any_locale(cents, marks):
    cells = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert Amounts(column(*cells)).values("").tolist() == [n / 100 for n in cents]


@pytest.mark.parametrize(
    "cells",
    [
        ("1970-02-01", "1970-01-13T01:00:00+01:00"),
        ("01/02/1970", "13/01/1970"),
        ("2/1/70", "1/13/70 12:00 AM"),
        ("1.2.1970", "13.1.1970"),
        ("Feb 1, 1970", "13 January 1970"),
    ],
)
def test_date_spellings(cells):
    assert column(*cells).is_date and column(*cells).days(None, "")[0].tolist() == [31, 12]


@pytest.mark.parametrize(
    ("cells", "task", "classes"),
    [
        (["Cat", "cat ", "Cat", "dog", "NA"], None, ("Cat", "dog")),
        (["1", "1.0", "10", "2"] * 4, None, ("1", "2", "10")),
        (["EU", "NA", "APAC"], None, ("APAC", "EU", "NA")),
        ([True, False, None], None, ("False", "True")),
        ([0.5, 1.5, 2.5], None, None),
        (list(range(18, 70)) * 5, None, None),
        ([0, 1, 1], "regression", None),
        ([30, 10, 20], "classification", ("10", "20", "30")),
    ],
)
def test_kind_of_target(cells, task, classes):
    assert read_graph(EDGES, table(t=cells), Columns(["t"], task)).schema.targets == [Target("t", classes)]


@pytest.mark.parametrize(
    ("nodes", "flags", "message"),
    [
        (table(label=[0, 1]), {"target": ["lable"]}, "Did you mean 'label'"),
        (table(v=[0, 1]), {"ignore": ["nope"]}, "--ignore"),
        (table(t=["a", "A", ""]), {"target": ["t"]}, "only one class"),
        (table(t=[1, np.inf, 2]), {"target": ["t"]}, "row 2.*infinite"),
        (table(v=[1, 2, -np.inf]), {}, "row 3, column 'v'.*infinite"),
        (table(v=[*"123456", "7o"]), {}, "row 7.*'7o' is not a number"),
        (table(d=["01/02/2024", "03/04/2024"]), {}, "day/month or month/day"),
        (table(split=["train", "test", "tset"]), {}, "row 3.*not a split"),
        (pd.DataFrame({"id": ["n0", "n1", "n0"]}), {}, "row 3.*repeated from row 1"),
        (pd.DataFrame({"id": ["n0", "n1", "Total"]}), {}, "totals"),
        (pd.DataFrame({"id": [8, 9], "key": ["n0", "n1"]}), {}, "--id 'key'"),
        (pd.DataFrame({"id": ["N0", "N1"]}), {}, "Spell the ids alike"),
    ],
)
def test_bad_node_tables(nodes, flags, message):
    with pytest.raises(InputError, match=message):
        read_graph(EDGES, nodes, Columns(**flags))


def test_a_wide_table_of_bits_stays_as_it_is(tmp_path):
    bits = (np.random.default_rng(0).random((20, 1500)) < 0.05).astype(int)
    bits[0], bits[1] = 1, 0
    table(**{f"w{i}": values for i, values in enumerate(bits.T)}).to_csv(tmp_path / "n.csv", index=False)
    assert np.array_equal(read_graph(EDGES, tmp_path / "n.csv").data.x.numpy(), bits)
