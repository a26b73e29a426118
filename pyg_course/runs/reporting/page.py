"""The pictures that every run has, and its self-contained page."""

import base64
import logging
import re
import shlex
from importlib import resources
from typing import Any

import jinja2

from pyg_course import plots
from pyg_course.errors import Worry
from pyg_course.runs.folder import RunFolder
from pyg_course.runs.reporting import findings as words
from pyg_course.runs.reporting.clusters import about_clusters
from pyg_course.runs.reporting.findings import Block, Cell
from pyg_course.runs.reporting.labels import about_labels
from pyg_course.runs.reporting.links import about_links
from pyg_course.runs.result import Grounds, Result
from pyg_course.tasks.scores import class_probabilities
from pyg_course.tasks.uncertainty import main_score

log = logging.getLogger(__name__)
_WRITERS = {"nodes": about_labels, "graphs": about_labels, "links": about_links, "cluster": about_clusters}
_MAPS = [
    Block(
        "A map",
        "Points that lie close are alike to the model. The axes mean nothing.",
        picture="embedding.png",
    ),
    Block("The graph", picture="graph.png"),
    Block("Groups and known labels", picture="groups.png"),
]
_KEPT = " The first candidate that learns is kept, unless another leads it by more than chance would."
_COMPARED = ("accuracy", "average_precision", "roc_auc", "r2", "mae")


def write_report(folder: RunFolder, result: Result) -> str:
    """The run's last step; returns the page. It takes in the pictures that the run has drawn already."""
    if not folder.writes or (grounds := result.grounds) is None:
        return ""
    found = _WRITERS[result.stored.task](result, grounds)
    worries = found.worries + [note for note in result.notes if isinstance(note, Worry)]
    _draw(folder, result, grounds)
    curves = Block("Learning curves", "Of the best network that was tried.", picture="learning_curves.png")
    flags = ["--config", str(folder.path / "config.yaml"), "--out", f"{folder.path}-again"]

    def drawn(blocks: list[Block]) -> list[Block]:
        return [block for block in blocks if block.picture is None or block.picture in folder.fresh]

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["encoded"] = lambda name: base64.b64encode((folder.path / name).read_bytes()).decode()
    environment.filters["cell"] = lambda cell: cell if isinstance(cell, Cell) else Cell(cell)
    environment.filters["are_figures"] = _are_figures
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        found=found,
        worries=worries,
        first=drawn(found.blocks + _MAPS),
        notes=[note for note in result.notes if not isinstance(note, Worry)],
        repeat=f"{folder.command} {shlex.join(flags)}" if folder.is_from_files else None,
        last=drawn([_candidates(result.metrics), curves]),
    )
    folder.write_text("report.html", page)
    folder.tidy()
    said = [
        *found.summary,
        *(f"Take care: {worry}" for worry in worries),
        f"The report is {folder.path / 'report.html'}",
    ]
    log.info("\n%s", "\n".join(said))
    return page


def _draw(folder: RunFolder, result: Result, grounds: Grounds) -> None:
    targets = result.stored.schema.targets
    if result.history is not None:
        kinds = {"accuracy" if t.multiclass else "roc_auc" if t.classes else "rmse" for t in targets}
        kind, *others = kinds if grounds.judge else ["roc_auc"]
        curves = vars(result.history) | {"score": "Mean score" if others else words.described(kind)[0]}
        if kind == "rmse" and not others:
            errors = [-value for value in result.history.validation_score]
            curves |= {"validation_score": errors, "score": "Error, in standard deviations"}
        folder.draw("learning_curves.png", plots.learning_curves, **curves)
    numbers, rare = {}, {}
    for target, part, truth in grounds.judge.held_out(grounds.scored, targets) if grounds.judge else []:
        if len(truth) and not target.classes:
            ends = target.interval.ends(part[:, 0]) if target.interval else ()
            numbers[target.name] = [values + target.offset for values in (truth, part[:, 0], *ends)]
        elif len(truth) and main_score(target, truth) == "average_precision":
            chances = class_probabilities(target, part)[:, target.positive]
            threshold = 0.5 if target.threshold is None else target.threshold
            rare[f"{target.name}: {target.classes[target.positive]}"] = (
                truth == target.positive,
                chances,
                threshold,
            )
    if numbers:
        folder.draw("errors.png", plots.predicted_against_true, numbers)
    if rare:
        folder.draw("precision_recall.png", plots.precision_recall, rare)


def _candidates(metrics: dict[str, Any]) -> Block:
    chosen, members = metrics["chosen"]["name"], metrics["chosen"].get("members", {})
    text = f"The predictions come from {words.quoted(chosen)}"
    if len(members) > 1:
        text = "The predictions are a weighted mean of the candidates that have a weight here"
    text += f". The device was {metrics['device']}."
    known = metrics["validation"]
    scores = [name for name in known if name.startswith("recall@")] or [
        name for name in _COMPARED if name in known
    ]
    is_listed = any(name.startswith("recall@") for name in scores)
    if len(metrics["candidates"]) < 2 or not scores:
        return Block("How the model was chosen", text)
    rows = [
        [
            Cell(
                row["name"] + " (the simple rival)" * (row["name"] == metrics.get("rival")),
                0.15 * (row["name"] == chosen),
            ),
            *(
                words.shown(name, row["validation"][name]) if name in row["validation"] else ""
                for name in scores
            ),
            f"{members[row['name']]:.0%}" if row["name"] in members else "",
        ]
        for row in metrics["candidates"]
    ]
    header = ["Candidate", *(words.described(name)[0] for name in scores), "Weight" * bool(members)]
    return Block(
        "How the model was chosen",
        f"{text} These scores are on validation data.{_KEPT * is_listed}",
        header,
        rows,
    )


def _are_figures(rows: Any, column: int) -> bool:
    """Whether a table's column is to be set to the right."""
    cells = (row[column].text if isinstance(row[column], Cell) else row[column] for row in rows)
    return column > 0 and all(re.fullmatch(r"(−?\d[\d,]*(\.\d+)?%?( ± \S+)?|–)?", cell) for cell in cells)
