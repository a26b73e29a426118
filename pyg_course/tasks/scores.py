"""Scores of predictions and of embeddings."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pyg_course.models import Objective
from pyg_course.targets import Target

_SILHOUETTE_SAMPLE = 3000


def roc_auc(scores: Tensor, y: Tensor) -> Tensor:
    """On the device, for use at every epoch. NaN labels are left out; one class alone gives NaN."""
    negatives = scores.where(y == 0, torch.inf).sort().values
    beaten = torch.searchsorted(negatives, scores) + torch.searchsorted(negatives, scores, right=True)
    return (beaten * (y == 1)).sum() / (2 * (y == 1).sum() * (y == 0).sum())


def selection_score(objective: Objective, predictions: Tensor, y: Tensor) -> Tensor:
    """The mean over targets of accuracy, of ROC AUC for two classes, or of minus the standardised RMSE."""
    scores = []
    for k, (target, part) in enumerate(
        zip(objective.targets, predictions.split(objective.widths, 1), strict=True)
    ):
        if target.multiclass:
            scores.append((part.max(1).indices == y[:, k]).sum() / (y[:, k] >= 0).sum())
        elif target.classes:
            scores.append(roc_auc(part[:, 0].contiguous(), y[:, k]))
        else:
            scores.append(-((part[:, 0] - y[:, k]) / objective.scale[k]).square().nanmean().sqrt())
    return scores[0] if len(scores) == 1 else torch.stack(scores).nanmean()


def validation_figures(objective: Objective, raw: Tensor, y: Tensor) -> Tensor:
    ranked = raw if objective.one_multiclass else objective.decode(raw)
    return torch.stack([selection_score(objective, ranked, y), objective.loss(raw, y)])


def class_probabilities(target: Target, part: np.ndarray) -> np.ndarray:
    """A column for every class, also when there are two."""
    return part if target.multiclass else np.concatenate([1 - part, part], axis=1)


def decisions(target: Target, part: np.ndarray) -> np.ndarray:
    """The position of each row's predicted class."""
    chances = class_probabilities(target, part).copy()
    if target.threshold is not None:
        chances[:, target.positive] = np.where(chances[:, target.positive] >= target.threshold, 2, -1)
    return chances.argmax(1)


def by_target(targets: Sequence[Target], predictions: Tensor) -> list[tuple[Target, np.ndarray]]:
    parts = predictions.cpu().double().split([target.width for target in targets], 1)
    return [(target, part.numpy()) for target, part in zip(targets, parts, strict=True)]


def known_parts(
    targets: Sequence[Target], predictions: Tensor, y: Tensor
) -> list[tuple[Target, np.ndarray, np.ndarray]]:
    """Each target with its predictions and labels, on the rows that have one."""
    each = zip(by_target(targets, predictions), y.cpu().double().numpy().T, strict=True)
    return [(target, part[~np.isnan(truth)], truth[~np.isnan(truth)]) for (target, part), truth in each]


def prediction_scores(targets: Sequence[Target], predictions: Tensor, y: Tensor) -> dict[str, float]:
    """Each score's mean over the targets that have it; with several targets, also `score/TARGET`."""
    found, each = defaultdict(list), {}
    for target, part, truth in known_parts(targets, predictions, y):
        for name, value in (_target_scores(target, part, truth) if len(truth) else {}).items():
            found[name].append(value)
            each[f"{name}/{target.name}"] = float(value)
    return {name: float(np.mean(values)) for name, values in found.items()} | (
        each if len(targets) > 1 else {}
    )


def split_scores(
    targets: Sequence[Target], predictions: Tensor, y: Tensor, splits: Mapping[str, Tensor]
) -> dict[str, dict[str, float]]:
    return {split: prediction_scores(targets, predictions[rows], y[rows]) for split, rows in splits.items()}


def _target_scores(target: Target, part: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    from sklearn import metrics

    if target.classes is None:
        scores = {
            "rmse": metrics.root_mean_squared_error(truth, part),
            "mae": metrics.mean_absolute_error(truth, part),
        }
        return scores | ({"r2": metrics.r2_score(truth, part)} if truth.std() > 0 else {})
    truth, guess = truth.astype(int), decisions(target, part)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a rare class missing from a split
        scores = {
            "accuracy": metrics.accuracy_score(truth, guess),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, guess),
            "macro_f1": metrics.f1_score(truth, guess, average="macro", zero_division=0),
        }
    positive = 1 if target.positive is None and not target.multiclass else target.positive
    if positive is None or (is_positive := truth == positive).std() == 0:
        return scores
    if target.positive is not None:
        found = metrics.precision_recall_fscore_support(
            is_positive, guess == positive, average="binary", zero_division=0
        )
        scores |= {"precision": found[0], "recall": found[1]}
    return ranking_scores(class_probabilities(target, part)[:, positive], is_positive) | scores


def ranking_scores(scores: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    from sklearn import metrics

    return {
        "roc_auc": float(metrics.roc_auc_score(truth, scores)),
        "average_precision": float(metrics.average_precision_score(truth, scores)),
    }


def link_scores(positive: Tensor, negative: Tensor) -> dict[str, float]:
    """Hits@K is the share of true edges that outscore the K-th best non-edge."""
    both = torch.cat([positive, negative]).cpu().double().numpy()
    scores = ranking_scores(both, np.arange(len(both)) < len(positive))
    ranked = negative.sort(descending=True).values
    return scores | {
        f"hits@{k}": float((positive > ranked[k - 1]).float().mean())
        for k in (1, 20, 50, 100)
        if k <= len(ranked)
    }


def silhouette(points: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """On a fixed sample, since it is quadratic; empty where it is undefined."""
    from sklearn.metrics import silhouette_score

    rows = np.random.default_rng(0).permutation(len(points))[:_SILHOUETTE_SAMPLE]
    defined = 1 < len(np.unique(groups[rows])) < len(rows)
    return {"silhouette": float(silhouette_score(points[rows], groups[rows]))} if defined else {}
