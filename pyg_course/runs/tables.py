"""Predictions as tables under the user's ids."""

import numpy as np
import pandas as pd
from torch import Tensor

from pyg_course.data.molecules import NamedGraphs
from pyg_course.data.named_graph import NamedGraph
from pyg_course.targets import Target
from pyg_course.tasks.judge import Judge
from pyg_course.tasks.scores import by_target, class_probabilities, decisions


def prediction_table(named: NamedGraph | NamedGraphs, predictions: Tensor) -> pd.DataFrame:
    """A row for each node, or for each input row of graphs; an invalid molecule's is blank."""
    targets, columns = named.schema.targets, {}
    for target, part in by_target(targets, predictions):
        suffix = f"_{target.name}" if len(targets) > 1 else ""
        if target.classes is None:
            columns[f"prediction{suffix}"] = _in_own_unit(target, part[:, 0])
            if target.interval:
                lower, upper = (_in_own_unit(target, end) for end in target.interval.ends(part[:, 0]))
                columns |= {f"lower{suffix}": lower, f"upper{suffix}": upper}
            continue
        probabilities = class_probabilities(target, part)
        columns[f"prediction{suffix}"] = np.array(target.classes, dtype=object)[decisions(target, part)]
        for name, column in zip(target.classes, probabilities.T, strict=True):
            columns[f"probability{suffix}_{name}"] = column.astype(np.float32)
    table = pd.DataFrame(columns, index=named.rows).reindex(range(len(named.ids)))
    table.insert(0, "id", named.ids)
    return table


def held_out_table(named: NamedGraph | NamedGraphs, judge: Judge, predictions: Tensor) -> pd.DataFrame:
    """The validation and test rows, each with its split, its labels and its predictions."""
    split = np.full(len(judge.y), "", dtype=object)
    for name in judge.rows.keys() - {"train"}:
        split[judge.rows[name].numpy()] = name
    rows, targets = np.flatnonzero(split != ""), named.schema.targets
    table = prediction_table(named, predictions).iloc[named.rows[rows]].reset_index(drop=True)
    table.insert(1, "split", split[rows])
    for k, (target, y) in enumerate(zip(targets, judge.y[rows].numpy().T, strict=True)):
        if target.classes:
            y = np.array([*target.classes, None], dtype=object)[np.nan_to_num(y, nan=-1).astype(int)]
        else:
            y = _in_own_unit(target, y)
        table.insert(2 + k, f"label_{target.name}" if len(targets) > 1 else "label", y)
    return table


def _in_own_unit(target: Target, values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64) + target.offset if target.offset else values.astype(np.float32)


def link_table(graph: NamedGraph, pairs: Tensor, scores: Tensor) -> pd.DataFrame:
    source, target = graph.plain_ids[pairs.numpy()]
    return pd.DataFrame({"source": source, "target": target, "score": scores.numpy()})


def cluster_table(graph: NamedGraph, groups: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"id": graph.ids, "prediction": groups})
