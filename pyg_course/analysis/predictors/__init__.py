"""Networks and baselines behind one interface."""

from pyg_course.analysis.predictors.baselines import CommonNeighbors, LabelPropagation
from pyg_course.analysis.predictors.interface import Predictor
from pyg_course.analysis.predictors.trained_networks import (
    Clusterer,
    GraphNetwork,
    LinkNetwork,
    Network,
    NodeNetwork,
)
from pyg_course.runs.model_folder import Stored, require

__all__ = [
    "Clusterer",
    "CommonNeighbors",
    "GraphNetwork",
    "LabelPropagation",
    "LinkNetwork",
    "Network",
    "NodeNetwork",
    "Predictor",
    "restore",
]

_STORED_AS: dict[str, dict[str, type[Predictor]]] = {
    "nodes": {"NodeModel": NodeNetwork, "LabelPropagation": LabelPropagation},
    "graphs": {"GraphModel": GraphNetwork, "LabelPropagation": LabelPropagation},
    "links": {"LinkModel": LinkNetwork, "CommonNeighbors": CommonNeighbors},
    "cluster": {"EmbeddingModel": Clusterer},
}


def restore(stored: Stored) -> Predictor:
    kinds, kind = _STORED_AS[stored.task], stored.state.about["kind"]
    require(task=kind in kinds)
    predictor = kinds[kind].restore(stored.state, stored.schema)
    require(labels=predictor.reads_labels == ("labels" in stored.state.memory))
    return predictor
