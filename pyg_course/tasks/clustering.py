"""k-means on embeddings, and how well they separate known classes."""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyg_course.errors import InputError
from pyg_course.tasks.scores import silhouette

_FIT_SAMPLE = 50_000
_COUNTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20, 24, 32)


def cluster_centres(points: np.ndarray, count: int, seed: int = 0, starts: int = 10) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if not 1 <= count <= len(points):
        raise InputError(f"the number of clusters must be between 1 and the {len(points)} nodes, not {count}")
    rows = np.random.default_rng(seed).permutation(len(points))[: max(_FIT_SAMPLE, 10 * count)]
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # fewer distinct points than clusters
        return KMeans(count, n_init=starts, random_state=seed).fit(points[rows]).cluster_centers_


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    from sklearn.metrics import pairwise_distances_argmin

    return pairwise_distances_argmin(points, centres)


def modularity(edge_index: Tensor, groups: np.ndarray) -> float:
    """The share of edges within groups, minus what random edges with the same degrees would give."""
    source, target = torch.from_numpy(groups)[edge_index.cpu()]
    if not len(source):
        return 0.0
    shares = [ends.bincount(minlength=int(groups.max()) + 1) / len(ends) for ends in (source, target)]
    return float((source == target).float().mean() - shares[0] @ shares[1])


def choose_cluster_count(points: np.ndarray, edge_index: Tensor, seed: int = 0) -> int:
    """The fewest clusters whose modularity is within 2% of the best for up to 32 clusters."""
    sample = points[np.random.default_rng(seed).permutation(len(points))[:10_000]]
    quality = {
        count: modularity(edge_index, nearest_centre(points, cluster_centres(sample, count, seed, starts=2)))
        for count in _COUNTS
        if count <= max(2, len(points) // 2)
    }
    best = max(quality.values())
    return next(count for count, value in quality.items() if value >= best - 0.02 * abs(best))


class Clustering(NamedTuple):
    groups: np.ndarray
    centres: np.ndarray


def cluster_nodes(
    embedding: Tensor, edge_index: Tensor, count: int | None = None, seed: int = 0
) -> Clustering:
    """k-means, with `count` chosen by modularity if it is not given."""
    points = embedding.numpy()
    centres = cluster_centres(
        points, choose_cluster_count(points, edge_index, seed) if count is None else count, seed
    )
    return Clustering(nearest_centre(points, centres), centres)


def cluster_scores(
    embedding: Tensor, centres: np.ndarray, edge_index: Tensor, classes: Tensor | None = None
) -> dict[str, float]:
    """Silhouette and modularity, and the agreement with those `classes` that are known."""
    points = embedding.numpy()
    return group_scores(points, nearest_centre(points, centres), edge_index, classes) | {
        "clusters": len(centres)
    }


def group_scores(
    points: np.ndarray, groups: np.ndarray, edge_index: Tensor, classes: Tensor | None
) -> dict[str, float]:
    truth = np.full(len(points), -1) if classes is None else classes.numpy()
    scores = agreement(groups[truth >= 0], truth[truth >= 0]) if (truth >= 0).any() else {}
    return (
        scores
        | silhouette(points, groups)
        | {"modularity": modularity(edge_index, groups), "clusters": len(np.unique(groups))}
    )


def agreement(groups: np.ndarray, classes: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    return {
        "nmi": float(normalized_mutual_info_score(classes, groups)),
        "ari": float(adjusted_rand_score(classes, groups)),
    }


def separation(embedding: Tensor, classes: Tensor) -> dict[str, float]:
    """The silhouette of the true classes, and their agreement with as many k-means clusters."""
    points, truth = embedding.cpu().numpy(), classes.cpu().numpy()
    groups = nearest_centre(points, cluster_centres(points, len(np.unique(truth))))
    return silhouette(points, truth) | agreement(groups, truth)
