"""Each task turns a batch into a loss, and a graph into predictions and scores."""

from typing import Any

import torch

from pyg_course.models import EmbeddingModel, GraphModel, LinkModel, Model, NodeModel
from pyg_course.settings import Settings
from pyg_course.tasks.base import Task
from pyg_course.tasks.graphs import GraphTask
from pyg_course.tasks.nodes import NodeTask
from pyg_course.tasks.pairs import EmbeddingTask, LinkTask

_TASKS = {NodeModel: NodeTask, GraphModel: GraphTask, LinkModel: LinkTask, EmbeddingModel: EmbeddingTask}


def task_for(model: Model, data: Any, settings: Settings, device: torch.device) -> Task:
    for kind, task in _TASKS.items():
        if isinstance(model, kind):
            return task(model, data, settings, device)
    raise TypeError(f"expected a {' or '.join(kind.__name__ for kind in _TASKS)}, not {type(model).__name__}")
