"""Trees and kernels as predictors, on a table made from the graph."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from pyg_course import InputError, Target
from pyg_course.analysis import node_table
from pyg_course.analysis.learners import Boosted, Examples, Forest, KernelRidge, Learned, Learner, Table
from pyg_course.analysis.predictors.interface import Predictor
from pyg_course.analysis.prepared import AddedFeatures
from pyg_course.data.schema import Schema
from pyg_course.models.structure import principal_axes
from pyg_course.runs.model_folder import State, checked, under

_LEARNERS: dict[str, Learner] = {"boosted": Boosted(), "forest": Forest(), "kernel": KernelRidge()}


@dataclass(eq=False)
class Tabular(Predictor):
    name: str
    learner: str
    is_baseline: bool = False
    targets: list[Target] = field(default_factory=list)
    learned: list[Learned] = field(default_factory=list)  # for each target
    view: dict[str, Tensor] = field(default_factory=dict)  # what makes the table

    @abstractmethod
    def _viewing(self, data: Any, judge: Any, seed: int) -> Self: ...

    @abstractmethod
    def _table(self, data: Any, labels: Tensor | None, names: Any = None) -> Table: ...

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        fitted = replace(self, targets=judge.targets)._viewing(data, judge, seed)
        table, learned = fitted._table(data, judge.training_labels), []
        for k, (target, y) in enumerate(zip(judge.targets, judge.y.t(), strict=True)):
            splits = (judge.rows.get(split, torch.arange(0)) for split in ("train", "validation"))
            train, validation = (rows[~y[rows].isnan()] for rows in splits)
            if not len(train):
                raise InputError(
                    f"no training row has a value for {target.name}; label some, or leave it out"
                )
            examples = Examples(table, target, y, train, validation)
            earlier = self.learned[k] if self.learned else None
            learned.append(_LEARNERS[self.learner].fit(examples, seed, len(judge.targets) ** -0.75, earlier))
        return replace(fitted, learned=learned)

    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        return self.predict_unseen(data, asked)

    def predict_unseen(self, data: Any, labels: Tensor | None, names: Any = None) -> Tensor:
        table, each = self._table(data, labels, names), zip(self.learned, self.targets, strict=True)
        try:
            out = torch.cat(
                [_LEARNERS[self.learner].predict(part, table, target) for part, target in each], dim=1
            )
            return out.view(len(table.x), sum(target.width for target in self.targets))
        except (KeyError, ValueError, RuntimeError) as error:
            raise InputError(
                f"the model's weights do not fit its settings ({error}); copy it again"
            ) from error

    def state(self) -> State:
        parts = {"view": self.view} | {str(k): part for k, part in enumerate(self.learned)}
        weights = {f"{key}/{name}": value for key, part in parts.items() for name, value in part.items()}
        return State({"kind": type(self).__name__, "learner": self.learner}, weights)

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        if (learner := checked(state.about, "learner", str)) not in _LEARNERS:
            raise ValueError(f"there is no learner {learner!r}")
        learned = [under(f"{k}/", state.weights) for k in range(len(schema.targets))]
        return cls("", learner, targets=schema.targets, learned=learned, view=under("view/", state.weights))


class OwnColumns(Tabular):
    """Sees the node table alone."""

    def _viewing(self, data: Any, judge: Any, seed: int) -> Self:
        return replace(self, view={"axes": principal_axes(self._own(data))})

    def _table(self, data: Any, labels: Tensor | None, names: Any = None) -> Table:
        return Table(node_table.own_columns(self._own(data), self.view["axes"]))

    def _own(self, data: Any) -> Tensor:
        return data.data.x[:, : data.named.schema.num_features]


@dataclass(eq=False)
class NodeColumns(Tabular):
    """Sees a `NodeTable`. The graph keeps the last one, since all learners ask for the same."""

    added: AddedFeatures = field(default_factory=AddedFeatures)
    reads_labels = True

    def _viewing(self, data: Any, judge: Any, seed: int) -> Self:
        added, axes = (
            data.fit_features("positions", seed),
            data.kept("axes", [], lambda: principal_axes(data.data.x)),
        )
        fitted = replace(self, added=added, view={"axes": axes})
        labels = judge.training_labels
        fitted.view["trend"] = data.kept("trend", [labels], lambda: fitted._columns(data).trend(labels))
        return fitted

    def _columns(self, data: Any) -> node_table.NodeTable:
        axes, placed = self.view["axes"], self.added.memory["positions"]
        return data.kept(
            "columns", [axes, placed], lambda: node_table.NodeTable(data, self.added, axes, self.targets)
        )

    def _table(self, data: Any, labels: Tensor | None, names: Any = None) -> Table:
        assert labels is not None
        trend, key = self.view["trend"], [labels, *self.view.values(), self.added.memory["positions"]]
        return data.kept(
            "table", key, lambda: self._columns(data).table(labels, trend, names or data.named.ids)
        )

    def state(self) -> State:
        return replace(super().state(), **vars(self.added))

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        if "positions" not in state.memory:
            raise ValueError("its positions are missing")
        added = AddedFeatures("positions", state.ids, state.memory, state.constants)
        return replace(super().restore(state, schema), added=added)


@dataclass(eq=False)
class GraphColumns(Tabular):
    descriptors: tuple[str, ...] = ()

    def _viewing(self, data: Any, judge: Any, seed: int) -> Self:
        return replace(self, descriptors=data.descriptors)

    def _table(self, data: Any, labels: Tensor | None, names: Any = None) -> Table:
        return data.table(self.descriptors)

    def state(self) -> State:
        state = super().state()
        return replace(state, about=state.about | {"descriptors": self.descriptors})

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        descriptors = checked(state.about, "descriptors", tuple[str, ...])
        return replace(super().restore(state, schema), descriptors=descriptors)
