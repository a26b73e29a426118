"""What `nodes` makes of rare classes, skewed numbers and the edge table's other columns."""

import numpy as np
import pandas as pd
import pytest
from results import QUICK, assert_same_rows, planted, read
from sklearn import metrics

import pyg_course as pc
from pyg_course.data.graphs import read_graph


@pytest.fixture(scope="module")
def fraud(tmp_path_factory):
    """Frauds receive large amounts by wire. Pairs repeat, and nothing but those columns tells."""
    random, out = np.random.default_rng(0), tmp_path_factory.mktemp("fraud")
    is_fraud = random.random(1500) < 0.05
    edges = pd.concat([planted(1500)[0]] * 2, ignore_index=True)
    odd = is_fraud[edges["target"]] & (random.random(len(edges)) < 0.4)
    edges["amount"] = random.lognormal(3 + 1.5 * odd).round(2)
    edges["kind"] = np.where(random.random(len(edges)) < 0.1 + 0.5 * odd, "wire", "card")
    edges["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(300, size=len(edges)), "D")
    nodes = pd.DataFrame({"id": range(1500), "y": np.where(is_fraud, "fraud", "ok")})
    nodes.loc[1100:, "y"] = None
    return edges, nodes, is_fraud, out, pc.run_nodes(edges, nodes, target="y", out=out, **QUICK)


def test_edge_columns_find_a_rare_class_and_it_is_predicted(fraud):
    _, _, is_fraud, _, result = fraud
    blank = result.predictions[1100:]
    assert metrics.average_precision_score(is_fraud[1100:], blank["probability_fraud"]) > 0.5
    assert metrics.f1_score(is_fraud[1100:], blank["prediction"] == "fraud") > 0.4


def test_held_out_rows_give_the_reported_scores_of_the_rarer_class(fraud):
    *_, out, result = fraud
    rows, scores = read(out / "held_out.csv").query("split == 'test'"), result.metrics["test"]
    truth = rows["label"] == "fraud"
    assert scores["average_precision"] == pytest.approx(
        metrics.average_precision_score(truth, rows["probability_fraud"])
    )
    assert scores["recall"] == pytest.approx(metrics.recall_score(truth, rows["prediction"] == "fraud"))


def test_a_blend_is_repeated_on_shuffled_rows_and_takes_new_ones(fraud):
    edges, nodes, _, out, result = fraud
    assert len(result.metrics["chosen"]["members"]) > 1
    again = pc.predict_from(out, edges.sample(frac=1, random_state=0), nodes[::-1].drop(columns="y"))
    assert_same_rows(again, result.predictions)
    more = edges[:12].assign(target=9999, amount=400.0, kind="wire")
    assert pc.predict_from(out, pd.concat([edges, more]), nodes)["prediction"].iloc[-1] == "fraud"
    with pytest.raises(pc.InputError, match="no column 'amount'"):
        pc.predict_from(out, edges.drop(columns="amount"), nodes)
    for column in ("amount", "kind", "day"):
        without = pc.predict_from(out, edges.drop(columns=column), nodes, ignore=[column])
        assert without.equals(pc.predict_from(out, edges, nodes, ignore=[column]))


def test_totals_count_every_row_and_odd_columns_are_left_out():
    edges = pd.DataFrame(
        {"source": list("aaab"), "target": list("bbcc"), "sum": [1, 2, 4, 8], "note": list("wxyz")}
    )
    graph = read_graph(edges, question="nodes")
    totals = graph.schema.edge_totals
    raw = graph.data.x.numpy() * totals.scale + totals.centre
    np.testing.assert_allclose(np.sinh(raw[:, :2]), [[3, 0], [1, 2], [0, 2]], atol=1e-4)
    np.testing.assert_allclose(
        np.sinh(raw[:, -4:-2]) * totals.encoders[0].scale, [[7, 0], [8, 3], [0, 12]], atol=1e-4
    )
    assert totals.columns == ["sum"] and "left out: 'note'" in " ".join(graph.notes)
    assert read_graph(edges, columns=pc.Columns(ignore=["sum"]), question="nodes").schema.edge_totals is None


def test_positive_names_the_class(tmp_path):
    edges, group = planted(inside=0.6)
    nodes = pd.DataFrame({"id": range(200), "y": np.array(list("abcd"))[group]})
    scores = pc.run_nodes(edges, nodes, target="y", positive="C", out=tmp_path, **QUICK).metrics["test"]
    rows = read(tmp_path / "held_out.csv").query("split == 'test'")
    assert scores["precision"] == pytest.approx(
        metrics.precision_score(rows["label"] == "c", rows["prediction"] == "c")
    )
    with pytest.raises(pc.InputError, match="--positive is 'e', but the classes are 'a'"):
        pc.run_nodes(edges, nodes, target="y", positive="e", out=tmp_path / "other", **QUICK)


def test_a_skewed_target_is_predicted_at_its_low_end_too(tmp_path):
    random, (edges, group) = np.random.default_rng(0), planted(800)
    size = random.normal(size=800)
    y = np.exp(1.5 * size + 0.7 * group + 0.3 * random.normal(size=800))
    nodes = pd.DataFrame({"id": range(800), "size": size, "y": np.where(np.arange(800) < 600, y, np.nan)})
    found = pc.run_nodes(edges, nodes, target="y", out=tmp_path, **QUICK).predictions["prediction"][600:]
    assert found.min() > 0 and (y < found.min()).mean() < 0.1
    assert np.median(np.abs(np.log(found / y[600:]))) < 0.4


@pytest.mark.parametrize("zeros", [0, 0.9])
def test_a_heavy_tail_that_nothing_explains_is_predicted_near_its_mean(tmp_path, zeros):
    random = np.random.default_rng(2)
    y = random.lognormal(5, 1.5, 600) * (random.random(600) >= zeros)
    result = pc.run_nodes(
        planted(600)[0], pd.DataFrame({"id": range(600), "y": y}), target="y", out=tmp_path, **QUICK
    )
    found = result.held_out_rows["prediction"]
    assert found.min() >= 0 and 0.6 < found.mean() / y.mean() < 1.6


def test_a_target_far_from_zero_keeps_its_precision(tmp_path):
    a = np.random.default_rng(0).normal(size=200)
    nodes = pd.DataFrame({"id": range(200), "a": a, "y": 1.7e9 + 10 * a})
    result = pc.run_nodes(planted()[0], nodes, target="y", out=tmp_path, **QUICK)
    rows = read(tmp_path / "held_out.csv")
    np.testing.assert_allclose(rows["label"], nodes["y"][rows["id"].astype(int)], atol=1e-3, rtol=0)
    assert (rows["label"] - rows["prediction"]).abs().mean() < 1 and result.metrics["test"]["rmse"] > 0
    assert pc.predict_from(tmp_path, planted()[0], nodes).equals(result.predictions)


def test_probabilities_are_as_often_right_as_they_say(tmp_path):
    edges, group = planted(2000, inside=0.45)
    nodes = pd.DataFrame({"id": range(2000), "y": np.where(np.arange(2000) < 1200, group.astype(str), "")})
    found = pc.run_nodes(edges, nodes, target="y", out=tmp_path, **QUICK).predictions[1200:]
    right = (found["prediction"].astype(int) == group[1200:]).mean()
    assert 0.6 < right < 0.95 and found.filter(like="probability").max(axis=1).mean() == pytest.approx(
        right, abs=0.06
    )


def test_shuffled_labels_score_as_chance(tmp_path):
    """No candidate may see the labels that it is scored on, whether as inputs or through the refit."""
    nodes = pd.DataFrame({"id": range(900), "y": np.random.default_rng(1).integers(2, size=900)})
    found = pc.run_nodes(planted(900)[0], nodes, target="y", out=tmp_path, **QUICK).metrics
    assert max(row["validation"]["roc_auc"] for row in found["candidates"]) < 0.65 > found["test"]["roc_auc"]
