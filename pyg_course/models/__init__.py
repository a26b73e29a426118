"""The encoder, and the models that put a head on it."""

from pyg_course.models.encoder import Encoder, Inputs
from pyg_course.models.networks import (
    EmbeddingModel,
    GraphModel,
    LinkModel,
    Model,
    NodeModel,
    Output,
    Supervised,
)
from pyg_course.models.objective import Objective

__all__ = [
    "EmbeddingModel",
    "Encoder",
    "GraphModel",
    "Inputs",
    "LinkModel",
    "Model",
    "NodeModel",
    "Objective",
    "Output",
    "Supervised",
]
