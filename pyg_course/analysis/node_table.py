"""A graph as a table, for learners that know no edges: each node beside the means of its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from pyg_course import KipfHop, Target
from pyg_course.analysis.learners import Table
from pyg_course.analysis.prepared import AddedFeatures, PreparedGraph
from pyg_course.models import Objective
from pyg_course.models.structure import neighbor_mean
from pyg_course.tasks.node_task import without_own_label

_OWN_COLUMNS = 200  # above this many, only their principal components are kept
_POSITIONS = 24
_HOPS = 12
_FOLDS = 10


def own_columns(x: Tensor, axes: Tensor) -> Tensor:
    return _rounded(x.double() @ axes.double()) if x.size(1) > _OWN_COLUMNS else x


@dataclass(eq=False)
class NodeTable:
    """Sums are in float64 and then rounded, so that the order of the rows moves no value across a threshold."""

    graph: PreparedGraph
    added: AddedFeatures
    axes: Tensor
    targets: Sequence[Target]

    @cached_property
    def _means(self) -> Tensor:
        x, graph = self.graph.data.x.double(), self.graph.adjacency
        near = neighbor_mean(graph, x @ self.axes.double() if self.axes.numel() else x)
        return _rounded(torch.cat([near, neighbor_mean(graph, near)], dim=1))

    @cached_property
    def unlabelled(self) -> Tensor:
        """Its own columns, their means one and two edges away, and its degrees."""
        x = self.graph.data.x
        degrees = self.graph.inputs(self.added).x[:, x.size(1) :][:, :4]
        return torch.cat([own_columns(x, self.axes), self._means, degrees], dim=1)

    def trend(self, labels: Tensor) -> Tensor:
        """For each target that is a number, a ridge regression on the unlabelled columns."""
        from sklearn.linear_model import RidgeCV

        x, found = self.unlabelled.double().numpy(), torch.zeros(1 + self.unlabelled.size(1), labels.size(1))
        for k, (target, y) in enumerate(zip(self.targets, labels.double().t(), strict=True)):
            rows = (~y.isnan()).nonzero()[:50_000, 0]
            if target.classes is None and len(rows) > 2:
                ridge = RidgeCV([3, 30, 300, 3000]).fit(x[rows], y[rows].numpy())
                found[:, k] = torch.tensor([ridge.intercept_, *ridge.coef_])
        return found

    def table(self, labels: Tensor, trend: Tensor, names: list[str] | None = None) -> Table:
        """With what the `labels` of other nodes say of each, and its position."""
        is_number = [target.classes is None for target in self.targets]
        expected = (self.unlabelled.double() @ trend[1:].double() + trend[0])[:, is_number]
        say = partial(self._said, expected=expected, is_number=is_number)
        said = without_own_label(say, labels, names, _FOLDS) if self.graph.answers_labelled else say(labels)
        placed = self.graph.inputs(self.added).x[:, self.graph.data.x.size(1) + 4 :][:, -_POSITIONS:]
        return Table(torch.cat([self.unlabelled, said, placed], dim=1), rough=placed.size(1))

    def _said(self, labels: Tensor, expected: Tensor, is_number: list[bool]) -> Tensor:
        """The mean label next door and further out. A number also gets its trend plus the mean error there."""
        objective, hop = Objective(self.targets), KipfHop()
        errors = (labels[:, is_number] - expected).nan_to_num(0)
        start = torch.cat([objective.as_inputs(labels).double(), errors], dim=1)
        near = far = hop(start, self.graph.adjacency)
        for _ in range(_HOPS):
            far = hop(start.lerp(far, 0.9), self.graph.adjacency)
        found = []
        for spread in (near, far):
            *parts, wrong = spread.split([*objective.input_widths, errors.size(1)], dim=1)
            numbers = iter(zip(wrong.split(1, 1), expected.split(1, 1), strict=True))
            for target, part in zip(self.targets, parts, strict=True):
                mass = part.sum(1, keepdim=True) if target.classes else part[:, 1:]
                if target.classes:
                    found.append((part[:, -target.width :] + 1e-9 / part.size(1)) / (mass + 1e-9))
                else:
                    error, trend = next(numbers)
                    found += [(part[:, :1] + 1e-9 * trend) / (mass + 1e-9), trend + error / (mass + 0.02)]
                found.append((mass + 1e-3).log())
        return _rounded(torch.cat([*found, expected], dim=1))


def _rounded(values: Tensor) -> Tensor:
    return values.where(values.abs() > 1e-9, 0).float()
