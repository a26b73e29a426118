"""Predictors with nothing to learn, which a network has to beat."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pyg_course.conv import KipfHop
from pyg_course.graph import Adjacency
from pyg_course.models.objective import Objective
from pyg_course.targets import Target

_HOPS = 30


class LabelPropagation(nn.Module):
    """Spreads known labels Y over the edges: Z ← α norm(A + I) Z + (1 − α) Y.

    A node that no label reaches gets the training labels' class shares or mean. With α = 0, all do.
    """

    prior: Tensor

    def __init__(self, targets: Sequence[Target], alpha: float) -> None:
        super().__init__()
        self.objective, self.alpha, self.hop, self.reads_labels = (
            Objective(targets),
            alpha,
            KipfHop(),
            alpha > 0,
        )
        self.register_buffer("prior", torch.zeros(sum(self.objective.input_widths)))

    def remember(self, training_labels: Tensor) -> "LabelPropagation":
        self.prior = self.objective.as_inputs(training_labels).mean(0)
        return self

    def constant(self, rows: int) -> Tensor:
        return self._shares(self.prior.expand(rows, -1))

    def forward(self, graph: Adjacency, shown: Tensor | None) -> Tensor:
        """Predictions in the form that `predict` gives."""
        if shown is None:
            return self.constant(graph.num_receivers)
        spread = start = self.objective.as_inputs(shown)
        for _ in range(_HOPS):
            spread = start.lerp(self.hop(spread, graph), self.alpha)
        return self._shares(spread + 1e-12 * self.prior)

    def _shares(self, mass: Tensor) -> Tensor:
        parts = []
        for target, part in zip(
            self.objective.targets, mass.split(self.objective.input_widths, 1), strict=True
        ):
            if target.classes is None:
                parts.append(part[:, :1] / part[:, 1:])
            else:
                parts.append((part / part.sum(1, keepdim=True))[:, -target.width :])
        return torch.cat(parts, dim=1).nan_to_num(0)


class CommonNeighbors(nn.Module):
    """Marks a link model that scores a pair by its count of common neighbours."""
