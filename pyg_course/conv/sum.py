from pyg_course.conv.algebra import I, Operator
from pyg_course.conv.operator import OperatorConv


class SumConv(OperatorConv):
    """Each node adds up its neighbours and itself, so the output grows with the degree:

        H = (A + I) X W + b

    On a sampled batch, a node's sum is scaled by its edges in the whole graph over its edges in the batch.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of the output.
        bias: Whether to add b.
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E], `edge_weight` [E] → [..., N, out_channels].
    """

    def operator(self, A: Operator) -> Operator:
        return A + I
