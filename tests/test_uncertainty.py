"""Intervals around numbers and around scores hold what they promise."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import QUICK, planted
from sklearn import metrics

import pyg_course as pc
from pyg_course.tasks.intervals import coverage, fit_interval
from pyg_course.tasks.uncertainty import Estimate, weighted

NOISES = {
    "normal": lambda random, p: random.normal(size=len(p)),
    "heavy": lambda random, p: random.standard_t(3, size=len(p)),
    "relative": lambda random, p: p * (random.lognormal(sigma=0.5, size=len(p)) - 1),
}


def sample(random, noise, rows):
    predicted = random.lognormal(2, 1, rows)
    return predicted, predicted + NOISES[noise](random, predicted)


@pytest.mark.parametrize(
    ("noise", "rows"), [("normal", 4), *((n, rows) for n in NOISES for rows in (19, 39, 100, 500))]
)
def test_an_interval_covers_nine_in_ten_new_rows(noise, rows):
    random = np.random.default_rng(0)
    held = [
        coverage(fit_interval(*sample(random, noise, rows), None), *sample(random, noise, 500))
        for _ in range(300)
    ]
    assert 0.885 < np.mean(held) < 0.92


def test_small_and_large_numbers_are_covered_alike_when_errors_are_relative():
    random = np.random.default_rng(0)
    interval, (predicted, truth) = (
        fit_interval(*sample(random, "relative", 2000), 0),
        sample(random, "relative", 9000),
    )
    for third in np.array_split(predicted.argsort(), 3):
        assert 0.85 < coverage(interval, predicted[third], truth[third]) < 0.95


@given(st.integers(1, 300), st.sampled_from(list(NOISES)), st.sampled_from([None, 0.0]))
def test_an_interval_holds_its_prediction(rows, noise, floor):
    predicted = np.linspace(-5, 500, 50)
    lower, upper = fit_interval(*sample(np.random.default_rng(rows), noise, rows), floor).ends(predicted)
    assert ((lower <= predicted) & (predicted <= upper)).all()
    assert floor is None or (lower[predicted >= 0] >= 0).all()


def test_a_runs_intervals_cover_rows_that_it_never_saw(tmp_path):
    edges, group = planted(3000)
    random = np.random.default_rng(1)
    nodes = pd.DataFrame({"id": range(3000), "a": random.normal(size=3000)})
    truth = pd.DataFrame({"spend": np.exp(group / 2 + nodes["a"] + random.normal(0, 0.4, 3000))})
    truth["when"] = 1.7e9 + 50 * group + random.normal(0, 10, 3000)
    is_blank = nodes["id"] >= 2000
    nodes = nodes.join(truth[~is_blank])
    result = pc.run_nodes(edges, nodes, target=["spend", "when"], out=tmp_path, **QUICK)
    found, tested = result.predictions, result.held_out_rows.query("split == 'test'")
    for name in truth:
        assert (
            0.85 < truth[name].between(found[f"lower_{name}"], found[f"upper_{name}"])[is_blank].mean() < 0.96
        )
        inside = tested[f"label_{name}"].between(tested[f"lower_{name}"], tested[f"upper_{name}"])
        assert result.metrics["coverage"][name] == pytest.approx(inside.mean())
    assert found["lower_spend"].min() >= 0
    pd.testing.assert_frame_equal(pc.predict_from(tmp_path, edges, nodes), found)


@given(st.integers(0, 1000), st.integers(4, 60), st.integers(0, 1))
def test_weighted_scores_are_scikit_learns(seed, rows, positive):
    random = np.random.default_rng(seed)
    truth, chances = np.arange(rows) % 2, random.integers(6, size=(rows, 1)) / 5.1  # with many ties
    weights, ranked = random.integers(1, 4, (1, rows)), chances[:, 0] if positive else 1 - chances[:, 0]
    expected = {
        "roc_auc": metrics.roc_auc_score(truth == positive, ranked, sample_weight=weights[0]),
        "average_precision": metrics.average_precision_score(
            truth == positive, ranked, sample_weight=weights[0]
        ),
        "accuracy": metrics.accuracy_score(truth, chances[:, 0] > 0.5, sample_weight=weights[0]),
        "r2": metrics.r2_score(truth, chances, sample_weight=weights[0]),
    }
    for name, value in expected.items():
        target = pc.Target() if name == "r2" else pc.Target(classes=("a", "b"), positive=positive)
        assert weighted(name, target, chances, truth)(weights)[0] == pytest.approx(value)


@pytest.mark.parametrize("name", ["accuracy", "roc_auc", "average_precision", "r2"])
def test_a_scores_interval_holds_the_score_of_endless_rows(name):
    random, target = np.random.default_rng(0), pc.Target() if name == "r2" else pc.Target(classes=("a", "b"))

    def score(rows):
        chances = random.beta(1, 3, rows)
        return weighted(name, target, chances[:, None], 1.0 * (random.random(rows) < chances))

    limit = score(400_000)(np.ones((1, 400_000)))[0]
    ends = np.array([Estimate.of(score(200), 200).ends for _ in range(150)])
    assert 0.88 <= ((ends[:, 0] <= limit) & (limit <= ends[:, 1])).mean() < 0.99
