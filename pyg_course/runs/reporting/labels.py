"""What to say of a class or number that was predicted, for nodes or for whole graphs."""

from dataclasses import replace

import pandas as pd

from pyg_course.runs.reporting import findings as words
from pyg_course.runs.reporting.findings import Block, Findings, counted, plain
from pyg_course.runs.reporting.verdict import Verdict
from pyg_course.runs.result import Grounds, Result

_TARGETS_IN_FULL = 3
_FEW_LABELS = 100
_EXAMPLES = 8
_PICTURES = [
    Block(
        "Precision against recall",
        "Each point of the curve is a threshold: a lower one finds more cases and raises more false alarms. "
        "To choose your own, use the probabilities in held_out.csv.",
        picture="precision_recall.png",
    ),
    Block("Predicted against true", "On the diagonal, a prediction is exact.", picture="errors.png"),
]
_UNTESTED = {
    "train": "Nothing was held out. The scores are of rows that it learned from, so expect worse.",
    "validation": "There are no test rows. The scores are of the rows that chose the model, so are hopeful.",
}


def about_labels(result: Result, grounds: Grounds) -> Findings:
    judge, targets = grounds.judge, result.stored.schema.targets
    noun = "node" if result.stored.task == "nodes" else "molecule" if grounds.named.smiles else "graph"
    names = words.joined(words.quoted(target.name) for target in targets)
    names = names if len(targets) <= _TARGETS_IN_FULL else f"{len(targets)} targets"
    blank = result.predictions.iloc[grounds.named.rows[judge.y.isnan().all(1).numpy()]]
    opening = f"This run predicts {names} for {counted(len(judge.y), noun)}"
    opening += f", of which {len(blank):,} had no label." if len(blank) else "."
    only, rare = targets[0], None
    if len(targets) == 1 and only.threshold is not None:
        rare = (only.classes or ())[only.positive or 0]
    if rare is not None and len(blank):
        opening += f" It marks {(blank['prediction'] == rare).sum():,} of those as {words.quoted(rare)}."
    found = Findings(f"Predicting {names}", [opening])

    training, split = len(judge.rows["train"]), judge.splits[-1]
    found.worries += [_UNTESTED[split]] if split in _UNTESTED else []
    if training < _FEW_LABELS:
        found.worries.append(
            f"It learned from only {counted(training, 'labelled row')}. More would help most."
        )
    verdicts = [Verdict(result, grounds, k) for k in range(len(targets))]
    if unscored := [each.target.name for each in verdicts if not len(each.truth)]:
        found.worries.append(f"No {split} row has a label for {words.joined(unscored)}, so it has no score.")
    verdicts = [each for each in verdicts if len(each.truth)]

    if len(targets) == 1 and verdicts:
        found.summary += verdicts[0].summary()
        found.worries += verdicts[0].worries()
        found.blocks += verdicts[0].blocks()
    else:
        _add_several(found, verdicts)
    titles = [*(block.title for block in found.blocks), "What mattered"]
    found.blocks[titles.index("What mattered") : titles.index("What mattered")] = _PICTURES
    shown, kind = (blank, "unlabelled ") if len(blank) else (result.predictions, "")
    found.blocks.append(_examples(shown, rare, kind))
    return found


def _add_several(found: Findings, verdicts: list[Verdict]) -> None:
    if len(verdicts) <= _TARGETS_IN_FULL:
        found.summary += [f"{each.target.name}: {' '.join(each.summary())}" for each in verdicts]
        found.worries += [f"{each.target.name}: {worry}" for each in verdicts for worry in each.worries()]
    else:
        rows = [[*each.as_row(), " ".join(each.worries())] for each in verdicts]
        found.summary.append(_overview(verdicts))
        if warned := sum(bool(row[-1]) for row in rows):
            found.worries.append(f"The table below has warnings for {counted(warned, 'target')}.")
        header = ["Target", "Score", "This run", "Simple rival", "Rows", "Take care"]
        found.blocks.append(Block("All targets", "", header, rows))
    for each in verdicts:
        found.blocks += [
            replace(block, title=f"{each.target.name}: {block.title}") for block in each.blocks()
        ]


def _examples(table: pd.DataFrame, rare: str | None, kind: str) -> Block:
    title, chances = f"The first {kind}rows", table.filter(regex="^probability_").columns
    if rare is not None:
        title = f"The {kind}rows most likely to be {words.quoted(rare)}"
        table = table.nlargest(_EXAMPLES, f"probability_{rare}")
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
