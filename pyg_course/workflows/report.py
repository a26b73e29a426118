"""The pictures of a run and its self-contained report."""

import base64
import shlex
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from pyg_course import plots
from pyg_course.tasks.scores import class_probabilities
from pyg_course.workflows.run import Result, Run

_CAPTIONS = {
    "learning_curves.png": "Learning curves",
    "errors.png": "Held-out predictions against the truth",
    "embedding.png": "The embedding in two dimensions",
    "graph.png": "The graph",
    "groups.png": "Groups and known labels",
}


def present(run: Run, result: Result) -> Result:
    """Save the result, and only then draw its pictures and write the report."""
    run.publish(result)
    run.draw(
        "embedding.png",
        lambda path: plots.embeddings(path, {"Learned embedding": result.embedding}, result.groups),
    )
    write_report(run, result)
    return result


def write_report(run: Run, result: Result) -> None:
    """Draws the pictures that every run has, and takes in those that it has drawn already."""
    if not run.writes:
        return
    run.draw("learning_curves.png", lambda path: plots.learning_curves(path, **vars(result.history)))
    if numbers := {
        target.name: (truth, part[:, 0]) for target, truth, part in result.held_out if not target.classes
    }:
        run.draw("errors.png", lambda path: plots.residuals(path, numbers))
    pictures = {
        caption: base64.b64encode((run.folder.path / name).read_bytes()).decode()
        for name, caption in _CAPTIONS.items()
        if name in run.folder.fresh
    }
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template)
    flags = ["--config", str(run.folder.path / "config.yaml"), "--out", f"{run.folder.path}-again"]
    text = page.render(
        command=run.command,
        repeat=f"{run.command} {shlex.join(flags)}",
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
    run.write_text("report.html", text)
    run.close()


def _per_class(target: Any, truth: np.ndarray, part: np.ndarray) -> list[tuple[Any, ...]]:
    from sklearn.metrics import precision_recall_fscore_support

    guess, labels = class_probabilities(target, part).argmax(1), range(len(target.classes))
    figures = precision_recall_fscore_support(truth.astype(int), guess, labels=labels, zero_division=0)
    return [row for row in zip(target.classes, *figures, strict=True) if row[-1]]
