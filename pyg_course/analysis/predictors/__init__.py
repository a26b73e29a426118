"""Networks, trees, formulas and their blends behind one interface."""

from dataclasses import replace
from typing import Annotated, Any

import msgspec

from pyg_course.analysis.predictors.baselines import LabelPropagation
from pyg_course.analysis.predictors.blend import Blend
from pyg_course.analysis.predictors.grouping import Communities
from pyg_course.analysis.predictors.interface import Combination, Predictor
from pyg_course.analysis.predictors.linking import CommonNeighbors, Heuristic, LinkBlend, Ranker
from pyg_course.analysis.predictors.tabular import GraphColumns, NodeColumns, OwnColumns
from pyg_course.analysis.predictors.trained_networks import (
    Clusterer,
    GraphNetwork,
    LinkNetwork,
    Network,
    NodeNetwork,
)
from pyg_course.runs.model_folder import State, Stored, Structure, checked, require, under

__all__ = [
    "Blend",
    "Clusterer",
    "Communities",
    "GraphColumns",
    "GraphNetwork",
    "Heuristic",
    "LabelPropagation",
    "LinkBlend",
    "LinkNetwork",
    "Network",
    "NodeColumns",
    "NodeNetwork",
    "OwnColumns",
    "Predictor",
    "Ranker",
    "restore",
]

_KINDS: dict[str, list[Any]] = {
    "nodes": [Blend, NodeNetwork, NodeColumns, OwnColumns, LabelPropagation],
    "graphs": [Blend, GraphNetwork, GraphColumns, LabelPropagation],
    "links": [LinkBlend, LinkNetwork, Ranker, Heuristic, CommonNeighbors],
    "cluster": [Clusterer, Communities],
}


def restore(stored: Stored) -> Predictor:
    state, kind = stored.state, _kind(stored.task, stored.state)
    if issubclass(kind, Combination):
        abouts = checked(state.about, "members", Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)])
        states = [
            replace(
                state,
                about=about,
                weights=under(f"{k}/", state.weights),
                structure=checked(about, "structure", Structure),
            )
            for k, about in enumerate(abouts)
        ]
        shares = [checked(about, "share", Annotated[float, msgspec.Meta(gt=0, le=1)]) for about in abouts]
        predictor = kind.around(
            [_kind(stored.task, each).restore(each, stored.schema) for each in states],
            shares,
            state,
            stored.schema,
        )
    else:
        predictor = kind.restore(state, stored.schema)
    require(labels=predictor.reads_labels == ("labels" in state.memory))
    return predictor


def _kind(task: str, state: State) -> Any:
    """A network is stored under the name of its model's class."""
    kinds = {getattr(kind, "kind", kind).__name__: kind for kind in _KINDS[task]}
    require(task=state.about["kind"] in kinds)
    return kinds[state.about["kind"]]
