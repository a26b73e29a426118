"""Graph structures that the layers take."""

from pyg_course.graph.adjacency import Adjacency, GraphLike
from pyg_course.graph.degrees import Degrees, WholeGraph
from pyg_course.graph.line import LineGraph, line_graph
from pyg_course.graph.sampled_index import SampledIndex
from pyg_course.graph.sparse_features import Features, SparseFeatures

__all__ = [
    "Adjacency",
    "Degrees",
    "Features",
    "GraphLike",
    "LineGraph",
    "SampledIndex",
    "SparseFeatures",
    "WholeGraph",
    "line_graph",
]
