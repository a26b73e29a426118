"""Groups from the edges: Leiden's, at the resolution where its runs agree best."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse.csgraph
from numpy import ndarray as Array

_RESOLUTIONS = (0.5, 0.7, 1.0, 1.5, 2.25, 3.4, 5.0)
_EDGES_OVER_RUNS = 3e6  # at each resolution
_POWERS = (1.0, 0.5, 0.25, 0.1)
_AS_STEADY = 0.015
_TINY = 0.02  # of the size of the median node's group


class Partition(NamedTuple):
    groups: Array  # numbered by falling size; the nodes that have no edge share one
    resolution: float
    agreement: float  # the mean NMI between runs


def leiden(matrix: Any, resolution: float, seed: int) -> Array:
    """On a symmetric matrix of weights."""
    from graspologic_native import leiden_csr

    groups = np.full(matrix.shape[0], -1)
    if matrix.nnz:
        arrays = (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32),
            matrix.data.astype(np.float64),
        )
        found = leiden_csr(*arrays, len(groups), resolution=resolution, iterations=2, seed=seed)[1]
        groups[list(found)] = list(found.values())
    return _by_size(np.where(np.diff(matrix.indptr), groups, -1))


def steadiest(matrix: Any, seed: int) -> Partition:
    """Modularity alone merges small groups and splits large ones. At the scale of the true ones, runs agree.

    Of the resolutions that are as steady as the best, the finest is taken, and there the most typical run.
    """
    from sklearn.metrics import normalized_mutual_info_score as nmi

    runs = int(np.clip(_EDGES_OVER_RUNS / max(matrix.nnz, 1), 2, 8))
    component = scipy.sparse.csgraph.connected_components(matrix, directed=False)[1]
    sizes = np.bincount(component)[component]
    judged, found = sizes >= sizes.max() / 10, []  # runs agree on small components at any resolution
    for resolution in _RESOLUTIONS[:: 1 if matrix.nnz < _EDGES_OVER_RUNS else 2]:
        each = [leiden(matrix, resolution, runs * seed + run) for run in range(runs)]
        alike = np.array([nmi(each[k][judged], each[k - 1][judged]) for k in range(runs)])
        typical = each[(alike + np.roll(alike, -1)).argmax()]
        found.append((Partition(typical, resolution, float(alike.mean())), modularity(matrix, typical)))
    highest = max(quality for _, quality in found)
    sound = [partition for partition, quality in found if quality >= highest - 0.2 * abs(highest)]
    steady = max(partition.agreement for partition in sound) - _AS_STEADY
    best = [partition for partition in sound if partition.agreement >= steady][-1]
    return best._replace(groups=_without_tiny(matrix, best.groups))


def modularity(matrix: Any, groups: Array) -> float:
    between = _between(matrix, groups) / max(matrix.sum(), 1e-30)
    return float(between.trace() - np.square(between.sum(1)).sum())


def against_chance(matrix: Any, seed: int) -> tuple[float, float]:
    """Leiden's modularity, and that with the edges' ends paired at random: it finds groups in any sparse graph."""
    upper = scipy.sparse.triu(matrix).tocoo()
    ends = np.random.default_rng(seed).permutation(np.concatenate(upper.coords)).reshape(2, -1)
    kept = ends[0] != ends[1]
    half = scipy.sparse.csr_array((upper.data[kept], ends[:, kept]), shape=matrix.shape)
    real, chance = (modularity(each, leiden(each, 1.0, seed)) for each in (matrix, (half + half.T).tocsr()))
    return real, chance


def best_power(matrix: Any, seed: int) -> float:
    """Of the weights. If they are very uneven, as payments are, a few heavy edges may each make a group."""
    if not matrix.nnz or matrix.data.std() < 1.2 * matrix.data.mean():
        return 1.0
    leads = {power: np.subtract(*against_chance(matrix.power(power), seed)) for power in _POWERS}
    return next(power for power, lead in leads.items() if lead > max(leads.values()) - 0.05)


def joined(matrix: Any, groups: Array) -> Array:
    """A node of group -1 joins the group that it has most weight to, up to five edges away."""
    groups = groups.copy()
    for _ in range(5):
        unplaced = np.flatnonzero(groups < 0)
        if not (votes := matrix[unplaced] @ _members(groups)).nnz:
            break
        reached = np.diff(votes.indptr) > 0
        groups[unplaced[reached]] = votes[reached].argmax(axis=1)
    return groups


def edge_correlations(matrix: Any, x: Array) -> Array:
    """For each column, its correlation between the two ends of an edge; 0 where chance could give that."""
    weights = scipy.sparse.diags_array((np.diff(matrix.indptr) + 1.0) ** -0.5)  # so that no hub decides it
    pattern = (weights @ (matrix > 0) @ weights).astype(np.float32)
    shares = pattern.sum(1) / max(pattern.sum(), 1e-30)
    centred = x - shares @ x
    found = (centred * (pattern @ centred)).sum(0) / (pattern.sum() * (shares @ centred**2) + 1e-9)
    chance = (2 * pattern.power(2).sum()) ** 0.5 / max(pattern.sum(), 1e-30)
    return np.where(found > max(4 * chance, 0.03), found, 0)


def reweighted(matrix: Any, x: Array, correlations: Array) -> Any:
    """Edges between nodes that are alike in the columns that follow the edges weigh more."""
    if not (columns := np.flatnonzero(correlations)).size:
        return matrix
    columns = columns[np.argsort(-correlations[columns], kind="stable")[:32]]
    z, weights = (x[:, columns] - x[:, columns].mean(0)) / x[:, columns].std(0), correlations[columns]
    rows, others = matrix.tocoo().coords
    alike = sum(weight * (z[rows, k] * z[others, k]).clip(-2, 2) for k, weight in enumerate(weights))
    factors = np.exp(np.clip(alike / max(1, weights.sum()), -1, 1)).round(3)
    return scipy.sparse.csr_array((matrix.data * factors, matrix.indices, matrix.indptr), matrix.shape)


def _members(groups: Array) -> Any:
    placed = np.flatnonzero(groups >= 0)
    return scipy.sparse.csr_array(
        (np.ones(len(placed)), (placed, groups[placed])), (len(groups), max(1, groups.max() + 1))
    )


def _between(matrix: Any, groups: Array) -> Any:
    return _members(groups).T @ matrix @ _members(groups)


def _without_tiny(matrix: Any, groups: Array) -> Array:
    sizes = np.bincount(groups)[groups]
    moved = joined(matrix, np.where(sizes < _TINY * np.median(sizes), -1, groups))
    return _by_size(np.where(moved < 0, groups, moved))


def _by_size(groups: Array) -> Array:
    _, first, codes, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    return np.lexsort((first, -sizes)).argsort()[codes]
