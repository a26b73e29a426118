"""The report says what is so, on data whose truth is planted."""

import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from results import QUICK, planted

import pyg_course as pc
from pyg_course import plots
from pyg_course.runs.reporting.findings import plain, share

EDGES, GROUP = planted(1000)
A, B, NOISE = np.random.default_rng(5).normal(size=(3, 1000))
NODES = pd.DataFrame({"id": range(1000), "income": 5e4 + 1e4 * A, "shoe size": B})


class Page:
    def __init__(self, result):
        self.soup = BeautifulSoup(result.report, "html.parser")
        self.text, self.headings = self.soup.body.get_text(" "), [h.text for h in self.soup("h2")]
        self.summary, self.worries = (
            " ".join(p.text for p in self.soup.select(s)) for s in (".summary", ".worries")
        )
        assert not re.search(r"\de[-+]\d|\bnan\b|_auc|ilhouette", self.text.split("To repeat")[0])

    def table(self, title):
        header, *rows = (
            [c.text for c in row(["th", "td"])]
            for row in self.soup.find("h2", string=title).find_next("table")("tr")
        )
        return pd.DataFrame(rows, columns=header).set_index(header[0])


def predicted(tmp_path, y, nodes=NODES, **options):
    result = pc.run_nodes(
        EDGES[EDGES.max(axis=1) < len(y)],
        nodes[: len(y)].assign(y=y),
        target="y",
        out=tmp_path,
        **QUICK | options,
    )
    return result, Page(result)


def test_a_rare_class_is_told_by_what_was_found(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "embeddings", lambda path, *_: path.touch())
    result, page = predicted(
        tmp_path, np.where((GROUP == 0) & (A + NOISE / 3 > 0), "fraud", "fine"), plots=True
    )
    test = result.held_out_rows.query("split == 'test'")
    counts = pd.crosstab(test["label"], test["prediction"])
    assert page.soup.h1.text == "Predicting “y”" and "ccuracy" not in page.summary + "".join(
        page.table("Scores on the test rows").index
    )
    assert f"found {counts.fraud.fraud} of the {counts.loc['fraud'].sum()} that are “fraud”" in page.summary
    assert f"raised {counts.fraud.fine} false alarm" in page.summary and "the graph adds" in page.summary
    value, low, high = map(
        float, re.search(r"precision is (\S+) \(95% interval (\S+) to (\S+)\)", page.summary).groups()
    )
    assert low < value <= high and value == round(result.metrics["test"]["average_precision"], 3)
    assert (page.table("Confusion matrix").iloc[:2, :2].astype(int).to_numpy() == counts.to_numpy()).all()
    assert set(page.table("What mattered").index[:2]) == {"income", "the graph"}
    assert "Precision against recall" in page.headings and "rarer class" in page.worries
    assert page.headings[-2:] == ["How the model was chosen", "Learning curves"]


def test_a_graph_that_is_noise_gets_no_credit(tmp_path):
    result, page = predicted(tmp_path, 3e5 + 1e5 * (A + NOISE / 2))
    assert "the graph made no clear gain" in page.summary and "relies most on income." in page.summary
    assert result.importance["y"].drop("income").abs().max() < 0.05 and not page.worries
    assert f"off by {result.metrics['test']['mae']:,.0f} on average" in page.summary


def test_an_edge_column_is_named_among_those_that_mattered(tmp_path):
    edges = EDGES.assign(amount=A[EDGES["source"]] + 10, fee=np.resize(NOISE, len(EDGES)))
    wide = NODES.drop(columns="income").join(
        pd.DataFrame(np.random.default_rng(0).random((1000, 30))).add_prefix("c")
    )
    result = pc.run_nodes(edges, wide.assign(y=A + B), target="y", out=tmp_path, **QUICK)
    falls = result.importance["y"].sort_values(ascending=False)
    assert (
        set(falls.index[:3]) == {"amount (of the edges)", "the graph", "shoe size"} and falls.iloc[3] < 0.05
    )
    assert "the other 19 columns together" in falls


@pytest.mark.parametrize(
    ("y", "worry"),
    [
        (NOISE > 0, "not clearly better than guessing"),
        (A > 0, "Check that income would be known"),
        (GROUP[:60], "only 37 labelled rows"),
        (np.where(np.arange(1000) < 8, GROUP % 2, np.nan), "Nothing was held out"),
        (np.where(NOISE > 1.6, 9, GROUP), "never found “9”"),
    ],
)
def test_what_should_worry_the_reader_is_at_the_top(tmp_path, y, worry):
    assert worry in predicted(tmp_path, y)[1].worries


def test_a_test_set_unlike_the_validation_set_is_named(tmp_path):
    split = np.repeat(["train", "validation", "test"], [600, 200, 200])
    page = predicted(tmp_path, A + NOISE * np.where(split == "test", 1, 0.2), NODES.assign(split=split))[1]
    assert "on the validation rows" in page.worries and "too narrow" in page.worries


def test_many_targets_and_many_classes_stay_readable(tmp_path):
    targets = {
        "a": A + NOISE,
        "b": GROUP,
        "c": NOISE > 0,
        "d": (A * 5).round().clip(-11, 11).astype(int).astype(str),
    }
    targets["d"] = np.char.add("class ", targets["d"])
    page = Page(pc.run_nodes(EDGES, NODES.assign(**targets), target=list(targets), out=tmp_path, **QUICK))
    assert "better than guessing on 3 of the 4" in page.summary and len(page.summary) < 300
    assert page.table("All targets")["Score"].tolist() == [
        "R²",
        "Accuracy",
        "Area under the ROC curve",
        "Accuracy",
    ]
    assert "guessing" in page.table("All targets").loc["c", "Take care"] and "table below" in page.worries
    assert len(page.table("d: Confusion between classes")) > 20


def test_groups_are_told_apart_in_the_users_own_terms(tmp_path):
    hub = pd.DataFrame({"source": np.flatnonzero(GROUP == 0)[0], "target": np.flatnonzero(GROUP == 0)[1:99]})
    nodes = NODES.assign(
        income=NODES["income"] + 4e4 * (GROUP == 0),
        city=np.where(GROUP == 1, "Lyon", np.where(NOISE > 0, "Oslo", "Rome")),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(1000 * (GROUP == 2) + NOISE.round(), "D"),
    )
    result = pc.run_clustering(pd.concat([EDGES, hub]), nodes, out=tmp_path, plots=False)
    table, found = Page(result).table("The groups"), result.predictions["prediction"]
    assert table["Members"].astype(int).tolist() == found.value_counts().tolist()
    rich, french, late = (table.loc[str(found[k == GROUP].mode()[0])] for k in range(3))
    assert rich["Most central"].startswith(f"{hub['source'][0]}, ")
    mean = nodes["income"][found == int(rich.name)].mean()
    assert rich["What sets it apart"].startswith(f"income averages {mean:,.0f}")
    assert re.match(r"city is “lyon” for (9\d|100)%", french["What sets it apart"])
    assert late["What sets it apart"].startswith("joined is typically 2022-09-27 (elsewhere 2020-01-01)")
    assert "shoe" not in "".join(table["What sets it apart"]) and not Page(result).worries


def test_groups_in_a_random_graph_come_with_a_warning(tmp_path):
    page = Page(pc.run_clustering(planted(500, inside=0)[0], out=tmp_path, plots=False))
    assert "may have none" in page.worries


def test_links_show_lists_from_the_predictions(tmp_path):
    edges = "<b>" + planted(400, 40)[0].astype(str)
    result = pc.run_links(edges, out=tmp_path, **QUICK)
    page, lists = Page(result), result.predictions.groupby("source")["target"].agg(list)
    assert f"on average {share(result.metrics['test']['recall@10'])} (95% interval" in page.summary
    examples = page.table("Example lists")["Suggested"]
    assert len(examples) >= 5 and all(text == ", ".join(lists[node][:5]) for node, text in examples.items())
    assert not page.soup("b") and not page.worries


@given(st.floats(-1e18, 1e18).filter(lambda value: abs(value) > 1e-15))
def test_numbers_are_written_out(value):
    assert float(plain(value).replace(",", "").replace("−", "-")) == pytest.approx(value, rel=0.006)
    assert "e" not in plain(value)


def test_a_handful_of_test_rows_gives_no_verdict(tmp_path):
    page = predicted(tmp_path, np.where(np.arange(1000) < 25, GROUP + A / 9, np.nan))[1]
    assert page.summary.count("too few cases to tell") == 2 and "graph adds" not in page.summary
    assert "pyg-course" not in page.text  # no command could repeat a run on tables in memory


def test_a_test_set_of_one_class_is_named(tmp_path):
    split = np.where((GROUP == 0) & (NOISE > 0), "test", "train")
    worries = predicted(tmp_path, GROUP % 2, NODES.assign(split=split))[1].worries
    assert "of one class" in worries and "guessing" not in worries


def test_the_unit_of_a_number_changes_no_score(tmp_path):
    tiny, usual = (predicted(tmp_path / str(unit), (A + GROUP) * unit)[0] for unit in (2.0**-34, 1))
    for name, scores in usual.metrics["baselines"].items():
        assert tiny.metrics["baselines"][name]["test"]["r2"] == pytest.approx(scores["test"]["r2"], abs=0.02)
    assert "rmse 0.0000" not in repr(tiny)


def test_dates_are_not_taken_for_classes(tmp_path):
    with pytest.raises(pc.InputError, match="holds dates"):
        predicted(tmp_path, pd.Timestamp("2024-01-01") + pd.to_timedelta((20 * A).round(), "D"))


def test_lists_that_only_name_the_hubs_are_called_alike(tmp_path):
    random = np.random.default_rng(0)
    edges = pd.DataFrame({"user": random.integers(300, size=1500), "item": random.zipf(1.3, 1500) % 200})
    assert "much alike" in Page(pc.run_links(edges, top=5, out=tmp_path, **QUICK)).worries
