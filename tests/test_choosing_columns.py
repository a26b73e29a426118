"""Which columns are the ends, the ids and the features; and when two ids are one node."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import planted

from pyg_course import Columns, InputError
from pyg_course.data.graphs import read_graph, read_pairs
from pyg_course.data.writing import write_table

EDGES, GROUP = planted(50)
ROWS, RANDOM = len(EDGES), np.random.default_rng(0)
SHUFFLED = RANDOM.permutation(50)
EXTRAS = {
    "id": np.arange(ROWS),
    "reference": [f"T{k}" for k in RANDOM.permutation(ROWS)],
    "when": [f"2024-01-{k % 28 + 1:02}" for k in range(ROWS)],
    "fee": RANDOM.lognormal(size=ROWS).round(2),
    "amount": RANDOM.integers(60, size=ROWS),
    "how": RANDOM.choice(["card", "wire"], ROWS),
}


def named_edges(graph):
    return set(map(tuple, graph.ids[graph.data.edge_index.t()]))


@pytest.mark.parametrize("prefix", ["", "p"])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("extra", EXTRAS)
def test_the_ends_are_the_columns_that_share_ids(file, extra, place, prefix):
    table = (prefix + EDGES.astype(str)).set_axis(["payer", "payee"], axis=1)
    wanted = named_edges(read_graph(table))
    table.insert(place, extra, EXTRAS[extra])
    for source in (table, file(table.to_csv(index=False)), file(table.to_csv(), "indexed.csv")):
        graph = read_graph(source)
        assert named_edges(graph) == wanted and "join 'payer' to 'payee'" in graph.notes[0]


@pytest.mark.parametrize(
    "columns",
    [
        {
            "payer": "p" + EDGES.source.astype(str),
            "payee": "p" + EDGES.target.astype(str),
            "clerk": "p" + EDGES.source[::-1].reset_index(drop=True).astype(str),
        },
        {"order": np.arange(ROWS), "customer": EDGES.source, "product": EDGES.target + 1000},
        {
            "shop": EXTRAS["how"],
            "customer": "c" + EDGES.source.astype(str),
            "product": "p" + EDGES.target.astype(str),
        },
    ],
)
def test_two_plausible_pairs_of_ends_are_refused_until_named(columns):
    table, (_, second, third) = pd.DataFrame(columns), columns
    with pytest.raises(InputError, match=f"{second}.*{third}.*--from-column"):
        read_graph(table)
    assert (
        read_graph(table, columns=Columns(from_column=second, to_column=third)).schema.columns.to_column
        == third
    )


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("first", [1, 1001])
@pytest.mark.parametrize("third", [np.arange(60) * 7 % 20, RANDOM.integers(30_000, 90_000, 60)])
def test_a_tree_keeps_its_first_column(file, header, first, third):
    child = np.arange(60)
    table = pd.DataFrame({"employee": child + first, "manager": (child + 1) // 3 + first - 1, "years": third})
    assert read_graph(file(table.to_csv(index=False, header=header))).data.num_nodes == 61


@pytest.mark.parametrize("after", [("sport", "dport"), ("start", "end")])
def test_numbers_after_named_ends_are_not_ends(after):
    table = ("10.0.0." + EDGES.astype(str)).set_axis(["client", "server"], axis=1)
    table[after[0]], table[after[1]] = RANDOM.integers(2000, 2010, (2, ROWS))
    assert read_graph(table).data.num_nodes == 50


@pytest.mark.parametrize(
    "top", ["Friends, 2024\nsource,target", "Source,HR survey\n\nsource,target", "0,1", "a,b"]
)
def test_titles_and_headers_are_not_edges(file, top):
    assert (
        read_graph(
            file(f"{top}\n" + ("p" + EDGES.astype(str)).to_csv(index=False, header=False))
        ).data.num_nodes
        == 50
    )


def test_names_give_the_direction_but_a_period_is_not_an_edge():
    table = pd.DataFrame(
        {"to_account": ["b"], "from_account": ["a"], "from": ["2020-01-01"], "to": ["2021-01-01"]}
    )
    assert named_edges(read_graph(table, columns=Columns(directed=True))) == {("a", "b")}


@pytest.mark.parametrize("labels", [{"index": False, "header": False}, {"index": False}, {}])
@pytest.mark.parametrize(
    "values", [RANDOM.integers(2, size=(30, 30)), RANDOM.random((6, 6)), RANDOM.integers(40, size=(40, 30))]
)
def test_a_matrix_is_refused(file, values, labels):
    with pytest.raises(InputError, match="--from-column"):
        read_graph(file(pd.DataFrame(values).to_csv(**labels)))


@pytest.mark.parametrize("name", ["user_id", "account"])
@pytest.mark.parametrize(
    "saved",
    [lambda t: t.to_csv(), lambda t: t.reset_index().to_csv(index=False), lambda t: t.reset_index().to_csv()],
)
def test_a_saved_row_index_is_neither_id_nor_feature(file, name, saved):
    graph = read_graph(
        EDGES, file(saved(pd.DataFrame({name: SHUFFLED, "y": GROUP[SHUFFLED]}))), Columns(["y"])
    )
    assert graph.ids.tolist() == list(map(str, SHUFFLED)) and graph.data.x.size(1) == 0
    assert f"Node ids are in column {name!r}." in graph.notes


def test_a_saved_index_is_the_id_where_nothing_else_is(file):
    table = pd.DataFrame({"age": RANDOM.integers(50, size=50), "y": GROUP}).iloc[SHUFFLED]
    assert read_graph(EDGES, file(table.to_csv()), Columns(["y"])).ids.tolist() == list(map(str, SHUFFLED))


def test_two_plausible_id_or_split_columns_are_refused():
    with pytest.raises(InputError, match="'id', 'user_id'.*--id"):
        read_graph(EDGES, pd.DataFrame({"id": range(50), "user_id": SHUFFLED}))
    with pytest.raises(InputError, match="--split-column"):
        read_graph(
            EDGES,
            pd.DataFrame({"id": range(50), "split": ["train", "test"] * 25, "fold": ["test", "train"] * 25}),
        )


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("v", np.arange(200) + 1001, False),
        ("v", np.arange(200) * 10.0, False),
        ("v", RANDOM.permutation(RANDOM.integers(1, 6, 200).cumsum()), False),
        ("v", np.where(np.arange(200) % 9, np.arange(200) + 70, np.nan), False),
        ("customerNo", RANDOM.integers(10**9, size=200), False),
        ("v", RANDOM.integers(10**9, size=200), True),
        ("v", RANDOM.integers(400, size=200), True),
        ("v", [f"{k} kg" for k in range(200)], True),
    ],
)
def test_serial_numbers_are_not_features_but_measurements_are(name, values, is_feature):
    assert (
        bool(read_graph(EDGES, pd.DataFrame({"id": range(200), name: values})).schema.encoders) == is_feature
    )


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        ("747", "747.0"),
        ("-3", "-3.00"),
        ("100000", "1e+05"),
        ("747", "7.470000000000000000e+02"),
        ("1234", "1,234"),
        ("José", unicodedata.normalize("NFD", "José")),
        ("Li Na", "Li\u00a0 Na\u200b"),
        ("@ann", "'@ann"),
    ],
)
def test_a_respelt_id_is_the_same_node(plain, other):
    edges = pd.DataFrame({"source": [other, "b"], "target": ["a", plain]})
    graph = read_graph(edges)
    assert graph.ids.tolist() == [plain, "a", "b"] and graph.data.num_edges == 4
    assert read_pairs(edges, graph).tolist() == [[0, 2], [1, 0]]
    assert read_graph(edges, pd.DataFrame({"id": ["a", "b", other]})).ids.tolist() == ["a", "b", other]


@pytest.mark.parametrize(
    "ids", [["007", "7", "07.0"], ["250", "250.0", "250.1"], ["1.1", "1.10", "2E1", "20"], ["Ann", "ann"]]
)
def test_different_ids_stay_apart(ids):
    assert read_graph(pd.DataFrame({"source": ids, "target": "hub"})).data.num_nodes == len(ids) + 1


@pytest.mark.parametrize("null", ["\\N", "NULL", "nan", "None", "#N/A", "NA", "1.23457E+11"])
def test_a_gap_or_a_rounded_id_is_not_a_node(file, null):
    with pytest.raises(InputError, match="row 2, column 'target'.*(missing id|rounded)"):
        read_graph(file(f"source,target\n1,2\n2,{null}\n3,{null}\n"))


def test_a_word_for_a_gap_is_a_node_where_the_table_lists_it():
    edges = pd.DataFrame({"source": ["null"], "target": ["void"]})
    assert read_graph(edges, pd.DataFrame({"id": ["void", "null"]})).data.num_edges == 2


@given(st.lists(st.from_regex(r"[-+=@]?[a-z]{1,3}x", fullmatch=True), min_size=2, unique=True))
def test_written_pairs_read_back(tmp_path_factory, ids):
    edges, path = (
        pd.DataFrame({"source": ids[1:], "target": ids[0]}),
        tmp_path_factory.getbasetemp() / "p.csv",
    )
    write_table(edges.assign(score=0.5), path)
    graph = read_graph(edges)
    assert graph.ids[read_pairs(path, graph).t()].tolist() == edges.to_numpy().tolist()
