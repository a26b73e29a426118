"""Each task turns a batch into a loss, and a graph into predictions and scores."""

from typing import Any

import torch
from torch import nn
from torch_geometric.data import Data

from pyg_course.models import EmbeddingModel, GraphModel, LinkModel, Model, NodeModel
from pyg_course.models.wrapped import Wrapped
from pyg_course.settings import Settings
from pyg_course.tasks.graph_task import GraphTask
from pyg_course.tasks.node_task import NodeTask
from pyg_course.tasks.pair_tasks import EmbeddingTask, LinkTask
from pyg_course.tasks.task import Task

_TASKS: dict[type, Any] = {
    NodeModel: NodeTask,
    GraphModel: GraphTask,
    LinkModel: LinkTask,
    EmbeddingModel: EmbeddingTask,
}


def settings_of(model: nn.Module) -> Settings:
    """Those that one of our models was built with; for any other module, the defaults."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(model).__name__}")
    return model.settings if isinstance(model, Model) else Settings()


def task_for(
    model: nn.Module, data: Any, settings: Settings, device: torch.device, trains: bool = False
) -> Task:
    """Any other module predicts for the nodes of one `Data`, or for each of many graphs."""
    if isinstance(data, Task):
        return data
    for kind, task in _TASKS.items():
        if isinstance(model, kind):
            return task(model, data, settings, device)
    wrapped = Wrapped(model, settings, trains)
    if isinstance(data, Data):
        return NodeTask(wrapped, data, settings, device)
    return GraphTask(wrapped, data, settings, device)
