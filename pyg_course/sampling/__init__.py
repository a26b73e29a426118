"""PyG's loaders for large graphs, without compiled add-ons."""

from pyg_course.sampling.cluster import cluster_loader
from pyg_course.sampling.loaders import link_neighbor_loader, neighbor_loader

__all__ = ["cluster_loader", "link_neighbor_loader", "neighbor_loader"]
