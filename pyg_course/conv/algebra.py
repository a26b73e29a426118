"""Matrices over a graph, written as on paper: `A + I`, `I - A / 2`, `mean(A)`, `norm(A + I)`.

None is ever built. Each is diag(receiver) A diag(sender) + diag(own), which one kernel applies.
On a sampled batch, degrees are those of the whole graph.
"""

from collections.abc import Hashable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from pyg_course.graph import Adjacency, Degrees
from pyg_course.kernels import Coefficients, reference
from pyg_course.kernels.launch import precise

Factor: TypeAlias = float | Tensor  # one number, which may be learned, or one for each node


class Diagonal:
    """`I`, times a number."""

    def __init__(self, scale: Factor) -> None:
        self.scale = scale

    def times(self, factor: Factor) -> "Diagonal":
        """As `*`, which `torch.compile` cannot follow if the factor is a tensor."""
        return Diagonal(self.scale * factor)

    __mul__ = __rmul__ = times

    def __truediv__(self, divisor: Factor) -> "Diagonal":
        return self * (1 / divisor)

    def __neg__(self) -> "Diagonal":
        return self * -1


I = Diagonal(1)  # noqa: E741


class Operator:
    """The adjacency matrix A, or what sums with `I`, products with numbers, `norm` and `mean` make of it."""

    key: Hashable | None = "A"  # the expression, under which its factors are kept; None if one is learned
    sender: Tensor | None = None
    receiver: Factor | None = None
    own: Factor | None = None
    skip_loops = False  # A's own diagonal is left out
    averages = False  # it divides by the degrees, as `aggr="mean"` otherwise would
    is_local = False  # its degrees are those of the edges at hand, so a sample of them needs no scaling up

    def __init__(self, graph: Adjacency, dtype: torch.dtype, is_bipartite: bool = False) -> None:
        self.graph, self.dtype, self.is_bipartite = (
            graph,
            precise(dtype),
            is_bipartite,
        )

    def __add__(self, other: Diagonal) -> "Operator":
        if not isinstance(other, Diagonal):
            raise TypeError("only a multiple of I can be added to A; apply two operators with two layers")
        return self._then("+", other.scale, own=other.scale if self.own is None else self.own + other.scale)

    def __mul__(self, factor: Factor) -> "Operator":
        own = None if self.own is None else self.own * factor
        return self._then("*", factor, receiver=_times(self.receiver, factor), own=own)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Diagonal) -> "Operator":
        return self + -other

    def __rsub__(self, other: Diagonal) -> "Operator":
        return -self + other

    def __truediv__(self, divisor: Factor) -> "Operator":
        return self * (1 / divisor)

    def __neg__(self) -> "Operator":
        return self * -1

    def with_one_loop(self) -> "Operator":
        """A + I, except that a node which has a loop keeps just that one."""
        if self.key != "A":
            raise TypeError("with_one_loop() applies to A itself")
        return self._then("loop", skip_loops=True, own=self._degrees("senders").loop)

    def coefficients(self, reduction: str | None) -> Coefficients:
        """For a sum of messages that gives this operator, or under a plain mean, this over the edge counts."""
        key = None if self.key is None else (self.key, self.dtype, reduction)
        return self.graph.derived(key, lambda: self._coefficients(reduction))

    def _coefficients(self, reduction: str | None) -> Coefficients:
        graph, receiver = self.graph, self._per_receiver(self.receiver)
        if reduction == "mean" and not self.averages:
            receiver = _times(receiver, 1 / graph.edges_in().clamp(min=1).to(self.dtype))
        elif reduction in ("sum", "mean") and graph.whole is not None and not self.is_local:
            # A node's edges in the whole graph over its edges here: this makes a sampled sum unbiased.
            edges_in = graph.whole.table[: graph.num_receivers, 0].to(self.dtype)
            receiver = _times(receiver, edges_in / graph.edges_in().clamp(min=1))
        return Coefficients(
            graph.edge_weight, self.sender, receiver, self._per_receiver(self.own), self.skip_loops
        )

    def _per_receiver(self, factor: Factor | None) -> Any:
        count = self.graph.num_receivers
        if isinstance(factor, Tensor):
            return factor.expand(count) if factor.numel() == 1 else factor[:count]
        return None if factor is None else self.graph.edge_index.new_full((count,), factor, dtype=self.dtype)

    def _then(self, step: str, number: Factor = 0, **changes: Any) -> "Operator":
        result = Operator(self.graph, self.dtype)
        result.__dict__.update(self.__dict__ | changes)
        result.key = None if self.key is None or isinstance(number, Tensor) else (self.key, step, number)
        return result

    def _degrees(self, side: str) -> Degrees:
        graph = self.graph
        if side == "senders" and self.is_bipartite:
            raise ValueError(
                "this normalisation needs the in-degree of each sender, which a bipartite graph lacks"
            )
        if graph.whole is None and (side == "receivers" or graph.num_senders == graph.num_receivers):
            return graph.own_degrees()
        if (degrees := graph.derived("whole degrees", graph.whole_degrees)) is None:
            raise ValueError(
                "this normalisation needs the whole graph's degrees, which are not known for these edges and "
                "weights; store the weights as data.edge_weight before building the loader, and pass batch.edge_weight"
            )
        return degrees

    def _inverse_row_sums(self, power: float, degrees: Degrees) -> Tensor:
        """D^-power, and 0 (with a gradient of 0) for an empty row."""
        graph = self.graph
        if graph.edge_weight is not None:
            _require_nonnegative(graph.edge_weight)
        if self.sender is None and self.receiver is None:
            sums = (degrees.others if self.skip_loops else degrees.plain).to(self.dtype)
        elif graph.whole is None:
            weights = self._coefficients(None).per_edge(graph.edge_index, self.dtype)
            sums = reference.scatter(weights, graph.edge_index[1], graph.num_receivers, dim=0)
        else:
            raise ValueError("on a batch, only A and its sums with I can be normalised")
        sums = sums if self.own is None else sums + self.own
        return sums.masked_fill(sums == 0, torch.inf).pow(-power)


def norm(matrix: Operator) -> Operator:
    """D^-½ M D^-½, where D holds the row sums of M."""
    degrees = matrix._degrees("senders")

    def factors() -> dict[str, Any]:
        root = matrix._inverse_row_sums(0.5, degrees)
        own = None if matrix.own is None else matrix.own * root * root
        return {"sender": _times(matrix.sender, root), "receiver": _times(matrix.receiver, root), "own": own}

    return matrix._then(
        "norm", **matrix.graph.derived(matrix.key and (matrix.key, matrix.dtype, "norm"), factors)
    )


def mean(matrix: Operator) -> Operator:
    """D⁻¹M, where D holds the row sums of M. A batch under weights of its own is divided by their sums."""
    graph = matrix.graph

    def factors() -> dict[str, Any]:
        whole = graph.whole_degrees()
        inverse = matrix._inverse_row_sums(1, whole or graph.own_degrees())
        own = None if matrix.own is None else matrix.own * inverse
        return {"receiver": _times(matrix.receiver, inverse), "own": own, "is_local": whole is None}

    return matrix._then(
        "mean", averages=True, **graph.derived(matrix.key and (matrix.key, matrix.dtype, "D"), factors)
    )


def _times(factor: Any, other: Any) -> Any:
    return other if factor is None else factor * other


def _require_nonnegative(weight: Tensor) -> None:
    message = "this layer divides by sums of edge weights, so they must be finite and not negative"
    if torch.compiler.is_compiling():
        torch._assert_async(((weight >= 0) & (weight < torch.inf)).all(), message)
    elif not torch.jit.is_tracing():
        valid = torch.func.debug_unwrap((weight >= 0) & (weight < torch.inf))  # under vmap, of every sample
        if not valid.all():
            raise ValueError(message)
