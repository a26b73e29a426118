"""Predictors with next to nothing to learn, which a network has to beat."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
import torch
from torch import Tensor, nn

from pyg_course import KipfHop, Target
from pyg_course.analysis.predictors.interface import Predictor
from pyg_course.data.schema import Schema
from pyg_course.models import Objective
from pyg_course.runs.model_folder import State, checked

_HOPS = 30


class _Prior(nn.Module):
    """The training labels' class shares or mean, as `Objective.as_inputs` writes labels."""

    prior: Tensor

    def __init__(self, targets: Sequence[Target]) -> None:
        super().__init__()
        self.objective = Objective(targets)
        self.register_buffer("prior", torch.zeros(sum(self.objective.input_widths)))

    def shares(self, mass: Tensor) -> Tensor:
        parts = []
        for target, part in zip(
            self.objective.targets, mass.split(self.objective.input_widths, 1), strict=True
        ):
            if target.classes is None:
                parts.append(part[:, :1] / part[:, 1:])
            else:
                parts.append((part / part.sum(1, keepdim=True))[:, -target.width :])
        return torch.cat(parts, dim=1).nan_to_num(0)


@dataclass(eq=False)
class LabelPropagation(Predictor):
    """Spreads known labels Y over the edges: Z ← α norm(A + I) Z + (1 − α) Y, with the best of `alphas`.

    A node that no label reaches gets the training labels' class shares or mean. With α = 0, every row does.
    """

    name: str
    alphas: tuple[float, ...]
    known: Any = None
    is_baseline = True

    @property
    def reads_labels(self) -> bool:  # type: ignore[override]
        return self.alphas[0] > 0

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        known = _Prior(judge.targets)
        known.prior = known.objective.as_inputs(judge.y[judge.rows["train"]]).mean(0)
        fitted = [replace(self, alphas=(alpha,), known=known) for alpha in self.alphas]
        return (
            fitted[0]
            if len(fitted) == 1
            else max(fitted, key=lambda each: judge.merit(each.predict(data, judge.training_labels)))
        )

    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        if not self.reads_labels:
            return self.known.shares(self.known.prior.expand(len(data), -1))
        spread = start = self.known.objective.as_inputs(asked)
        hop = KipfHop()
        for _ in range(_HOPS):
            spread = start.lerp(hop(spread, data.adjacency), self.alphas[0])
        return self.known.shares(spread + 1e-12 * self.known.prior)

    def state(self) -> State:
        return State({"kind": "LabelPropagation", "alpha": self.alphas[0]}, self.known.state_dict())

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        alpha = checked(state.about, "alpha", Annotated[float, msgspec.Meta(ge=0, le=1)])
        return cls("", (alpha,), state.loaded(lambda: _Prior(schema.targets)))
