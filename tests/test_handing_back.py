"""Predictions come back under the user's own ids, and in the kind of file that was asked for."""

import uuid

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import QUICK, planted

import pyg_course as pc
from pyg_course.data.given_ids import with_given_ids
from pyg_course.data.graphs import read_graph
from pyg_course.data.writing import write_table

IDS = {
    "whole": pd.Series(np.arange(60) * 7 + 2**55),
    "small": pd.Series(np.arange(60), dtype="uint8"),
    "nullable": pd.Series(np.arange(60), dtype="Int64"),
    "float": pd.Series(np.arange(60.0)),
    "padded": pd.Series([f" n{k} " for k in range(60)]),
    "category": pd.Series(np.arange(60)[::-1], dtype="category"),
    "date": pd.Series(pd.date_range("2020-01-01", periods=60)),
    "uuid": pd.Series([uuid.UUID(int=k**9 + 2**100) for k in range(60)]),
}


def tables(ids):
    edges, group = planted(60, 2)
    named = {name: ids.iloc[edges[name]].reset_index(drop=True) for name in edges}
    return pd.DataFrame(named), pd.DataFrame({"id": ids, "y": group})


@pytest.mark.parametrize("kind", IDS)
def test_ids_keep_their_type(kind):
    edges, nodes = tables(IDS[kind])
    for graph in (read_graph(edges, nodes), read_graph(edges)):
        found = with_given_ids(pd.DataFrame({"id": graph.ids}), graph.given_ids)
        assert found["id"].dtype == nodes["id"].dtype and len(nodes.merge(found, on="id")) == 60


@given(st.lists(st.one_of(st.integers(), st.tuples(st.integers(), st.integers())), min_size=3, unique=True))
def test_the_nodes_of_networkx_come_back_as_they_are(nodes):
    graph = read_graph(nx.path_graph(nodes))
    assert with_given_ids(pd.DataFrame({"id": graph.ids}), graph.given_ids)["id"].tolist() == nodes


def test_every_table_of_a_run_joins_the_input(tmp_path):
    edges, nodes = tables(IDS["whole"])
    result = pc.run_nodes(edges.astype(str), nodes.set_index("id"), target="y", out=tmp_path / "run", **QUICK)
    assert result.predictions["id"].equals(nodes["id"]) and (result.ids == nodes["id"]).all()
    assert len(nodes.merge(result.held_out_rows, on="id")) == len(result.held_out_rows) > 20
    for name, table in {"edges": edges, "nodes": nodes}.items():
        write_table(table, tmp_path / f"{name}.parquet")
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    typed, text = (
        pc.predict_from(tmp_path / "run", tmp_path / f"edges.{kind}", tmp_path / f"nodes.{kind}")["id"]
        for kind in ("parquet", "csv")
    )
    assert typed.equals(nodes["id"]) and text.tolist() == nodes["id"].astype(str).tolist()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Users and items with the same numbers, which are text for the items."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("shop")
    edges = pd.DataFrame(
        {"user": random.integers(40, size=300), "item": random.integers(30, size=300).astype(str)}
    )
    return edges, folder, pc.run_links(edges, top=2, out=folder, **QUICK).predictions


def test_each_side_keeps_its_own_type(shop):
    edges, _, found = shop
    assert set(found["source"]) == set(edges["user"]) and set(found["target"]) <= set(edges["item"])


@pytest.mark.parametrize(("ending", "read"), [("gexf", nx.read_gexf), ("GraphML", nx.read_graphml)])
def test_suggested_links_are_marked_among_the_edges(shop, tmp_path, ending, read):
    edges, folder, found = shop
    pc.predict_from(folder, edges, out=tmp_path / f"links.{ending}")
    graph = read(tmp_path / f"links.{ending}")
    assert len(graph) == 70 and graph.number_of_edges() == len(edges.drop_duplicates()) + len(found)
    assert sum(nx.get_edge_attributes(graph, "predicted").values()) == len(found)
    for source, target, score in found.itertuples(index=False):
        assert graph.edges[str(source), f"item:{target}"]["score"] == pytest.approx(score)


@pytest.mark.parametrize(("ending", "read"), [("gexf", nx.read_gexf), ("graphml", nx.read_graphml)])
def test_a_graph_file_holds_the_weights_the_columns_and_the_predictions(tmp_path, ending, read):
    edges, nodes = tables(pd.Series([f"<n{k}> & é" for k in range(60)]))
    edges = edges.drop_duplicates().assign(weight=lambda table: 0.1 * (1 + np.arange(len(table)) % 7))
    nodes = nodes.assign(
        y=nodes["y"] + np.linspace(0, 1, 60), start="a\x0bb", label="Ann", upper=[None, 2.5] * 30
    )
    found = pc.run_nodes(edges, nodes, target="y", directed=True, out=tmp_path, **QUICK).predictions
    pc.predict_from(tmp_path, edges, nodes, out=tmp_path / f"graph.{ending}")
    graph = read(tmp_path / f"graph.{ending}")
    assert graph.is_directed() and list(graph) == nodes["id"].tolist()
    assert [graph.edges[a, b]["weight"] for a, b, _ in edges.to_numpy()] == edges["weight"].round(1).tolist()
    written = pd.DataFrame(dict(graph.nodes(data=True)).values())
    assert np.allclose(
        written[["prediction", "lower", "upper"]], found[["prediction", "lower", "upper"]], atol=1e-4
    )
    assert written.loc[1, ["start (given)", "label", "upper (given)"]].tolist() == ["a␋b", "Ann", 2.5]
    assert written["upper (given)"].isna().sum() == 30


@pytest.mark.parametrize("name", ["found.xlsx", "found.json", "found", "found.gexf.gz"])
def test_an_unknown_ending_is_refused_before_any_work(tmp_path, name):
    with pytest.raises(pc.InputError, match=r"\.csv, .*\.graphml"):
        pc.predict_from("no such run", "no such edges", out=tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["found.CSV", "found.csv.gz"])
def test_csv_is_written_under_its_usual_endings(shop, tmp_path, name):
    edges, folder, found = shop
    pc.predict_from(folder, edges, out=tmp_path / name)
    assert pd.read_csv(tmp_path / name)["source"].tolist() == found["source"].tolist()
