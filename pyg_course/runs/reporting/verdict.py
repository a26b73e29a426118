"""How well one target was predicted: in sentences, in warnings and in tables."""

from functools import cached_property

import numpy as np
import pandas as pd

from pyg_course.runs.reporting import findings as words
from pyg_course.runs.reporting.confusion import confusion_block
from pyg_course.runs.reporting.findings import (
    GRAPH,
    WITHOUT_GRAPH,
    Block,
    Cell,
    counted,
    plain,
    quoted,
    share,
    shown,
)
from pyg_course.runs.result import Grounds, Result
from pyg_course.tasks.intervals import LEVEL
from pyg_course.tasks.scores import decisions
from pyg_course.tasks.uncertainty import Estimate, main_score, positive_rows, weighted

_FEW_TESTED, _FEW_CASES = 50, 20
_ROWS_TO_MISS = 3  # a class with fewer may be missed by chance
_TABLES = {
    "r2": ("r2", "mae", "rmse"),
    None: ("mae", "rmse"),
    "accuracy": ("accuracy", "balanced_accuracy"),
    "roc_auc": ("roc_auc", "accuracy", "balanced_accuracy"),
    "average_precision": ("average_precision", "recall", "precision", "roc_auc"),
}


class Verdict:
    """On one target, from the rows of the last split."""

    def __init__(self, result: Result, grounds: Grounds, k: int) -> None:
        self.metrics, self.grounds, self.k = result.metrics, grounds, k
        self.targets, self.split = result.stored.schema.targets, grounds.judge.splits[-1]
        self.kind = "training" if self.split == "train" else self.split
        self.target, self.part, self.truth = grounds.judge.held_out(grounds.scored, self.targets)[k]
        self.importance, self.has_columns = result.importance, bool(result.stored.schema.num_features)

    @cached_property
    def score(self) -> str | None:
        return main_score(self.target, self.truth)

    def _estimate(self, part: np.ndarray, truth: np.ndarray) -> Estimate:
        cases = len(truth)
        if self.score in ("roc_auc", "average_precision"):
            positives = int(positive_rows(self.target, truth).sum())
            cases = min(positives, cases - positives)
        return Estimate.of(weighted(self.score or "r2", self.target, part, truth), len(truth), cases)

    def _baseline(self, name: str | None) -> Estimate | None:
        if name not in self.grounds.others or not self.score or self.split == "train":
            return None
        return self._estimate(
            *self.grounds.judge.held_out(self.grounds.others[name], self.targets)[self.k][1:]
        )

    @cached_property
    def own(self) -> Estimate:
        return self._estimate(self.part, self.truth)

    @cached_property
    def rival(self) -> Estimate | None:
        return self._baseline(self.metrics.get("rival"))

    @cached_property
    def alone(self) -> Estimate | None:
        return self._baseline(WITHOUT_GRAPH)

    @cached_property
    def guessing(self) -> Estimate:
        """The same answer for all: the commonest class, or the mean, of these very rows."""
        answer = self.truth.mean(keepdims=True)
        if self.target.classes:
            answer = np.eye(len(self.target.classes))[self._confusion.sum(1).argmax(), -self.target.width :]
        return self._estimate(np.broadcast_to(answer, self.part.shape), self.truth)

    @property
    def beats_guessing(self) -> bool:
        return bool(self.score) and words.lead_over(self.own, self.guessing) > 0

    @cached_property
    def _confusion(self) -> np.ndarray:
        size = len(self.target.classes or ())
        cells = self.truth.astype(int) * size + decisions(self.target, self.part)
        return np.bincount(cells, minlength=size * size).reshape(size, size)

    @property
    def _importance(self) -> pd.Series:
        found = self.importance
        return pd.Series() if found is None else found[self.target.name].dropna().sort_values(ascending=False)

    def as_row(self) -> list[str]:
        if not self.score:
            return [self.target.name, "", "", "", f"{len(self.truth):,}"]
        own = words.with_interval(self.score, self.own)
        rival = shown(self.score, self.rival.value) if self.rival else ""
        return [self.target.name, words.described(self.score)[0], own, rival, f"{len(self.truth):,}"]

    def summary(self) -> list[str]:
        found, score = [self._how_well()], self.score
        if score is None:
            return found
        if self.rival:
            found.append(words.against_rival(score, self.own, self.rival, self.metrics))
        if self.alone:
            found.append(self._graphs_help(score, self.alone))
        elif self.importance is not None and not self.has_columns and self.beats_guessing:
            found.append("The nodes have no columns of their own, so all of that comes from the graph.")
        falls = self._importance.drop(GRAPH, errors="ignore")
        mattered = falls[falls > max(0.01, 1 / len(self.truth), self._importance.max() / 10)]
        if len(mattered) and self.beats_guessing:
            found.append(f"Of the columns, the model relies most on {words.joined(mattered.index[:3])}.")
        return found

    def _graphs_help(self, score: str, alone: Estimate) -> str:
        gain, verdict = self.own.less(alone), "so the graph made no clear gain"
        if self.own.cases < words.CASES_TO_TELL:
            verdict = words.TOO_FEW
        elif words.lead_over(self.own, alone) > 0:
            size, low, high = (shown(score, value).rstrip("%") for value in (gain.value, *gain.ends))
            verdict = f"so the graph adds {size}{' points' * (score == 'accuracy')} ({low} to {high})"
            if self._importance.get(GRAPH, np.inf) < gain.value / 2:
                verdict = (
                    "but the model hardly relies on the graph, so its lead comes from its other learners"
                )
        return f"From the node table alone, the {words.in_words(score)} is {shown(score, alone.value)}, {verdict}."

    def _how_well(self) -> str:
        target, score, rows = self.target, self.score, len(self.truth)
        start = f"On {counted(rows, f'{self.kind} row')}, it"
        level = score and words.with_interval(score, self.own)
        if not target.classes:
            text = f"{start} was off by {plain(np.abs(self.part[:, 0] - self.truth).mean())} on average"
            text += (
                f"; always saying the mean is off by {plain(np.abs(self.truth - self.truth.mean()).mean())}."
            )
            text += f" Its R² is {level}, where 1 is perfect." * bool(score)
            if target.interval and self.split == "test":
                text += (
                    f" The {share(LEVEL)} range from lower to upper held the true value in "
                    f"{share(self.metrics['coverage'][target.name])} of them."
                )
            return text
        table = self._confusion
        guess = f"always saying {quoted(target.classes[table.sum(1).argmax()])} gets {share(table.sum(1).max() / rows)}"
        if score == "accuracy":
            return f"{start} was right in {level} of cases; {guess}."
        assert score
        ranking = f"Its {words.in_words(score)} is {level}, where guessing gives {shown(score, self.guessing.value)}."
        if score == "roc_auc":
            return f"{start} was right in {share(table.trace() / rows)} of cases; {guess}. {ranking}"
        k = target.positive or 0
        hits, cases, alarms = table[k, k], table[k].sum(), table[:, k].sum()
        return (
            f"{start} found {hits:,} of the {cases:,} that are {quoted(target.classes[k])} "
            f"({share(hits / cases)}), and raised {counted(alarms - hits, 'false alarm')}. {ranking}"
        )

    def worries(self) -> list[str]:
        found, score, target, rows, own = [], self.score, self.target, len(self.truth), self.own
        if self.split == "train":
            return []
        if rows < _FEW_TESTED:
            found.append(f"The scores rest on only {counted(rows, 'row')}, so they are rough.")
        elif own.cases < _FEW_CASES:
            found.append(
                f"The scores rest on only {counted(own.cases, 'row')} of the rarer class, so they are rough."
            )
        if target.classes:
            table = self._confusion
            counts = np.where(table.diagonal() == 0, table.sum(1), 0)
            missed = [
                f"{quoted(name)} ({counted(counts[k], 'row')})"
                for k, name in enumerate(target.classes)
                if counts[k] >= (1 if k == target.positive else _ROWS_TO_MISS)
            ]
            if missed:
                more = [f"{len(missed) - 5} more classes"] * (len(missed) > 5)
                found.append(f"It never found {words.joined(missed[:5] + more)}.")
        elif target.interval and self.split == "test":
            held = self.metrics["coverage"][target.name]
            if held < LEVEL - max(0.05, 3 * (LEVEL * (1 - LEVEL) / rows) ** 0.5):
                found.append(
                    f"The range from lower to upper is too narrow: it held {share(held)} of the test rows."
                )
        if score is None:
            return found
        if not self.truth.std():
            return [
                f"All the {self.split} rows are of one class, so the scores say nothing of the others.",
                *found,
            ]
        if not self.beats_guessing and (own.cases >= words.CASES_TO_TELL or own.value <= self.guessing.value):
            found.insert(0, "It is not clearly better than guessing. Do not act on these predictions yet.")
        if self.rival and words.lead_over(own, self.rival) < 0 and self.rival.value > own.value + 0.01:
            found.append(f"The simple rival did better on the {self.split} rows.")
        if own.value > 0.99 and self.alone and self.alone.value > 0.99 and self.beats_guessing:
            suspect = next(iter(self._importance.drop(GRAPH, errors="ignore").index), "a column")
            found.append(
                f"It is nearly perfect even without the graph. Check that {suspect} would be known when "
                "predicting; if not, leave it out with --ignore."
            )
        return found + self._drift(score)

    def _drift(self, score: str) -> list[str]:
        _, part, truth = self.grounds.judge.held_out(self.grounds.scored, self.targets, "validation")[self.k]
        if self.split != "test" or not len(truth):
            return []
        before = self._estimate(part, truth)
        if min(before.cases, self.own.cases) < words.CASES_TO_TELL or not np.isfinite(before.value):
            return []
        noise = np.hypot(np.ptp(before.ends), np.ptp(self.own.ends)) / 2
        if not abs(before.value - self.own.value) > np.clip(1.25 * noise, 0.03, 0.15):
            return []
        return [
            f"The {words.in_words(score)} is {shown(score, self.own.value)} on the test rows but "
            f"{shown(score, before.value)} on the validation rows. "
            "They are few, or they differ; plan on the lower figure."
        ]

    def blocks(self) -> list[Block]:
        scores = _TABLES[self.score]
        if self.metrics["chosen"].get("settings", {}).get("pair_loss"):  # which is there to part the classes
            scores = (*scores, "silhouette", "nmi")
        suffix = f"/{self.target.name}" * (len(self.targets) > 1)
        table = words.score_table(f"Scores on the {self.kind} rows", self.metrics, scores, suffix)
        if not (classes := self.target.classes):
            return [table, *self._what_mattered()]
        if self.score == "average_precision":
            table.text += f" A true case is a row that is {quoted(classes[self.target.positive or 0])}."
        return [table, confusion_block(self._confusion, classes), *self._what_mattered()]

    def _what_mattered(self) -> list[Block]:
        falls = self._importance.clip(lower=0)
        if not len(falls) or not self.score:
            return []
        rows = [
            [str(name), Cell(shown(self.score, fall).rstrip("%"), bar=fall / (falls.max() or 1))]
            for name, fall in falls.items()
        ]
        text = (
            f"How far the {words.in_words(self.score)} of the held-out rows falls when one column is shuffled, or each "
            "node is put in another's place in the graph. It shows what this model relies on, not what causes what; "
            "two columns that say the same can both look small."
        )
        return [Block("What mattered", text, ["", "Fall" + ", in points" * (self.score == "accuracy")], rows)]
