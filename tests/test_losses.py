from itertools import combinations

import pytest
import torch
from equations import assert_same_with_gradients
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from torch.nn import functional

from pyg_course import PairLoss, Target
from pyg_course.kernels import dropout_mask
from pyg_course.models import Objective
from pyg_course.tasks.scores import link_scores, roc_auc


@given(
    st.lists(st.integers(-1, 2), min_size=1, max_size=9),
    st.sampled_from(["dot", "coordinate"]),
    st.booleans(),
)
def test_pair_loss_against_a_loop_over_pairs(labels, form, fuse):
    z, loss = torch.randn(len(labels), 5).double().requires_grad_(), PairLoss(form)
    loss.fuse, terms = fuse, {1: [], -1: []}
    for i, j in combinations([k for k, label in enumerate(labels) if label >= 0], 2):
        sign = 1 if labels[i] == labels[j] else -1
        terms[sign].append(
            -functional.logsigmoid(sign * (z[i] @ z[j] if form == "dot" else z[i] * z[j])).sum()
        )
    expected = 0 * z.sum() + sum(torch.stack(kind).mean() for kind in terms.values() if kind)
    assert_same_with_gradients(loss(z, torch.tensor(labels)), expected, [z])


def test_pairs_above_the_cap_are_a_fair_sample():
    y, z = (torch.rand(600) ** 2 * 4).long(), torch.randn(600, 5)
    z[y == 0] += 1
    same, different = PairLoss(max_pairs=20_000).pairs(y)
    assert same.shape == different.shape == (2, 20_000) and (same[0] != same[1]).all()
    assert (y[same[0]] == y[same[1]]).all() and (y[different[0]] != y[different[1]]).all()
    assert float(PairLoss(max_pairs=20_000)(z, y)) == pytest.approx(
        float(PairLoss(max_pairs=10**6)(z, y)), rel=0.03
    )


def test_mixed_targets_ignore_missing_labels():
    objective = Objective([Target("a", ("x", "y", "z")), Target("b", ("no", "yes")), Target("c")])
    out, y = torch.randn(3, 5), torch.tensor([[2, 1, 10.0], [torch.nan, 0, torch.nan], [0, torch.nan, 30]])
    objective.standardise(y)
    expected = (
        functional.cross_entropy(out[[0, 2], :3], torch.tensor([2, 0]), reduction="sum")
        + functional.binary_cross_entropy_with_logits(out[:2, 3], torch.tensor([1.0, 0]), reduction="sum")
        + (out[[0, 2], 4] - torch.tensor([-1, 1])).square().sum()
    )
    torch.testing.assert_close(objective.loss(out, y), expected / 6)
    torch.testing.assert_close(objective.decode(out)[:, 4], 20 + 10 * out[:, 4])
    assert objective.loss(out, y * torch.nan) == 0


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0, 1, torch.nan])), max_size=30))
def test_auc_with_ties_and_gaps_equals_sklearns(rows):
    scores, y = torch.tensor([(1.0, 0), (2, 1), *rows]).t().contiguous()
    assert float(roc_auc(scores, y)) == pytest.approx(roc_auc_score(y[~y.isnan()], scores[~y.isnan()]))


def test_hits_counts_edges_above_the_kth_non_edge():
    scores = link_scores(torch.tensor([100.0, 25, 10, 0]), torch.arange(30.0))
    assert (scores["hits@1"], scores["hits@20"]) == (0.25, 0.5) and "hits@50" not in scores


def test_dropout_keeps_the_mean_and_draws_independently():
    first, second = (dropout_mask((500, 400), 0.3, torch.device("cpu")) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.7]) and float(first.mean()) == pytest.approx(
        1, abs=0.01
    )
    series = torch.stack(
        [first.flatten(), first.flatten().roll(1), first.roll(1, 0).flatten(), second.flatten()]
    )
    torch.testing.assert_close(series.corrcoef(), torch.eye(4), atol=0.01, rtol=0)
