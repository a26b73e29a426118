"""Curves and bars."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pyg_course.plots.canvas import canvas

_MAX_POINTS = 5000


def learning_curves(
    path: Path,
    loss: Sequence[float],
    validated: Sequence[int],
    validation_score: Sequence[float],
    validation_loss: Sequence[float],
    best_epoch: int,
) -> None:
    with canvas(path, 2 if validated else 1, (5, 3.5)) as (_, axes):
        axes[0].plot(range(1, len(loss) + 1), loss, label="training (all terms, with dropout)")
        axes[0].set(xlabel="epoch", title="Loss")
        if validated:
            axes[0].plot(validated, validation_loss, label="validation")
            axes[0].legend()
            axes[1].plot(validated, validation_score, color="C1")
            axes[1].axvline(best_epoch, color="0.4", linestyle=":", label=f"kept: epoch {best_epoch}")
            axes[1].set(xlabel="epoch", title="Validation score (accuracy, AUC or −RMSE / σ)")
            axes[1].legend(loc="lower right")


def residuals(path: Path, targets: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> None:
    """Truth and prediction of up to four numeric targets."""
    shown = list(targets.items())[:4]
    with canvas(path, len(shown), (5.5, 4.5)) as (_, axes):
        for ax, (name, (truth, predicted)) in zip(axes, shown, strict=True):
            rows = np.random.default_rng(0).permutation(len(truth))[:_MAX_POINTS]
            ax.scatter(predicted[rows], (truth - predicted)[rows], s=14, alpha=0.6, linewidths=0)
            ax.axhline(0, color="0.3", linewidth=1)
            ax.set(xlabel="prediction", ylabel="truth − prediction", title=name[:60])


def comparison(path: Path, scores: Mapping[str, Sequence[float]], label: str) -> None:
    """Each row's mean and its seeds, best first."""
    names = sorted(scores, key=lambda name: float(np.mean(scores[name])))
    with canvas(path, 1, (7, 1 + 0.35 * len(names))) as (_, (ax,)):
        for row, name in enumerate(names):
            ax.scatter(scores[name], [row] * len(scores[name]), s=18, color="C0", alpha=0.4, linewidths=0)
            ax.scatter([np.mean(scores[name])], [row], marker="|", s=220, color="C3")
        ax.set_yticks(range(len(names)), names)
        ax.set(xlabel=f"{label} (dots: seeds; bar: mean)")
