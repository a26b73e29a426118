"""What the contest and `predict` ask of any predictor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from pyg_course.data.schema import Schema
from pyg_course.runs.model_folder import State
from pyg_course.tasks.node_task import without_own_label
from pyg_course.training import History


class Predictor(ABC):
    """`data` is a `PreparedGraph`, or for whole graphs `PreparedGraphs`."""

    name: str
    is_baseline: bool
    reads_labels = False  # `predict` then takes the labels that it may see
    model: Any = None  # its network, if it is one; it then also has an `embed` and a `history`
    history: History | None = None

    @abstractmethod
    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        """A fitted copy. `judge` holds the labels, if there are any.

        One that is fitted already keeps what it chose on validation data: that is the refit on all rows.
        """

    @abstractmethod
    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        """A row for each node or graph. `asked` is the labels that it may see or, for links, the pairs to score."""

    def predict_unseen(self, data: Any, labels: Tensor | None, names: Any = None) -> Tensor:
        """As `predict`, but no row is shown its own label."""
        if labels is None or not self.reads_labels:
            return self.predict(data)
        return without_own_label(partial(self.predict, data), labels, names)

    def embed(self, data: Any) -> Tensor | None:
        return None

    def parts(self) -> "dict[Predictor, float]":
        """The predictors that it is made of, with their shares."""
        return {self: 1.0}

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        """Raises ValueError, before anything is built, if the parts of `state` do not fit."""


@dataclass(eq=False)
class Combination(Predictor):
    """Several fitted predictors as one."""

    members: Sequence[Predictor]
    shares: list[float]

    def __post_init__(self) -> None:
        self.name = self.members[0].name if len(self.members) == 1 else "blend"
        self.is_baseline = all(member.is_baseline for member in self.members)
        self.reads_labels = any(member.reads_labels for member in self.members)

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        own = [checkpoint.with_name(f"{k}-{checkpoint.name}") for k in range(len(self.members))]
        return replace(
            self, members=[m.fit(data, judge, seed, path) for m, path in zip(self.members, own, strict=True)]
        )

    def parts(self) -> dict[Predictor, float]:
        return dict(zip(self.members, self.shares, strict=True))

    def state(self) -> State:
        """The members were fitted with one seed, so they agree on what they remember."""
        states = [member.state() for member in self.members]
        about = [
            s.about | {"structure": s.structure, "share": share}
            for s, share in zip(states, self.shares, strict=True)
        ]
        widest = max(states, key=lambda state: ("none", "degrees", "positions").index(state.structure))
        weights = {
            f"{k}/{name}": value for k, state in enumerate(states) for name, value in state.weights.items()
        }
        return replace(widest, about={"kind": type(self).__name__, "members": about}, weights=weights)

    @classmethod
    def around(cls, members: Sequence[Predictor], shares: list[float], state: State, schema: Schema) -> Self:
        """`restore`, given the members."""
        return cls(members, shares)

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        raise ValueError("a blend cannot be a member of a blend")
