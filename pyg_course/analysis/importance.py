"""Which columns a model of nodes relies on: how far its held-out score falls when each is shuffled."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_course import Target
from pyg_course.analysis.learners import forest_use
from pyg_course.analysis.predictors import Predictor
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.runs.reporting.findings import GRAPH
from pyg_course.tasks.judge import Judge
from pyg_course.tasks.scores import known_parts
from pyg_course.tasks.uncertainty import main_score, weighted

_PASSES = 16  # each is a prediction for the whole graph
_FEWEST_PASSES = 7
_WORK = 1e6  # nodes, over all passes; 50 edges count as one


def column_importance(
    model: Predictor, graph: PreparedGraph, judge: Judge, targets: Sequence[Target], scored: Tensor
) -> pd.DataFrame | None:
    """A row for each column and for the graph, and a column for each target. `scored` are its own predictions."""
    if judge.splits == ["train"]:
        return None
    x, labels, schema = graph.data.x, judge.training_labels, graph.named.schema
    rows, listed = torch.cat([judge.rows[split] for split in judge.splits]), graph.named.listed or len(x)
    passes = int(np.clip(_WORK / (len(x) + graph.data.num_edges / 50), _FEWEST_PASSES, _PASSES))
    groups = _grouped(schema.feature_columns, passes - 1, x, judge) | {
        GRAPH: list(range(schema.num_features))
    }
    tested = judge.held_out(scored, targets)
    names = [main_score(target, truth) if len(truth) else None for target, _, truth in tested]
    random = torch.Generator().manual_seed(0)

    def scores(predictions: Tensor) -> np.ndarray:
        each = zip(names, known_parts(targets, predictions[rows], judge.y[rows]), strict=True)
        return np.array(
            [weighted(n, *found)(np.ones((1, len(found[2]))))[0] if n else np.nan for n, found in each]
        )

    def shuffled(columns: list[int], moves_nodes: bool) -> np.ndarray:
        """A node that moves takes its own columns and its label along, and leaves its edges behind."""
        order = torch.cat([torch.randperm(listed, generator=random), torch.arange(listed, len(x))])
        changed = x.clone()
        changed[:, columns] = x[:, columns][order]
        with graph.with_features(changed) as other:
            found = model.predict(other, labels[order] if moves_nodes else labels)
        return scores(found[order.argsort()] if moves_nodes else found)

    repeats = int(np.clip(min(passes // len(groups), 1000 // len(rows)), 1, 3))
    unshuffled = scores(scored)
    falls = {
        name: unshuffled - np.mean([shuffled(columns, name == GRAPH) for _ in range(repeats)], axis=0)
        for name, columns in groups.items()
    }
    return pd.DataFrame(falls, index=[target.name for target in targets]).T


def _grouped(columns: dict[str, range], most: int, x: Tensor, judge: Judge) -> dict[str, list[int]]:
    """Of too many, those that a small forest uses most stand alone, and the others are shuffled as one."""
    if len(columns) <= most:
        return {name: list(span) for name, span in columns.items()}
    use = np.zeros(x.size(1))
    for target, y in zip(judge.targets[:3], judge.training_labels.t(), strict=False):
        known = (~y.isnan()).nonzero()[:20_000, 0]
        use += forest_use(x[known], target, y[known], 0, 3e7)
    ranked = sorted(columns, key=lambda name: -use[columns[name]].sum())
    others = [k for name in ranked[most - 1 :] for k in columns[name]]
    alone = {name: list(columns[name]) for name in ranked[: most - 1]}
    return alone | {f"the other {len(ranked) - most + 1:,} columns together": others}
