"""One `MessagePassing` layer per aggregation. Nodes are rows, and `A[i, j]` weighs the edge j → i."""

from pyg_course.conv.attention import AttentionConv
from pyg_course.conv.diagonal import DiagonalConv
from pyg_course.conv.kipf import KipfConv, KipfHop
from pyg_course.conv.max_min import MaxConv, MinConv
from pyg_course.conv.mean import MeanConv
from pyg_course.conv.node_edge import NodeEdgeConv
from pyg_course.conv.operator import OperatorConv
from pyg_course.conv.residual import ResidualConv
from pyg_course.conv.self_weight import SelfWeightConv
from pyg_course.conv.stock import accelerate
from pyg_course.conv.sum import SumConv

__all__ = [
    "AttentionConv",
    "DiagonalConv",
    "KipfConv",
    "KipfHop",
    "MaxConv",
    "MeanConv",
    "MinConv",
    "NodeEdgeConv",
    "OperatorConv",
    "ResidualConv",
    "SelfWeightConv",
    "SumConv",
    "accelerate",
]
