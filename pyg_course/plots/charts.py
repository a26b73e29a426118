"""Curves and bars."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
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
    score: str = "Score",
) -> None:
    with canvas(path, 2 if validated else 1, (5, 3.5)) as (_, axes):
        axes[0].plot(range(1, len(loss) + 1), loss, label="training")
        axes[0].set(xlabel="epoch", title="Loss (lower is better)")
        if validated:
            axes[0].plot(validated, validation_loss, label="validation")
            axes[0].legend()
            axes[1].plot(validated, validation_score, color="C1")
            axes[1].axvline(best_epoch, color="0.4", linestyle=":", label=f"kept: epoch {best_epoch}")
            axes[1].set(xlabel="epoch", title=f"{score}, on validation")
            axes[1].legend()


def predicted_against_true(path: Path, targets: Mapping[str, Sequence[np.ndarray]]) -> None:
    """For up to four targets: the truth, the predictions and, if there is an interval, its two ends."""
    shown = list(targets.items())[:4]
    with canvas(path, len(shown), (5.5, 5)) as (_, axes):
        for ax, (name, (truth, predicted, *ends)) in zip(axes, shown, strict=True):
            rows, order = np.random.default_rng(0).permutation(len(truth))[:_MAX_POINTS], predicted.argsort()
            both = np.concatenate([truth, predicted])
            if both.min() > 0 and both.max() > 30 * np.median(both):  # or a few would squeeze all others
                ax.set(xscale="log", yscale="log")
            ax.scatter(predicted[rows], truth[rows], s=14, alpha=0.6, linewidths=0, zorder=2)
            ax.plot(*[[both.min(), both.max()]] * 2, color="0.3", linewidth=1)
            ax.set(xlabel="predicted", ylabel="true", title=name[:60], ylim=ax.get_ylim())
            if ends:
                band = (end[order] for end in ends)
                ax.fill_between(
                    predicted[order], *band, color="0.5", alpha=0.2, linewidth=0, label="lower to upper"
                )
                ax.legend(loc="upper left")
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_formatter(lambda value, _: _in_full(value))
                axis.set_minor_formatter("")
            ax.tick_params("x", labelrotation=30 * (np.abs(both).max() >= 1e5))


def precision_recall(path: Path, targets: Mapping[str, tuple[np.ndarray, np.ndarray, float]]) -> None:
    """For up to four classes: which rows are of it, their probabilities, and the threshold in use."""
    from sklearn.metrics import precision_recall_curve

    shown = list(targets.items())[:4]
    with canvas(path, len(shown), (5.5, 4.5)) as (_, axes):
        for ax, (name, (truth, chances, threshold)) in zip(axes, shown, strict=True):
            precision, recall, cuts = precision_recall_curve(truth, chances)
            ax.step(recall, precision, where="post")
            ax.axhline(truth.mean(), color="0.4", linestyle=":", label="guessing")
            used = np.searchsorted(cuts, threshold)
            ax.plot(recall[used], precision[used], "o", color="C3", label=f"threshold: {threshold:.1%}")
            ax.set(
                xlabel="recall: share of the true cases found",
                ylabel="precision: share of alarms that are true",
            )
            ax.set(title=name[:60], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
            ax.legend(loc="center left")


def comparison(path: Path, scores: Mapping[str, Sequence[float]], label: str) -> None:
    """Each row's mean and its seeds, best first."""
    names = sorted(scores, key=lambda name: float(np.mean(scores[name])))
    with canvas(path, 1, (7, 1 + 0.35 * len(names))) as (_, (ax,)):
        for row, name in enumerate(names):
            ax.scatter(scores[name], [row] * len(scores[name]), s=18, color="C0", alpha=0.4, linewidths=0)
            ax.scatter([np.mean(scores[name])], [row], marker="|", s=220, color="C3")
        ax.set_yticks(range(len(names)), names)
        ax.set(xlabel=f"{label} (dots: seeds; bar: mean)")


def _in_full(value: float) -> str:
    """A tick with no power of ten, and none of a sum's rounding."""
    return f"{Decimal(f'{round(value, 15):.12g}'):,f}"
