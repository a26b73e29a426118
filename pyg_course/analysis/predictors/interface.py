"""What the contest and `predict` ask of any predictor."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from pyg_course.data.schema import Schema
from pyg_course.runs.model_folder import State
from pyg_course.training import History


class Predictor(ABC):
    """`data` is a `PreparedGraph`, or for whole graphs a `GraphSet`."""

    name: str
    is_baseline: bool
    reads_labels = False  # `predict` then takes the labels that it may see
    model: Any = None  # its network, if it is one; it then also has an `embed` and a `history`
    history: History | None = None

    @abstractmethod
    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        """A fitted copy. `judge` holds the labels, if there are any."""

    @abstractmethod
    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        """A row for each node or graph. `asked` is the labels that it may see or, for links, the pairs to score."""

    def embed(self, data: Any) -> Tensor | None:
        return None

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        """Raises ValueError, before anything is built, if the parts of `state` do not fit."""
