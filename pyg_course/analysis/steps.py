"""The steps with which every question begins and ends."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch_geometric.data import Data

from pyg_course import plots, runs
from pyg_course.analysis.predictors import Network, Predictor
from pyg_course.analysis.requests import GraphFiles, TrainingRequest
from pyg_course.columns import Columns
from pyg_course.data.graphs import NamedGraph, read_graph
from pyg_course.data.schema import Schema
from pyg_course.runs.result import Result
from pyg_course.settings import warn_if_idle

log = logging.getLogger(__name__)


def claim_folder(request: TrainingRequest) -> runs.RunFolder:
    groups = [getattr(request, name) for name in request.groups()]
    return runs.open_folder(request.command, f"pyg-course {request.command}", *groups, {"seed": 0})


def read(files: GraphFiles, columns: Columns, schema: Schema | None = None) -> NamedGraph:
    graph = read_graph(files.edges, files.nodes, columns, schema).in_unit_weights()
    log.info("\n".join(graph.notes))
    return graph


def without_labels(graph: NamedGraph) -> NamedGraph:
    data = graph.data
    return replace(
        graph, data=Data(data.x, data.edge_index, edge_weight=data.edge_weight, num_nodes=data.num_nodes)
    )


def announce(candidates: Sequence[Predictor], request: TrainingRequest, folder: runs.RunFolder) -> None:
    """Name the settings that none of them uses, and record their loader, so that the config repeats the run."""
    networks = [c.settings for c in candidates if isinstance(c, Network) and not c.is_baseline]
    warn_if_idle(request.settings, networks, request.command)
    if request.command != "graphs":
        folder.config["loader"] = networks[0].loader
        log.info("Training with the %s loader on %s.", networks[0].loader, folder.device)


def present(folder: runs.RunFolder, result: Result, colours: np.ndarray | None = None) -> Result:
    """Save the result, and only then draw its pictures and write the report."""
    runs.save(folder, result)
    folder.draw("embedding.png", plots.embeddings, {"Learned embedding": result.embedding}, colours)
    runs.write_report(folder, result)
    return result
