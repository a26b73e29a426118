"""Embeddings in two dimensions."""

import logging
import sys
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pyg_course.plots.canvas import OTHER, canvas, legend, palette

log = logging.getLogger(__name__)
MAX_POINTS = 4000  # below 4,096, UMAP finds exact neighbours and has much less to compile
_MIN_UMAP_POINTS = 50
_MAX_GROUPS = 20


def project(points: np.ndarray, **options: Any) -> tuple[np.ndarray, str]:
    """UMAP coordinates and the method's name; PCA where there are too few points or columns for UMAP."""
    if len(points) < _MIN_UMAP_POINTS or points.shape[1] <= 2 or len(np.unique(points[:500], axis=0)) < 10:
        centred = np.pad(points - points.mean(0), [(0, 0), (0, 1)])
        return centred @ np.linalg.eigh(centred.T @ centred)[1][:, [-1, -2]], "PCA"
    if "umap" not in sys.modules:
        log.info("Drawing with UMAP. It compiles its code first, which can take a minute on its first use.")
    from sklearn.neighbors import NearestNeighbors

    with warnings.catch_warnings(action="ignore"):  # about threads under a fixed seed, and optional back ends
        import umap

        distances, neighbors = NearestNeighbors(n_neighbors=15).fit(points).kneighbors(points)
        known = (neighbors, distances.astype(np.float32))
        mapper = umap.UMAP(random_state=0, n_epochs=200, precomputed_knn=known, **options)
        return mapper.fit_transform(points), "UMAP"


def sample_rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:MAX_POINTS]


def coloured(groups: np.ndarray) -> tuple[np.ndarray, dict[Any, Any]]:
    """The groups, with all but the largest as one, and their colours."""
    largest = [name for name, _ in Counter(groups).most_common(_MAX_GROUPS)]
    groups = np.where(np.isin(groups, largest), groups, OTHER)
    return groups, palette(sorted(set(groups), key=lambda name: (len(name) * name[-1:].isdigit(), name)))


def embeddings(path: Path, panels: Mapping[str, np.ndarray], groups: np.ndarray | None) -> None:
    """A panel for each matrix, on the same sample of rows. `groups` are names or numbers."""
    import seaborn

    total = len(next(iter(panels.values())))
    rows = sample_rows(total)
    size = float(np.clip(30_000 / len(rows), 9, 80))
    with canvas(path, len(panels), (6 + 2 / len(panels), 6)) as (figure, axes):
        hue, colors = (
            coloured(groups[rows]) if groups is not None and groups.dtype == object else (None, None)
        )
        for ax, (title, points) in zip(axes, panels.items(), strict=True):
            flat, method = project(points[rows])
            if groups is None or colors:
                seaborn.scatterplot(
                    x=flat[:, 0],
                    y=flat[:, 1],
                    hue=hue,
                    palette=colors,
                    s=size,
                    linewidth=0,
                    legend=False,
                    ax=ax,
                )
            else:
                low, high = np.nanpercentile(groups, [2, 98])
                figure.colorbar(
                    ax.scatter(
                        *flat.T, c=groups[rows], s=size, linewidths=0, cmap="viridis", vmin=low, vmax=high
                    )
                )
            sampled = f", {len(rows):,} of {total:,} rows" if len(rows) < total else ""
            ax.set(title=f"{title} ({method}{sampled})", xticks=[], yticks=[])
        if colors:
            legend(figure, colors)
