"""What a report is made of, and the words and tables that all questions share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pyg_course.tasks.uncertainty import Estimate

WITHOUT_GRAPH = "without the graph"  # a baseline
GRAPH = "the graph"  # among the columns that mattered
CASES_TO_TELL, TOO_FEW = 8, "but there are too few cases to tell which is better"
# Each score's name in words, and what it means. Those marked % are shares.
_SCORES = {
    "accuracy": ("Accuracy %", "The share of rows whose class is right."),
    "balanced_accuracy": ("Balanced accuracy %", "The same, with every class counting alike, however rare."),
    "recall": ("Recall %", "The share of the true cases that it finds."),
    "precision": ("Precision %", "The share of its alarms that are true cases."),
    "average_precision": (
        "Average precision",
        "Precision, averaged over all thresholds. 1 is perfect; guessing gives the share of true cases.",
    ),
    "roc_auc": (
        "Area under the ROC curve",
        "The chance that it puts two cases of different kinds in the right order. Guessing gives 0.5.",
    ),
    "r2": (
        "R²",
        "The share of the variation that it explains. 1 is perfect; always saying the mean gives 0.",
    ),
    "mae": ("Mean error", "How far off it is on average, in the target's own unit."),
    "rmse": ("Root mean square error", "The same, with large errors counting more."),
    "recall@": ("Hidden links found %", "The share of a node's hidden links that its list of {} holds."),
    "precision@": (
        "Suggestions confirmed %",
        "The share of a list of {} that is a hidden link. Others may be real too.",
    ),
    "hits@": (
        "Links above the top false pairs %",
        "The share of hidden links that outrank all but {} random pairs.",
    ),
    "clusters": ("Groups", "How many there are."),
    "modularity": (
        "Modularity",
        "The share of edges inside groups, less what chance would put there. It favours large groups.",
    ),
    "nmi": (
        "Agreement with the classes",
        "Normalised mutual information: 1 is the same grouping, 0 is unrelated.",
    ),
    "silhouette": (
        "Separation",
        "Silhouette: how much closer a node's vector is to its own class; from −1 to 1.",
    ),
}


class Cell(NamedTuple):
    text: str
    shade: float = 0.0  # from 0 to 1
    bar: float = 0.0


@dataclass
class Block:
    """A heading, with any of a sentence, a table and the file name of a picture."""

    title: str
    text: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()  # of strings and cells
    picture: str | None = None


@dataclass
class Findings:
    title: str
    summary: list[str] = field(default_factory=list)
    worries: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


def plain(value: float) -> str:
    """Three digits or the whole part, and never a power of ten."""
    if abs(value) >= 100:
        return f"{value:,.0f}".replace("-", "−")
    return np.format_float_positional(value + 0.0, 3, fractional=False, trim="-").replace("-", "−")


def share(value: float) -> str:
    """With more digits near all or nothing."""
    decimals = 3 if min(abs(value), abs(1 - value)) < 0.001 else 1
    return f"{100 * value:.{decimals}f}".rstrip("0").rstrip(".").replace("-", "−") + "%"


def counted(count: Any, noun: str) -> str:
    return f"{int(count):,} {noun}{'s' * (int(count) != 1)}"


def quoted(name: object) -> str:
    return f"“{name}”"


def joined(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def described(score: str) -> tuple[str, str]:
    name, meaning = _SCORES[score.rstrip("0123456789") if "@" in score else score]
    return name.removesuffix(" %"), meaning.format(score.partition("@")[2])


def in_words(score: str) -> str:
    """For the middle of a sentence."""
    name = described(score)[0]
    return name if score == "r2" else name[0].lower() + name[1:]


def shown(score: str, value: float) -> str:
    if _SCORES[score.rstrip("0123456789") if "@" in score else score][0].endswith("%"):
        return share(value)
    return (
        plain(value)
        if score in ("mae", "rmse", "clusters")
        else f"{round(value, 3) + 0.0:.3f}".replace("-", "−")
    )


def with_interval(score: str, found: Estimate) -> str:
    """Resamples cannot show a mistake that never happened, so few cases hold the lower end down."""
    low, high = found.ends
    low = min(low, 0.025 ** (1 / found.cases)) if score != "r2" else low
    start = "below −1" if low < -1 else shown(score, low)
    return f"{shown(score, found.value)} (95% interval {start} to {shown(score, high)})"


def lead_over(own: Estimate, other: Estimate) -> int:
    """1 if `own` is higher by more than chance, -1 if it is lower, else 0."""
    low, high = own.less(other).ends
    return (low > 1e-9) - (high < -1e-9) if own.cases >= CASES_TO_TELL else 0


def against_rival(score: str, own: Estimate, rival: Estimate, metrics: dict[str, Any]) -> str:
    if metrics["chosen"]["name"] == metrics["rival"]:
        return f"Nothing did better than the simple rival ({metrics['rival']}), so that is what predicts."
    verdict = ("is level with it, within chance", "beats it", "falls behind it")[lead_over(own, rival)]
    verdict = f"so this run {verdict}" if own.cases >= CASES_TO_TELL else TOO_FEW
    return f"The simple rival ({metrics['rival']}) scores {shown(score, rival.value)}, {verdict}."


def score_table(title: str, metrics: dict[str, Any], scores: Sequence[str], suffix: str = "") -> Block:
    """Beside the rival and the model without the graph or, in a script, beside all its baselines."""
    split, baselines, seeds = list(metrics["std"])[-1], metrics["baselines"], len(metrics["seeds"])
    titles = {name: name.capitalize() for name in baselines}
    if metrics.get("rival") in baselines:
        titles = {metrics["rival"]: "Simple rival"} | {k: v for k, v in titles.items() if k == WITHOUT_GRAPH}
    rows = []
    for score in (score for score in scores if score + suffix in metrics[split]):
        name, meaning = described(score)
        own = shown(score, metrics[split][score + suffix])
        own += f" ± {shown(score, metrics['std'][split][score + suffix])}" * (seeds > 1)
        others = [baselines[each][split].get(score + suffix) for each in titles]
        rows.append([name, Cell(own, 0.15), *("" if v is None else shown(score, v) for v in others), meaning])
    text = f"Means ± standard deviations over {seeds} seeds. All else here is about the first seed's model."
    return Block(title, text * (seeds > 1), ["", "This run", *titles.values(), "What it means"], rows)
