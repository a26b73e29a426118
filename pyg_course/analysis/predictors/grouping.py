"""Leiden's groups as a predictor."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pyg_course.analysis import communities
from pyg_course.analysis.predictors.interface import Predictor
from pyg_course.data.schema import Schema
from pyg_course.runs.memory import remembered_rows
from pyg_course.runs.model_folder import State, require


@dataclass(eq=False)
class Communities(Predictor):
    """The baseline is one run of Leiden on modularity. It remembers each node's group by id."""

    name: str
    is_baseline: bool = False
    ids: list[str] = field(default_factory=list)
    groups: Tensor = field(default_factory=lambda: torch.arange(0))

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        groups = (
            communities.leiden(data.matrix, 1.0, seed) if self.is_baseline else data.partition(seed).groups
        )
        return replace(
            self, ids=data.named.ids.tolist(), groups=torch.from_numpy(groups)[data.order.argsort()]
        )

    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        """A new node joins its neighbours' group; those with no known node nearby share a new one."""
        rows = remembered_rows(self.ids, data.named)[data.order]
        groups = communities.joined(data.matrix, self.groups[rows].where(rows >= 0, -1).numpy())
        return torch.from_numpy(np.where(groups < 0, int(self.groups.max()) + 1, groups))[
            data.order.argsort()
        ]

    def state(self) -> State:
        return State({"kind": "Communities"}, ids=self.ids, memory={"groups": self.groups})

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        groups = state.memory["groups"]
        require(
            groups=groups.dtype == torch.int64
            and groups.dim() == 1
            and 0 <= groups.min() <= groups.max() < len(groups)
        )
        return cls("", ids=state.ids, groups=groups)
