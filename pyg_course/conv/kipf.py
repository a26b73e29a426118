from typing import Literal, get_args

import torch
from torch import Tensor

from pyg_course.conv.aggregating import Aggregating, AggregatingConv, ones
from pyg_course.conv.base import is_pair
from pyg_course.graph import Adjacency, Degrees, Features, GraphLike
from pyg_course.graph.degrees import inverse_power
from pyg_course.kernels import Coefficients

SelfLoops = Literal["before", "after", "both"]


class KipfConv(AggregatingConv):
    """Each message is divided by the roots of the degrees at both its ends.

    With norm(M) = D^-½ M D^-½, where D holds the row sums of M, `self_loops` says where I is added:

        "before":  H = norm(A + I) X W + b          (PyG's GCNConv; a loop in A stands in for I's)
        "after":   H = (norm(A) + I) X W + b
        "both":    H = (norm(A + I) + I) X W + b

    Shapes: `x` [N, in_channels] → [N, out_channels]. Edge weights must not be negative.
    """

    def __init__(
        self, in_channels: int, out_channels: int, self_loops: SelfLoops = "before", bias: bool = True
    ) -> None:
        if self_loops not in get_args(SelfLoops):
            raise ValueError(f"self_loops must be one of {get_args(SelfLoops)}, not {self_loops!r}")
        super().__init__(in_channels, out_channels, bias)
        self.self_loops = self_loops

    def forward(self, x: Features, edge_index: GraphLike, edge_weight: Tensor | None = None) -> Tensor:
        if is_pair(x):
            raise ValueError("KipfConv needs the in-degree of each sender, which a bipartite graph lacks")
        features, graph = self.read(x, edge_index, edge_weight)
        return self.convolve(features, graph, normalised(graph, self.self_loops, features.dtype))


class KipfHop(Aggregating):
    """norm(A + I) X: `KipfConv`'s operator with no weights to learn."""

    def forward(self, x: Tensor, edge_index: GraphLike, edge_weight: Tensor | None = None) -> Tensor:
        x, graph = self.read(x, edge_index, edge_weight)
        return self.gather(x, graph, normalised(graph, "before", x.dtype))


def normalised(graph: Adjacency, self_loops: SelfLoops, dtype: torch.dtype) -> Coefficients:
    return graph.derived((self_loops, dtype), lambda: _normalised(graph, self_loops, dtype))


def _normalised(graph: Adjacency, self_loops: SelfLoops, dtype: torch.dtype) -> Coefficients:
    if graph.edge_weight is not None:
        _require_nonnegative(graph.edge_weight)
    degrees, receivers = _sender_degrees(graph), graph.num_receivers
    if self_loops == "before":
        root = inverse_power(degrees.looped, 0.5, dtype)
        own = degrees.loop * root * root
    elif self_loops == "after":
        root = inverse_power(degrees.plain, 0.5, dtype)
        own = ones(graph)
    else:
        root = inverse_power(degrees.plain + 1, 0.5, dtype)
        own = root * root + 1
    return Coefficients(graph.edge_weight, root, root[:receivers], own[:receivers], self_loops == "before")


def _sender_degrees(graph: Adjacency) -> Degrees:
    if graph.whole is None and graph.num_senders == graph.num_receivers:
        return graph.own_degrees()
    degrees = graph.whole_degrees()
    if degrees is None:
        raise ValueError(
            "Kipf's normalisation needs the whole graph's degrees, which are not known for these edges and "
            "weights; store the weights as data.edge_weight before building the loader, and pass batch.edge_weight"
        )
    return degrees


def _require_nonnegative(weight: Tensor) -> None:
    valid = ((weight >= 0) & weight.isfinite()).all()
    message = (
        "Kipf's normalisation takes the root of degrees, so edge weights must be finite and not negative"
    )
    if torch.compiler.is_compiling():
        torch._assert_async(valid, message)
    elif not valid:
        raise ValueError(message)
