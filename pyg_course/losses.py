"""Losses on embeddings and on unlabelled nodes."""

from __future__ import annotations

from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional

from pyg_course import kernels
from pyg_course.conv.base import FusedPassing
from pyg_course.graph import Adjacency, GraphLike

PairForm = Literal["dot", "coordinate"]


class PairLoss(FusedPassing):
    """Raises the dot products of positive pairs and lowers those of negative pairs:

        L = − mean over positives of log σ(zᵢ · zⱼ) − mean over negatives of log σ(−zᵢ · zⱼ)

    Call `loss(z, y)` to pair rows by class (rows with a negative label take no part), or
    `loss(z, positive=..., negative=...)` with two `[2, P]` tensors of row numbers. `z` must be signed:
    after a ReLU or a log-softmax no dot product is negative. Above `max_pairs` pairs of a kind,
    that many are drawn at random at each call.

    On a sampled batch, pass the seeds' rows.

    Args:
        form: "coordinate" takes log σ of each coordinate's product and adds those up. That is not a function
            of the dot product; on log-probabilities it acts as a penalty on confidence.
        max_pairs: Most pairs of each kind that are made from labels.
        offset: Subtracted from each product.
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `z` [..., N, width], and `y` [N] or two of [2, P] → [...].
    """

    takes_weights = False

    def __init__(
        self, form: PairForm = "dot", max_pairs: int = 50_000, offset: float = 0.0, **kwargs: Any
    ) -> None:
        if form not in get_args(PairForm) or max_pairs < 1:
            raise ValueError(f"form must be one of {get_args(PairForm)} and max_pairs at least 1")
        super().__init__(**kwargs)
        self.form, self.max_pairs, self.offset = form, max_pairs, offset
        self.explain = False  # a model's edge masks are not about these pairs

    def forward(
        self, z: Tensor, y: Tensor | None = None, *, positive: GraphLike = None, negative: GraphLike = None
    ) -> Tensor:
        if (y is None) == (positive is None) or (positive is None) != (negative is None):
            raise ValueError("give either labels y, or both positive and negative pairs")
        if y is not None:
            if y.shape != z.shape[-2:-1]:
                raise ValueError(
                    f"y must have one label for each of the {z.size(-2)} rows of z, not {list(y.shape)}"
                )
            positive, negative = self.pairs(y)
        return self._mean(z, positive, 1) + self._mean(z, negative, -1)

    def _mean(self, z: Tensor, pairs: GraphLike, sign: int) -> Tensor:
        z, _, graph, _ = self.read(z, pairs)
        if self.form == "dot" and self.reduction == "sum" and self.fuses(z):
            total = self.message_and_aggregate(graph, z, sign)
        else:
            total = self.send(graph, z, z, sign=sign).sum((-2, -1))
        return total / max(graph.num_edges, 1)

    def message(self, x_i: Tensor, x_j: Tensor, sign: int) -> Tensor:
        product = (x_i * x_j).sum(-1, keepdim=True) if self.form == "dot" else x_i * x_j
        return -functional.logsigmoid(sign * (product - self.offset))

    def message_and_aggregate(self, graph: Adjacency, z: Tensor, sign: Any) -> Tensor:
        return functional.softplus(-sign * (kernels.edge_dot(z, *graph.rows_for(z)) - self.offset)).sum()

    def pairs(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Same-class and different-class pairs of rows, each unordered pair once or a uniform sample."""
        rows = (y >= 0).nonzero()[:, 0]
        labels, order = y[rows].sort(stable=True)
        rows, place = rows[order], torch.arange(len(rows), device=y.device)
        class_start = torch.searchsorted(labels, labels)
        # In class order, a row pairs with the rows before it: its class's, and those of earlier classes.
        same = self._earlier(class_start, place - class_start)
        different = self._earlier(torch.zeros_like(place), class_start)
        return rows[same], rows[different]

    def _earlier(self, first: Tensor, count: Tensor) -> Tensor:
        """Pairs of each place k with `first[k]` and the `count[k] - 1` places after that."""
        ends, total = count.cumsum(0), int(count.sum())
        if total <= self.max_pairs:
            number = torch.arange(total, device=count.device)
        else:
            number = torch.randint(total, (self.max_pairs,), device=count.device)
        place = torch.searchsorted(ends, number, right=True)
        return torch.stack([place, first[place] + number - (ends - count)[place]])


def consistency_loss(views: list[Tensor], temperature: float) -> Tensor:
    """Squared distance of each noisy pass's class probabilities from their sharpened mean (as in GRAND)."""
    # Classes go before nodes because a softmax along a short last axis is several times slower.
    probabilities = torch.stack([view.t() for view in views]).softmax(1)
    goal = (probabilities.detach().mean(0).log() / temperature).softmax(0)
    return (probabilities - goal).square().sum(1).mean()
