"""Edge lists in every accepted form, and graphs that come as objects."""

import gzip
import os
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

from pyg_course.columns import Columns
from pyg_course.data.edges import merge_edges
from pyg_course.data.graphs import read_graph, read_pairs
from pyg_course.data.writing import write_table
from pyg_course.errors import InputError
from pyg_course.targets import Target

PATH_GRAPH = [[0, 1, 1, 2], [1, 0, 2, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "source,target\nalice,bob\nbob,carol\n",
        "alice,bob\nbob,carol",
        "alice bob\nbob carol\n",
        "  alice   bob\nbob \t carol \n\n",
        "\ufeffFrom;To\r\nalice;bob\r\n;\r\n\r\nbob;carol\n",
        'Our friends\n\nSRC, DST\n"alice", "bob"\n bob , carol \n',
        "Exported,today\n\nsource,target\nalice,bob\nbob,carol\n",
        "# A graph\n# FromNodeId\tToNodeId\nalice\tbob\n# more\nbob\tcarol\n",
        "target|kind|source\nbob|x|alice\ncarol|y|bob\n",
        ",one,other\n0,alice,bob\n1,bob,carol\n",
        "sep=;\nuser_a;user_b;\nalice;bob;\nbob;carol;\n",
        "alice bob {}\nbob carol {}\n",
    ],
)
def test_spellings_of_one_graph(file, text):
    graph = read_graph(file(text))
    assert graph.ids.tolist() == ["alice", "bob", "carol"]
    assert graph.data.edge_index.tolist() == PATH_GRAPH
    assert graph.data.x.shape == (3, 0) and graph.data.edge_weight is None


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("x,1\n2,3\n", ["x", "1", "2", "3"]),
        ("007,7\n7,NA\n", ["007", "7", "NA"]),
        ("#python,#java\n#java,#c\n", ["#python", "#java", "#c"]),
        ("node1,node2\nnode3,node4\n", ["node1", "node2", "node3", "node4"]),
        ('"Li, Na",O\'Hara\n张三,"a\nb"\n', ["Li, Na", "O'Hara", "张三", "a\nb"]),
    ],
)
def test_ids_come_back_as_given(file, text, ids):
    assert read_graph(file(text)).ids.tolist() == ids


def test_header_flag_settles_the_doubt_that_a_note_names(file):
    path = file("kunde,laden\nann,bo\n")
    assert any("--header" in note for note in read_graph(path).notes)
    assert read_graph(path, columns=Columns(header=True)).ids.tolist() == ["ann", "bo"]
    assert read_graph(file("from,to\nann,bo\n"), columns=Columns(header=False)).data.num_nodes == 4


def test_skipped_lines_are_reported(file):
    notes = " ".join(read_graph(file("My title\na,b\n# c,d\nb,c\n")).notes)
    assert "'My title'" in notes and "'# c'" in notes


def test_gzip_parquet_frames_and_odd_file_names(file, tmp_path):
    frame = pd.DataFrame({"source": [5, 6], "target": [6.0, 7.0]})
    write_table(frame, tmp_path / "e.parquet")
    file("1,2\n", "it's 1.csv")
    sources = [frame, tmp_path / "e.parquet", file(gzip.compress(b"5 6\n6 7\n"), "e.TXT.GZ")]
    for source in [*sources, file("5,6\n6,7\n", "it's [1].csv"), file("5,6\n6,7\n", "it's *.csv")]:
        graph = read_graph(source)
        assert (graph.ids.tolist(), graph.data.edge_index.tolist()) == (["5", "6", "7"], PATH_GRAPH)


def test_weights_and_directions(file):
    path = file("a;b;1,5\nb;a;0,5\nb;c;2\nb;c;3\n")
    assert read_graph(path).data.edge_weight.tolist() == [1.5, 1.5, 3, 3]
    directed = read_graph(path, columns=Columns(directed=True))
    assert directed.data.edge_index.tolist() == [[0, 1, 1], [1, 0, 2]]
    assert directed.data.edge_weight.tolist() == [1.5, 0.5, 3]
    assert read_graph(path, schema=directed.schema).data.num_edges == 3
    assert read_graph(path, columns=Columns(ignore=["column3"])).data.edge_weight is None
    with pytest.raises(InputError, match="trained with edge weights"):
        read_graph(file("a,b\n"), schema=directed.schema)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=1), st.booleans())
def test_merging_keeps_the_largest_weight_of_each_edge(rows, directed):
    expected = {}
    for a, b, weight in rows:
        for edge in [(a, b)] if directed else [(a, b), (b, a)]:
            expected[edge] = max(weight, expected.get(edge, 0))
    table = np.array(rows).T
    edge_index, weights, _ = merge_edges(table[:2], table[2].astype(np.float32), directed)
    assert list(zip(map(tuple, edge_index.T.tolist()), weights.tolist(), strict=True)) == sorted(
        expected.items()
    )
    assert torch.equal(merge_edges(table[:2], None, directed)[0], edge_index)


def test_a_long_list_keeps_its_order(file):
    ends = np.random.default_rng(0).integers(50_000, size=(300_000, 2))
    path = file("".join(f"n{a},n{b}\n" for a, b in ends.tolist()))
    graph = read_graph(path)
    codes, ids = pd.factorize(ends.ravel())
    assert graph.ids.tolist() == [f"n{i}" for i in ids]
    assert np.array_equal(read_pairs(path, graph).T.numpy().ravel(), codes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("source,target\n", "no rows"),
        ("%%MatrixMarket matrix\n2 2 1\n1 2\n", "Matrix Market"),
        ("a\nb\n", "each end"),
        ("a,b\nc,\n", "row 2.*both ends"),
        ("source,target\na,b\nLi, Na,b\nb,c\n", "row 2.*more than 2 cells"),
        ("source,target,weight\na,b,1\nb,c,-1\n", "row 2.*'-1' is not a weight"),
        ("source,target,weight\na,b,1\nb,c,\n", "row 2.*not a weight"),
        ("source,target,weight\na,b,inf\n", "row 1.*infinite"),
        ('source,target\na,"b\nc,d\ne,f\n', "quote"),
        ('source,target\na,"b\nc,d\ne,"f"\ng,h\n', "quote"),
        ('source,target\na,b\n"Big" Al,b\n', "line 3.*quote"),
        ("a,b\n".encode("utf-16-le"), "UTF-8"),
        ("、。,東京\n".encode("shift-jis") * 9, "UTF-8"),
        ('{"nodes": [{"id": 1}], "links": []}', "JSON, which is not supported"),
        ('[\n {"source": 1, "target": 2}\n]', "JSON, which is not supported"),
        ("[1, 2]\n[2, 3]\n", "JSON, which is not supported"),
        ("source,target\na,b\nsource,target\nb,c\n", "row 2.*header is repeated"),
        ('"Survey\nsource,target\na,b\n', "line 1.*quote"),
        (b"a,b\n" * 9000 + b'a,"b\nc,d\n', "quote"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_edge_lists(file, content, message):
    with pytest.raises(InputError, match=f"(?s)edges.csv.*{message}"):
        read_graph(file(content))


def test_missing_and_damaged_files(file, tmp_path):
    cut = gzip.compress("".join(f"{i},{i * i}\n" for i in range(20_000)).encode())[:-5000]
    for path in [
        tmp_path / "no.csv",
        tmp_path,
        file("x", "a.parquet"),
        file("x", "a.gml"),
        file(cut, "a.gz"),
    ]:
        with pytest.raises(InputError, match=path.name):
            read_graph(path)


def test_pairs(file):
    graph = read_graph(file("a,b\nb,c\n"))
    assert read_pairs(file("c,a\na,b\nc,a\n", "p.csv"), graph).tolist() == [[2, 0, 2], [0, 1, 0]]
    with pytest.raises(InputError, match="row 2.*'z' is not a node"):
        read_pairs(file("source,target\na,b\nb,z\n", "p.csv"), graph)


@pytest.mark.parametrize("kind", [None, "graphml", "gexf", "gml"])
def test_networkx_graphs_and_files(tmp_path, kind):
    source = nx.Graph()
    for name, club, age in [("a", "x", 1), ("b", "y", 1), ("c", "x", 3), ("alone", "y", 3)]:
        source.add_node(name, club=club, age=age)
    source.add_edges_from([("a", "b", {"weight": 2.0}), ("b", "c")])
    if kind:
        getattr(nx, f"write_{kind}")(source, source := tmp_path / f"g.{kind}")
    graph = read_graph(source, columns=Columns(target=["club"]))
    assert graph.ids.tolist() == ["a", "b", "c", "alone"]
    assert graph.data.edge_index.tolist() == PATH_GRAPH
    assert graph.data.edge_weight.tolist() == [2, 2, 1, 1]
    assert graph.data.x.T.tolist() == [[-1, -1, 1, 1]] and graph.data.y.T.tolist() == [[0, 1, 0, 1]]


def test_data_is_checked_and_left_unchanged():
    y, edge_index = torch.tensor([0, -1, 2]), torch.tensor([[0, 1], [1, 2]])
    source = Data(torch.eye(3), edge_index, y=y, train_mask=torch.ones(3, dtype=torch.bool))
    graph = read_graph(source)
    assert graph.ids.tolist() == ["0", "1", "2"] and graph.data.edge_index.tolist() == PATH_GRAPH
    assert graph.schema.targets == [Target("y", ("0", "1", "2"))]
    assert graph.data.train_mask.tolist() == [True, False, True] and not graph.data.test_mask.any()
    assert source.y.tolist() == [0, -1, 2] and source.num_edges == 2
    assert read_graph(Data(edge_index=edge_index, y=y / 4, num_nodes=3)).schema.targets == [Target("y")]
    assert read_graph(Data(torch.eye(3), edge_index[:, :0]), schema=graph.schema).data.y.isnan().all()
    for bad, message in [
        (Data(torch.eye(2), edge_index), "outside"),
        (Data(torch.eye(3).log(), edge_index), "infinite"),
        (Data(torch.eye(3), edge_index, edge_weight=torch.tensor([1, -1.0])), r"edge_weight\[1\]"),
        (Data(torch.ones(3, 1), edge_index), "trained with 3"),
    ]:
        with pytest.raises(InputError, match=message):
            read_graph(bad, schema=None if "edge_weight" in bad else graph.schema)


@pytest.mark.skipif("PYG_COURSE_DATA" not in os.environ, reason="PYG_COURSE_DATA names no data folder")
def test_public_graphs():
    root = Path(os.environ["PYG_COURSE_DATA"])
    snap = read_graph(root / "as20/as20graph.txt").data
    assert (snap.num_nodes, snap.num_edges) == (6474, 26467)
    lastfm = [root / f"lastfm/lastfm_asia_{part}.csv" for part in ("edges", "target")]
    assert read_graph(*lastfm, Columns(target=["target"])).schema.targets[0].classes == tuple(
        map(str, range(18))
    )
    twitch = [root / f"twitch/ENGB_{part}.csv" for part in ("edges", "target")]
    with pytest.raises(InputError, match="--id 'new_id'"):
        read_graph(*twitch, Columns(target=["views"]))
    schema = read_graph(*twitch, Columns(target=["views"], id="new_id")).schema
    assert schema.targets == [Target("views")]
    assert [encoder.column for encoder in schema.encoders] == ["days", "mature", "partner"]
