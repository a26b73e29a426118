"""What to say of a class or number that was predicted, for nodes or for whole graphs."""

from dataclasses import replace

import pandas as pd

from pyg_course.runs.reporting import findings as words
from pyg_course.runs.reporting.findings import (
    Block,
    Findings,
    counted,
    plain,
)
from pyg_course.runs.reporting.verdict import Verdict
from pyg_course.runs.result import Grounds, Result

_TARGETS_IN_FULL = 3
_FEW_LABELS = 100
_EXAMPLES = 8


def about_labels(result: Result, grounds: Grounds) -> Findings:
    judge, targets = grounds.judge, result.stored.schema.targets
    noun = "node" if result.stored.task == "nodes" else "molecule" if grounds.named.smiles else "graph"
    names = words.joined(
        [words.quoted(t.name) for t in targets]
        if len(targets) <= _TARGETS_IN_FULL
        else [f"{len(targets)} targets"]
    )
    training, split = len(judge.rows["train"]), judge.splits[-1]
    blank = result.predictions.iloc[grounds.named.rows[judge.y.isnan().all(1).numpy()]]
    found = Findings(f"Predicting {names}")
    opening = f"This run predicts {names} for {counted(len(judge.y), noun)}"
    opening += f", of which {len(blank):,} had no label." if len(blank) else "."
    only, rare = targets[0], None
    if len(targets) == 1 and only.threshold is not None:
        rare = (only.classes or ())[only.positive or 0]
    if rare is not None and len(blank):
        opening += f" It marks {(blank['prediction'] == rare).sum():,} of those as {words.quoted(rare)}."
    found.summary.append(opening)
    if split == "train":
        found.worries.append(
            "Nothing was held out. The scores are of rows that it learned from, so expect worse."
        )
    elif split == "validation":
        found.worries.append(
            "There are no test rows. The scores are of the rows that chose the model, so are hopeful."
        )
    if training < _FEW_LABELS:
        found.worries.append(
            f"It learned from only {counted(training, 'labelled row')}. More labels would help most."
        )

    verdicts = [Verdict(result, grounds, k) for k in range(len(targets))]
    if unscored := [each.target.name for each in verdicts if not len(each.truth)]:
        found.worries.append(
            f"No {split} row has a label for {words.joined(unscored)}, so there is no score."
        )
    verdicts = [each for each in verdicts if len(each.truth)]
    if len(verdicts) > _TARGETS_IN_FULL:
        found.summary.append(_overview(verdicts))
        rows = [each.as_row() for each in verdicts]
        found.blocks.append(
            Block("All targets", "", ["Target", "Score", "This run", "Simple rival", "Rows"], rows)
        )
    for each in verdicts:
        lead = f"{each.target.name}: " * (len(targets) > 1)
        if len(verdicts) <= _TARGETS_IN_FULL:
            first, *rest = each.summary()
            found.summary += [lead + first + " " + " ".join(rest)] if lead else [first, *rest]
        found.worries += [lead + worry for worry in each.worries()]
        found.blocks += [replace(block, title=lead + block.title) for block in each.blocks()]
    pictures = [
        Block(
            "Precision against recall",
            "Each point of the curve is a threshold: a lower one finds more cases and raises more false alarms. "
            "To choose your own, use the probabilities in held_out.csv.",
            picture="precision_recall.png",
        ),
        Block("Predicted against true", "On the diagonal, a prediction is exact.", picture="errors.png"),
    ]
    place = next(
        (k for k, block in enumerate(found.blocks) if block.title == "What mattered"), len(found.blocks)
    )
    found.blocks[place:place] = pictures
    found.blocks.append(
        _examples(blank if len(blank) else result.predictions, rare, "unlabelled " * bool(len(blank)))
    )
    return found


def _examples(table: pd.DataFrame, rare: str | None, kind: str) -> Block:
    title, chances = f"The first {kind}rows", table.filter(regex="^probability_").columns
    if rare is not None:
        title, table = (
            f"The {kind}rows most likely to be {words.quoted(rare)}",
            table.nlargest(_EXAMPLES, f"probability_{rare}"),
        )
    head = table.iloc[:_EXAMPLES].drop(columns=chances).iloc[:, :7]
    if "prediction" in head and len(chances):
        head["probability"] = table[chances].max(axis=1) if rare is None else table[f"probability_{rare}"]
    rows = [list(map(_cell, row, head.columns)) for row in head.itertuples(index=False)]
    return Block(title, "All are in predictions.csv.", list(head.columns), rows)


def _cell(value: object, column: str) -> str:
    if pd.isna(value) or not isinstance(value, float):
        return "" if pd.isna(value) else str(value)
    return words.share(round(value, 5)) if column == "probability" else plain(value)


def _overview(verdicts: list[Verdict]) -> str:
    useful = sum(each.beats_guessing for each in verdicts)
    leads = [words.lead_over(each.own, each.rival) for each in verdicts if each.rival]
    return f"It does clearly better than guessing on {useful} of the {len(verdicts)}." + (
        f" It beats the simple rival on {leads.count(1)}, falls behind it on {leads.count(-1)}, "
        f"and is level within chance on {leads.count(0)}."
    ) * bool(leads)
