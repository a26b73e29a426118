"""Using a trained model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from pyg_course.models.calling import evaluating, parameter_of
from pyg_course.tasks import settings_of, task_for


@contextmanager
def answering(model: nn.Module, data: Any) -> Iterator[Any]:
    """The model's task on `data`, without dropout or gradients, on the device that the model is on."""
    settings = settings_of(model)
    with evaluating(model):
        yield task_for(model, data, settings, parameter_of(model).device)


def evaluate(model: nn.Module, data: Any) -> dict[str, dict[str, float]]:
    """Scores on each split that `data` has, as in `scores["test"]["accuracy"]`."""
    with answering(model, data) as task:
        return task.evaluate()


def predict(
    model: nn.Module, data: Any, *, embeddings: bool = False, batch_size: int | None = None
) -> Tensor:
    """One row per node or graph, on the CPU, exactly as a forward pass over the whole graph gives it.

    The columns are a probability per class (for two classes, only the second's) or a number for each
    target; with `embeddings`, and for link and embedding models, they are the embedding. Layers run one
    at a time. With `batch_size`, or when the graph does not fit on the GPU, each runs in blocks of nodes.
    Layers that are not ours run on the whole graph, or with `batch_size` on full neighbourhoods.
    """
    with answering(model, data) as task:
        return task.predict(embeddings, batch_size).cpu()
