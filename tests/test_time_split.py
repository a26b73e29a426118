"""--time-column holds out the latest rows, and nothing of them reaches the scored model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import QUICK, planted

import pyg_course as pc
from pyg_course.analysis.links import _LinksProblem
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.data.graphs import read_graph

DAYS = pd.date_range("2023-12-01", periods=200)[np.random.default_rng(0).permutation(200)]


@pytest.fixture
def timed():
    edges, group = planted()
    return edges, pd.DataFrame({"id": range(200), "joined": DAYS, "y": pd.Series(group).mask(DAYS.day == 3)})


def parts(edges, nodes, **columns):
    data = read_graph(edges, nodes, pc.Columns(target=["y"], time_column="joined", **columns)).data
    return data.val_mask.numpy() + 2 * data.test_mask.numpy() - data.y[:, 0].isnan().numpy()


def test_the_latest_labelled_nodes_are_held_out_and_then_learned_from(timed, tmp_path):
    edges, nodes = timed
    result = pc.run_nodes(edges, nodes, target="y", time_column="Joined", out=tmp_path, **QUICK)
    split = nodes.dropna().merge(result.held_out_rows, how="left", on="id").sort_values("joined")["split"]
    assert split.fillna("train").tolist() == ["train"] * 115 + ["validation"] * 39 + ["test"] * 39
    assert not result.stored.schema.encoders and "learned from 193 labelled" in " ".join(result.notes)
    assert "still sees every edge" in result.report.split("<h2>")[0]
    assert pc.predict_from(tmp_path, edges, nodes.drop(columns="joined")).equals(result.predictions)


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d, %Y", "%Y%m%d", "%s"]
)
def test_the_spelling_of_dates_does_not_matter(timed, spelling):
    edges, nodes = timed
    texts = (DAYS - pd.Timestamp(0)).total_seconds() if spelling == "%s" else DAYS.strftime(spelling)
    assert (parts(edges, nodes.assign(joined=texts)) == parts(edges, nodes)).all()


@given(st.lists(st.integers(0, 6), min_size=4, max_size=40).filter(lambda times: len(set(times)) > 1))
def test_each_part_lies_wholly_after_the_one_before(times):
    nodes = pd.DataFrame(
        {"id": [f"n{k}" for k in range(len(times))], "joined": times, "y": np.arange(len(times)) % 2}
    )
    split = parts(pd.DataFrame({"source": ["n0"], "target": ["n1"]}), nodes)
    spans = pd.Series(times).groupby(split).agg(["min", "max"])
    assert spans.index.tolist() == ([0, 1, 2] if len(set(times)) > 2 else [0, 2])
    assert (spans["min"].to_numpy()[1:] > spans["max"].to_numpy()[:-1]).all()


@given(st.integers(0, 1000), st.booleans())
def test_the_training_graph_is_the_graph_as_it_was(seed, directed):
    random = np.random.default_rng(seed)
    edges = pd.DataFrame(random.integers(1, 25, (300, 4)), columns=["source", "target", "weight", "t"])
    named = read_graph(edges, None, pc.Columns(time_column="t", directed=directed), question="links")
    links, ids = _LinksProblem(PreparedGraph(named), 3).data(0).links, named.ids.astype(int)
    pair = edges[["source", "target"]].apply(frozenset, axis=1)
    first = edges["t"].groupby(pair).min()
    validation, test = ([first[frozenset(ids[p])] for p in part.positive.t().numpy()] for part in links[1:])
    assert max(validation) < min(test) and len(validation) + len(test) == sum(
        len(key) == 2 and time >= min(validation) for key, time in first.items()
    )
    early = edges[edges["t"] < min(validation)]
    early = (
        early if directed else pd.concat([early, early.set_axis(["target", "source", "weight", "t"], axis=1)])
    )
    found = zip(map(tuple, ids[links.graph.edge_index.t()]), links.graph.edge_weight.tolist(), strict=True)
    assert dict(found) == early.groupby(["source", "target"])["weight"].max().to_dict()


def test_links_that_change_with_time_score_worse_by_time(tmp_path, file):
    old, new = planted(seed=0, inside=1, groups=20)[0], planted(seed=1, inside=0)[0][:170]
    rows = pd.concat([old, new]).assign(t=range(1170))
    edges = file(rows.to_csv(index=False, header=False, sep=" "))
    by_time = pc.run_links(edges, time_column="column3", out=tmp_path / "time", **QUICK)
    at_random = pc.run_links(edges, ignore="column3", out=tmp_path / "random", **QUICK)
    assert by_time.metrics["test"]["recall@10"] < 0.2 and at_random.metrics["test"]["recall@10"] > 0.5
    assert by_time.stored.schema.weighting is None and "the latest links were hidden" in by_time.report
    assert pc.predict_from(tmp_path / "time", edges).equals(by_time.predictions)


def test_molecules_are_split_by_time(tmp_path):
    table = pd.DataFrame({"smiles": ["C" * k + "O" for k in range(1, 31)], "year": range(2020, 1990, -1)})
    table["y"] = np.linspace(0, 3, 30)
    options = {"target": "y", "time_column": "year", "out": tmp_path, **QUICK}
    with pytest.raises(pc.InputError, match="two ways to split"):
        pc.run_graphs(table, split="scaffold", **options)
    held = pc.run_graphs(table, **options).held_out_rows
    assert held["id"].tolist() == table["smiles"][:12].tolist()
    assert held["split"].tolist() == ["test"] * 6 + ["validation"] * 6


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        ({"joined": [None, *DAYS[1:]]}, {}, "data row 1, column 'joined': the time is blank"),
        ({"joined": ["soon", *DAYS[1:]]}, {}, "'soon' is not a date"),
        ({"joined": "2024-01-01"}, {}, "2 or more different times"),
        ({"joined": ["01/02/2024", "03/04/2024"] * 100}, {}, "day/month or month/day"),
        ({"joined": DAYS.strftime("%d%m%Y").astype(int)}, {}, "the year last"),
        ({"part": "train"}, {"split_column": "part"}, "two ways to split"),
    ],
)
def test_unusable_times_are_named(timed, change, columns, message):
    with pytest.raises(pc.InputError, match=message):
        parts(timed[0], timed[1].assign(**change), **columns)


def test_a_time_in_the_other_table_is_explained(timed):
    edges, nodes = timed
    with pytest.raises(pc.InputError, match="Give each node a time"):
        parts(edges.assign(joined=1), nodes.drop(columns="joined"))
    with pytest.raises(pc.InputError, match="Give each edge a time"):
        read_graph(edges, nodes, pc.Columns(time_column="joined"), question="links")


@pytest.mark.parametrize("spelling", ["{1:02}.{0}", "{1}/{0}", "{0}-W{1}", "{0}m{1}"])
def test_periods_are_ordered_by_year_first(timed, spelling):
    edges, nodes = timed
    periods = nodes.assign(joined=[spelling.format(day.year, day.month) for day in DAYS])
    assert (parts(edges, periods) == parts(edges, nodes.assign(joined=DAYS.strftime("%Y-%m")))).all()
