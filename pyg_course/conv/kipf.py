from typing import Any, Literal, get_args

from torch import Tensor

from pyg_course.conv.algebra import I, Operator, norm
from pyg_course.conv.arguments import Size
from pyg_course.conv.operator import OperatorConv, OperatorPassing
from pyg_course.graph import GraphLike

SelfLoops = Literal["before", "after", "both"]


class KipfConv(OperatorConv):
    """Each message is divided by the roots of the degrees at both its ends.

    With norm(M) = D^-½ M D^-½, where D holds the row sums of M, `self_loops` says where I is added:

        "before":  H = norm(A + I) X W + b          (PyG's GCNConv; a loop in A stands in for I's)
        "after":   H = (norm(A) + I) X W + b
        "both":    H = (norm(A + I) + I) X W + b

    Edge weights must not be negative, and the graph not bipartite. On a sampled batch, D is the whole
    graph's, and a node's sum is scaled by its edges there over its edges in the batch.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of the output.
        self_loops: One of the three forms above.
        bias: Whether to add b.
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E], `edge_weight` [E] → [..., N, out_channels].
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        self_loops: SelfLoops = "before",
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        if self_loops not in get_args(SelfLoops):
            raise ValueError(f"self_loops must be one of {get_args(SelfLoops)}, not {self_loops!r}")
        super().__init__(in_channels, out_channels, bias, **kwargs)
        self.self_loops = self_loops

    def operator(self, A: Operator) -> Operator:
        match self.self_loops:
            case "before":
                return norm(A.with_one_loop())
            case "after":
                return norm(A) + I
            case "both":
                return norm(A + I) + I


class KipfHop(OperatorPassing):
    """norm(A + I) X: `KipfConv` with no weights to learn, and like it on a sampled batch.

    Args:
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, width], `edge_index` [2, E], `edge_weight` [E] → [..., N, width].
    """

    def operator(self, A: Operator) -> Operator:
        return norm(A.with_one_loop())

    def forward(
        self, x: Tensor, edge_index: GraphLike, edge_weight: Tensor | None = None, size: Size = None
    ) -> Tensor:
        return self.convolve(self.read(x, edge_index, edge_weight, size))
