"""PyG's loaders for large graphs, without compiled add-ons."""

from pyg_course.sampling.cluster import cluster_loader
from pyg_course.sampling.neighbor import neighbor_loader

__all__ = ["cluster_loader", "neighbor_loader"]
