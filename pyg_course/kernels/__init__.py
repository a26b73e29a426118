"""The fused operations, with their gradients. They see plain tensors only."""

from pyg_course.kernels.dropout import dropout, dropout_mask
from pyg_course.kernels.extremum import extremum
from pyg_course.kernels.launch import has_kernels, is_transformed
from pyg_course.kernels.linear import linear
from pyg_course.kernels.rows import Rows, compress
from pyg_course.kernels.softmax_sum import Scoring, additive, attention, head_scores
from pyg_course.kernels.weighted_sum import Coefficients, edge_dot, weighted_sum

__all__ = [
    "Coefficients",
    "Rows",
    "Scoring",
    "additive",
    "attention",
    "compress",
    "dropout",
    "dropout_mask",
    "edge_dot",
    "extremum",
    "has_kernels",
    "head_scores",
    "is_transformed",
    "linear",
    "weighted_sum",
]
