"""Trees, kernels and what is fitted on validation rows, against independent truth."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble

from pyg_course import Target
from pyg_course.analysis.calibrating import Calibration, Squash, best_threshold, blend_weights
from pyg_course.analysis.learners import Boosted, Examples, Forest, KernelRidge, Table
from pyg_course.models.trees import Trees

NUMBER, TWO, FOUR = Target(), Target(classes=("a", "b")), Target(classes=tuple("abcd"))


def examples(target, held_out=0):
    """Of four classes, the third never occurs."""
    x = torch.randn(400, 5)
    signal = x[:, 0] + x[:, 1] * x[:, 2].sign()
    y = {NUMBER: 100 + 7 * signal, TWO: signal > 0, FOUR: (signal > -0.5).long() + 2 * (signal > 0.5)}[target]
    return Examples(Table(x), target, y.float(), torch.arange(300), torch.arange(300, 300 + held_out))


@pytest.mark.parametrize("target", [NUMBER, TWO, FOUR])
@pytest.mark.parametrize(
    ("learner", "family"), [(Boosted(), "HistGradientBoosting"), (Forest(), "ExtraTrees")]
)
def test_stored_trees_predict_what_scikit_learn_does(learner, family, target, monkeypatch):
    """This pins the private attributes that the boosted trees are read from."""
    kind, fitted = getattr(ensemble, family + ("Classifier" if target.classes else "Regressor")), []
    fit = kind.fit
    monkeypatch.setattr(kind, "fit", lambda model, *a, **k: (fitted.append(model), fit(model, *a, **k))[1])
    given = examples(target)
    found = learner.predict(learner.fit(given, 0, 0.1, None), given.table, target).numpy()
    if target.classes:
        expected = np.zeros((400, len(target.classes)))
        expected[:, fitted[0].classes_.astype(int)] = fitted[0].predict_proba(given.table.x)
    else:
        scale = float(given.y[:300].std()) if family == "HistGradientBoosting" else 16  # a power of two
        expected = scale * fitted[0].predict(given.table.x)[:, None]
    np.testing.assert_allclose(found, expected[:, -target.width :], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("learner", [Boosted(), Forest(), KernelRidge()])
def test_each_learns_and_a_refit_keeps_what_validation_chose(learner):
    given = examples(NUMBER, held_out=50)
    first = learner.fit(given, 0, 1.0, None)
    again = learner.fit(given._replace(train=torch.arange(350), validation=torch.arange(0)), 0, 1.0, first)
    for learned in (first, again):
        wrong = learner.predict(learned, given.table, NUMBER)[350:, 0] - given.y[350:]
        assert wrong.square().mean() < 0.4 * given.y.var()
    assert again.get("penalty") == first.get("penalty") and len(again.get("roots", [])) == first.get(
        "rounds", len(again.get("roots", []))
    )


@pytest.mark.parametrize(
    ("part", "place", "value"), [("splits", (0, 1), 0), ("splits", (0, 0), 5), ("roots", (0, 1), 1)]
)
def test_trees_that_would_loop_or_read_outside_are_refused(part, place, value):
    given = examples(NUMBER)
    trees = Trees(**Forest().fit(given, 0, 0.01, None))
    getattr(trees, part)[place] = value
    with pytest.raises(ValueError, match="do not fit"):
        trees(given.table.x)


@given(st.floats(0.4, 3), st.floats(-2, 2))
def test_calibration_undoes_a_known_distortion(sharpness, shift):
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=4000)
    truth, said = (
        random.random(4000) < 1 / (1 + np.exp(-logits)),
        1 / (1 + np.exp((shift - logits) / sharpness)),
    )
    mended = Calibration.fit(TWO, said[:, None], truth.astype(float))(TWO, said[:, None])
    assert np.abs(mended[:, 0] - 1 / (1 + np.exp(-logits))).max() < 0.04


def test_blend_weights_follow_the_evidence_only_when_there_is_enough():
    y = torch.randn(20_000, 1)
    found = [y + noise * torch.randn_like(y) for noise in (1, 2**0.5, 30)]
    assert blend_weights([NUMBER], found, y) == pytest.approx(
        [2 / 3, 1 / 3, 0], abs=0.02
    )  # inverse variances
    assert min(blend_weights([NUMBER], [y[:1] + 1, y[:1] + 1.5], y[:1])) > 0.4


def test_only_a_rare_or_named_class_gets_a_threshold():
    chances = np.linspace(0.001, 0.3, 500)[:, None] ** 1.5
    rare, common = (chances[:, 0] > 0.15).astype(float), (chances[:, 0] > 0.06).astype(float)
    target = Target("y", ("a", "b"), positive=1)
    assert best_threshold(target, chances, rare, False) == pytest.approx(0.15, abs=0.01)
    assert (
        best_threshold(target, chances, common, False)
        is best_threshold(target, chances, 0 * rare, True)
        is None
    )
    assert best_threshold(target, chances, common, True) == pytest.approx(0.06, abs=0.04)


def test_only_skewed_positive_numbers_are_squashed():
    skewed = (2 * torch.randn(500)).exp()
    squash = Squash.of(NUMBER, skewed)
    torch.testing.assert_close(squash.undo(squash(skewed)), skewed, rtol=1e-4, atol=0)
    assert Squash.of(NUMBER, skewed - 1) is Squash.of(NUMBER, torch.rand(500)) is None
