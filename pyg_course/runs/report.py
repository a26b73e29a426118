"""The pictures of a run and its self-contained report."""

import base64
import shlex
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from pyg_course import plots
from pyg_course.runs.folder import RunFolder
from pyg_course.runs.result import Result
from pyg_course.tasks.scores import decisions

_CAPTIONS = {
    "learning_curves.png": "Learning curves",
    "errors.png": "Held-out predictions against the truth",
    "embedding.png": "The embedding in two dimensions",
    "graph.png": "The graph",
    "groups.png": "Groups and known labels",
}


def write_report(folder: RunFolder, result: Result) -> None:
    """The run's last step. Draws the pictures that every run has, and takes in those that it has drawn already."""
    if not folder.writes:
        return
    if result.history is not None:
        folder.draw("learning_curves.png", plots.learning_curves, **vars(result.history))
    if numbers := {
        target.name: (truth.astype(float) + target.offset, part[:, 0] + target.offset)
        for target, truth, part in result.held_out
        if not target.classes
    }:
        folder.draw("errors.png", plots.residuals, numbers)
    pictures = {
        caption: base64.b64encode((folder.path / name).read_bytes()).decode()
        for name, caption in _CAPTIONS.items()
        if name in folder.fresh
    }
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template)
    flags = ["--config", str(folder.path / "config.yaml"), "--out", f"{folder.path}-again"]
    text = page.render(
        command=folder.command,
        repeat=f"{folder.command} {shlex.join(flags)}",
        notes=result.notes,
        metrics=result.metrics,
        classes={
            target.name: _per_class(target, truth, part)
            for target, truth, part in result.held_out
            if target.classes
        },
        pictures=pictures,
        sample=result.predictions.iloc[:10, :6].astype(object).fillna(""),
    )
    folder.write_text("report.html", text)
    folder.tidy()


def _per_class(target: Any, truth: np.ndarray, part: np.ndarray) -> list[tuple[Any, ...]]:
    from sklearn.metrics import precision_recall_fscore_support

    guess, labels = decisions(target, part), range(len(target.classes))
    figures = precision_recall_fscore_support(truth.astype(int), guess, labels=labels, zero_division=0)
    return [row for row in zip(target.classes, *figures, strict=True) if row[-1]]
