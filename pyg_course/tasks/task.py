"""What the loop asks of a task."""

import inspect
import logging
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course.errors import InputError
from pyg_course.graph import Adjacency, SampledIndex
from pyg_course.graph.degrees import WholeGraph
from pyg_course.models import Model
from pyg_course.models.calling import forget_graphs, parameter_of
from pyg_course.models.wrapped import Wrapped
from pyg_course.settings import Settings

log = logging.getLogger(__name__)


class Task(ABC):
    """A model bound to its data."""

    data: Data  # what the model reads
    y: Any = None  # the labels, if the task has any
    rows: Mapping[str, Tensor] = {}  # the labelled rows of each split
    replayable = False  # every step has the same shapes and never waits for the device
    prefetches = False  # `fetch` may run in another thread, beside the step before it

    def __init__(self, model: Any, settings: Settings, device: torch.device) -> None:
        self.model, self.settings, self.device = model, settings, device
        forget_graphs(model, in_batches=False)

    def fingerprint(self) -> int:
        """A checksum of the data, so that a checkpoint is not resumed on other data."""
        checksum = 0
        for tensor in (*self.data.to_dict().values(), self.y, *self.rows.values()):
            if isinstance(tensor, Tensor):
                sample = tensor.detach().reshape(-1)[:: tensor.numel() // 2**22 + 1]
                checksum = zlib.crc32(sample.cpu().contiguous().view(torch.uint8).numpy().tobytes(), checksum)
        return checksum

    def release(self) -> None:
        """Let go of what is held on the device, or only for training."""
        for name, value in inspect.getmembers(type(self)):
            if isinstance(value, cached_property):
                vars(self).pop(name, None)

    @abstractmethod
    def prepare(self, loader: Any) -> None:
        """Get ready to train, on the caller's loader if there is one."""

    @abstractmethod
    def plan(self, epoch: int) -> Sequence[Any]:
        """Begin an epoch. Returns one key for each of its batches, drawn from torch's random state."""

    @abstractmethod
    def fetch(self, key: Any, seed: int) -> Any:
        """The batch for a key."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def embed(self, batch: Any) -> Tensor:
        """The embeddings of a training batch."""

    @property
    @abstractmethod
    def has_validation(self) -> bool: ...

    @abstractmethod
    def validate(self) -> Tensor:
        """The validation score, where higher is better, and the loss, which breaks ties."""

    @abstractmethod
    def evaluate(self) -> dict[str, dict[str, float]]:
        """Scores by split."""

    @abstractmethod
    def predict(self, embeddings: bool, batch_size: int | None) -> Tensor: ...


def on_device(data: Data, device: torch.device) -> Data:
    """`data.to(device)`; for Apple's GPU, which has no float64, with such attributes as float32."""
    if device.type == "mps":
        wide = [name for name, value in data.items() if getattr(value, "dtype", None) is torch.float64]
        data.update({name: data[name].float() for name in wide})
        if "edge_weight" in wide:
            data.adjacency = None  # one that was prepared holds the wide weights
        if isinstance(data.edge_index, SampledIndex):
            table, weight = data.edge_index.whole
            whole = WholeGraph(table.float(), None if weight is None else weight.float())
            data.edge_index = SampledIndex(data.edge_index, whole)
    return data.to(device)


def on_host(y: Any) -> Any:
    """Labels are inspected in float64, which not every device has."""
    return y.cpu() if isinstance(y, Tensor) else y


def model_inputs(data: Data, model: Model) -> Data:
    """Only what the model reads, checked. In particular, no labels."""
    if not isinstance(data, Data) or data.edge_index is None:
        raise InputError(f"{type(model).__name__} needs a Data with an edge_index, not {type(data).__name__}")
    x = torch.zeros(data.num_nodes, 0) if data.x is None else torch.as_tensor(data.x)
    x, dtype = x if x.layout == torch.strided else x.to_dense(), parameter_of(model).dtype
    is_wrapped = isinstance(model, Wrapped)  # it may look integers up in an embedding table

    def cast(values: Tensor) -> Tensor:
        return values if is_wrapped and values.dtype in (torch.int64, torch.int32) else values.to(dtype)

    x = cast(x)
    if not is_wrapped and (x.dim() != 2 or x.size(1) != model.in_channels):
        raise InputError(
            f"the model takes {model.in_channels} features per node, but x has shape {list(x.shape)}"
        )
    weight = data.edge_weight
    if weight is not None and not model.takes("edge_weight"):
        log.warning("This model's layers cannot use edge weights, so they are left out.")
        weight = None
    weight = weight.to(dtype) if weight is not None and model.is_opaque else weight
    edge_attr = cast(data.edge_attr) if model.takes("edge_attr") and data.edge_attr is not None else None
    for name, values in (("x", x), ("edge_weight", weight), ("edge_attr", edge_attr)):
        if values is not None and values.numel() and not torch.stack(values.aminmax()).isfinite().all():
            row = int((~values.isfinite()).nonzero()[0, 0])
            raise InputError(
                f"row {row} of {name} holds NaN or infinity, which would spread to its neighbours"
            )
    prepared = data.adjacency if isinstance(data.get("adjacency"), Adjacency) else None
    return Data(
        x, data.edge_index, edge_attr, edge_weight=weight, num_nodes=data.num_nodes, adjacency=prepared
    )
