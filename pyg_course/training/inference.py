"""Using a trained model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from pyg_course.models import Model
from pyg_course.tasks import task_for


@contextmanager
def answering(model: Model, data: Any) -> Iterator[Any]:
    """The model's task on `data`, without dropout or gradients, on the device that the model is on."""
    was_training = model.training
    try:
        with torch.no_grad():
            yield task_for(model.eval(), data, model.settings, next(model.parameters()).device)
    finally:
        model.train(was_training)


def evaluate(model: Model, data: Any) -> dict[str, dict[str, float]]:
    """Scores on each split that `data` has, as in `scores["test"]["accuracy"]`."""
    with answering(model, data) as task:
        return task.evaluate()


def predict(model: Model, data: Any, *, embeddings: bool = False, batch_size: int | None = None) -> Tensor:
    """One row per node or graph, on the CPU, exactly as a forward pass over the whole graph gives it.

    The columns are a probability per class (for two classes, only the second's) or a number for each
    target; with `embeddings`, and for link and embedding models, they are the embedding. Layers run one
    at a time. With `batch_size`, or when the graph does not fit on the GPU, each runs in blocks of nodes.
    """
    with answering(model, data) as task:
        return task.predict(embeddings, batch_size).cpu()
