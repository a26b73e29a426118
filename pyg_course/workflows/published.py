"""The public graphs of the scripts, in the form that runs take."""

from dataclasses import replace

import numpy as np
from torch_geometric.data import Data

from pyg_course.data.graphs import NamedGraph, read_graph
from pyg_course.data.planetoid import CLASS_NAMES, dataset_name, load_planetoid
from pyg_course.targets import Target


def named(data: Data, target: Target) -> NamedGraph:
    graph = read_graph(data)
    return replace(graph, schema=replace(graph.schema, targets=[target]))


def planetoid(name: str, root: str | None) -> NamedGraph:
    return named(load_planetoid(name, root), Target("topic", CLASS_NAMES[dataset_name(name)]))


def class_names(graph: NamedGraph) -> np.ndarray:
    """Each node's true class."""
    return np.array(graph.schema.targets[0].classes, dtype=object)[graph.data.y[:, 0].long()]
