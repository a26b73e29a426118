"""One table or graph gives the same result however it was saved."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_course import Columns, InputError
from pyg_course.data import sources
from pyg_course.data.graphs import read_graph
from pyg_course.data.tables import Table

EDGES = pd.DataFrame({"source": ["José", "Zoë"], "target": ["Zoë", "007"]})
NODES = pd.DataFrame(
    {
        "id": ["José", "Zoë", "007"],
        "size": [1.234, None, 2.5],
        "joined": [datetime.date(2020, 1, day) for day in (1, 2, 9)],
        "member": [True, False, True],
        "club": ["€a", "b, c", None],
    }
)
CLUB = Columns(["club"])


def assert_same(graph):
    clean = read_graph(EDGES, NODES, CLUB)
    assert graph.ids.tolist() == clean.ids.tolist() and graph.schema.targets == clean.schema.targets
    for name in ("x", "y", "edge_index"):
        torch.testing.assert_close(graph.data[name], clean.data[name], equal_nan=True)


@pytest.fixture(params=[2000, 1], ids=["database", "arrays"])
def either_store(request, monkeypatch):
    monkeypatch.setattr(sources, "_WIDE", request.param)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "title",
    [
        "",
        '"Survey\n2024",,\n',
        '"Survey\r\n\r\nof ""clubs"""\r\n\r\n',
        '"Big" survey\n',
        '# 5 "inch\n\n',
        'Café\n"a\nb\nc"\n,,\n',
    ],
)
def test_encodings_and_titles_cost_no_row(file, either_store, encoding, title):
    content = (title + NODES.to_csv(index=False) + ",,,,\n# end\n").encode(encoding)
    for path in (file(content), file(gzip.compress(content), "n.csv.gz")):
        assert_same(read_graph(EDGES, path, CLUB))


def test_a_wrapped_header_and_a_late_accent(file, either_store):
    assert Table(file('id,"annual\nincome"\na,1\nb,2\n')).text("id").tolist() == ["a", "b"]
    graph = read_graph(file(b"a,b\n" * 9000 + b"\xe9,b\n"))
    assert graph.ids.tolist() == ["a", "b", "é"] and any("windows-1252" in note for note in graph.notes)
    with pytest.raises(InputError, match="row 2.*more than 2 cells"):
        Table(file("id,v\na,1\nb,2,3\n"))


@given(st.lists(st.lists(st.text('ab1 ,;"\né', max_size=4), min_size=2, max_size=2), min_size=1, max_size=5))
def test_both_stores_give_the_cells_that_were_written(tmp_path_factory, rows):
    path, frame = tmp_path_factory.getbasetemp() / "cells.csv", pd.DataFrame(rows, columns=["u", "v"])
    frame.insert(0, "id", [f"n{k}" for k in range(len(rows))])
    frame.to_csv(path, index=False)
    for source in (path, frame):
        table = Table(source, expected=["id"])
        assert [table.text(name).tolist() for name in "uv"] == [
            frame[name].str.strip().tolist() for name in "uv"
        ]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in [
            ["A title"],
            [],
            list(table),
            *table.astype(object).where(table.notna(), None).to_numpy().tolist(),
        ]:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("names", [("Sheet1", "Sheet2"), ("Nodes", "Edges"), ("Ledger", "Data")])
def test_a_workbook_with_both_tables(tmp_path, names):
    path = workbook(tmp_path / "book.xlsx", **dict(zip(names, (NODES, EDGES), strict=True)))
    graph = read_graph(path, path, CLUB)
    assert_same(graph)
    assert f"{path}: read the sheet {names[1]!r}." in graph.notes


def test_a_doubtful_or_damaged_workbook_and_json_are_refused(tmp_path, file):
    with pytest.raises(InputError, match="several sheets.*'May', 'June'"):
        read_graph(workbook(tmp_path / "book.xlsx", May=EDGES, June=EDGES))
    with pytest.raises(InputError, match="not a valid workbook"):
        read_graph(file("a,b\n", "e.xlsx"))
    with pytest.raises(InputError, match="JSON, which is not supported"):
        read_graph(file("[]", "e.json"))


def test_a_very_wide_table_keeps_its_values(file):
    values = np.random.default_rng(0).random((30, 2500)).round(3)
    table = pd.DataFrame(values).add_prefix("g").rename_axis("id")
    x = read_graph(pd.DataFrame({"source": [0], "target": [1]}), file(table.to_csv())).data.x
    np.testing.assert_allclose(x, (values - values.mean(0)) / values.std(0), atol=1e-5)


@pytest.mark.parametrize(
    "space",
    [
        'xmlns="http://www.gephi.org/gexf"',
        'xmlns="http://www.gephi.org/gexf/1.1draft"',
        'xmlns="http://gexf.net/1.3"',
        "",
    ],
)
def test_gexf_of_any_version(file, space):
    text = f"""<gexf {space} xmlns:viz="http://www.gexf.net/1.2draft/viz"><graph type="static">
    <attributes class="node"><attribute id="0" title="club" type="String"><default>y</default></attribute></attributes>
    <nodes><node id="a" start="2001"><attvalues><attvalue id="0" value="x"/></attvalues>
    <viz:color r="1" g="2" b="3"/></node>
    <node id="b" start="2001"/><node id="c" start="2001"/></nodes>
    <edges><edge source="a" target="b" type="directed" weight="2"/>
    <edge source="b" target="c"/></edges></graph></gexf>"""
    graph = read_graph(file(text, "g.gexf"), columns=CLUB)
    assert graph.data.edge_weight.tolist() == [2, 2, 1, 1] and graph.data.y.ravel().tolist() == [0, 1, 1]
    assert graph.data.x.size(1) == 0 and "viz" not in " ".join(graph.notes)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_gml_with_accents_and_a_repeated_edge(file, encoding):
    text = """Creator "a graph [tool]"\ngraph\n[ directed 1 node [ id 1 label "Zoë" ] node [ id 2 label "b" ]
    edge [ source 1 target 2 weight 1 ] edge [ source 1 target 2 weight 3 ] ]"""
    graph = read_graph(file(text.encode(encoding), "g.gml"))
    assert graph.ids.tolist() == ["Zoë", "b"] and graph.data.edge_weight.tolist() == [3, 3]
