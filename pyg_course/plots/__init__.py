"""Figures from arrays. The plotting libraries load when the first one is drawn."""

from pyg_course.plots.canvas import class_names
from pyg_course.plots.charts import comparison, learning_curves, precision_recall, predicted_against_true
from pyg_course.plots.drawings import adjacency_matrix, animation, groups, large_graph
from pyg_course.plots.projections import embeddings

__all__ = [
    "adjacency_matrix",
    "animation",
    "class_names",
    "comparison",
    "embeddings",
    "groups",
    "large_graph",
    "learning_curves",
    "precision_recall",
    "predicted_against_true",
]
