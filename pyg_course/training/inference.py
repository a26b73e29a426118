"""Using a trained model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from pyg_course.models import Model
from pyg_course.models.calling import evaluating, parameter_of
from pyg_course.tasks import Task, settings_of, task_for
from pyg_course.training.devices import choose_device


def bind(model: Model, data: Any) -> Task:
    """The model with its checked data, which `fit`, `evaluate` and `predict` take in place of `data`."""
    device = choose_device(model.settings.device, model)
    return task_for(model.to(device), data, model.settings, device)


@contextmanager
def answering(model: nn.Module, data: Any) -> Iterator[Any]:
    """The model's task on `data`, without dropout or gradients, on the device that the model is on."""
    settings = settings_of(model)
    with evaluating(model):
        task = task_for(model, data, settings, parameter_of(model).device)
        yield task
        task.release()


def evaluate(model: nn.Module, data: Any) -> dict[str, dict[str, float]]:
    """Scores on each split that `data` has, as in `scores["test"]["accuracy"]`."""
    with answering(model, data) as task:
        return task.evaluate()


def predict(
    model: nn.Module,
    data: Any,
    *,
    embeddings: bool = False,
    batch_size: int | None = None,
    labels: Tensor | None = None,
) -> Tensor:
    """One row per node or graph, on the CPU, exactly as a forward pass over the whole graph gives it.

    The columns are a probability per class (for two classes, only the second's) or a number for each
    target; with `embeddings`, and for link and embedding models, they are the embedding. Layers run one
    at a time. With `batch_size`, or when the graph does not fit on the GPU, each runs in blocks of nodes.
    Layers that are not ours run on the whole graph. A model with `label_inputs` sees the training labels
    but for each node's own; or, as they are, the `labels` that are given (NaN hides one).
    """
    with answering(model, data) as task:
        if labels is not None:
            return task.answer(labels.to(task.y), embeddings, batch_size).cpu()
        return task.predict(embeddings, batch_size).cpu()
