"""The steps with which every question begins and ends."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from torch_geometric.data import Data

from pyg_course import plots, runs
from pyg_course.analysis.contest import Entry
from pyg_course.analysis.predictors import Network
from pyg_course.analysis.requests import GraphFiles, TrainingRequest
from pyg_course.columns import Columns
from pyg_course.data.given_ids import with_given_ids
from pyg_course.data.graphs import read_graph
from pyg_course.data.named_graph import NamedGraph
from pyg_course.data.schema import Schema
from pyg_course.runs.folder import HELD_OUT, RESULTS
from pyg_course.runs.result import Result
from pyg_course.settings import warn_if_idle

log = logging.getLogger(__name__)


def claim_folder(request: TrainingRequest) -> runs.RunFolder:
    groups = [getattr(request, name) for name in request.groups()]
    results = (*RESULTS, *[HELD_OUT] * hasattr(request, "labels"))
    return runs.open_folder(
        request.command, f"pyg-course {request.command}", *groups, {"seed": 0}, results=results
    )


def read(
    files: GraphFiles, columns: Columns, schema: Schema | None = None, question: str | None = None
) -> NamedGraph:
    """For training, with the weights in their typical unit."""
    graph = read_graph(files.edges, files.nodes, columns, schema, question)
    log.info("\n".join(graph.notes))
    return graph if schema else graph.in_unit_weights()


def without_labels(graph: NamedGraph) -> NamedGraph:
    data = graph.data
    return replace(
        graph,
        data=Data(
            data.x,
            data.edge_index,
            edge_weight=data.edge_weight,
            num_nodes=data.num_nodes,
            is_target=data.get("is_target"),
        ),
    )


def announce(entries: Sequence[Entry], request: TrainingRequest, folder: runs.RunFolder) -> None:
    """Name the settings that no network uses, and record their loader, so that the config repeats the run."""
    networks = [each.settings for each, _ in entries if isinstance(each, Network)]
    warn_if_idle(request.settings.keys() - {"seed", "device"}, networks, request.command)
    if request.command != "graphs" and networks:
        folder.config["loader"] = networks[0].loader
        log.info("Training with the %s loader on %s.", networks[0].loader, folder.device)


def present(folder: runs.RunFolder, result: Result, colours: np.ndarray | None = None) -> Result:
    """Draw the pictures and write the report of a result that is saved. It is returned with the user's own ids."""
    title = "Learned embedding" if result.history else "Places in the graph"
    folder.draw("embedding.png", plots.embeddings, {title: result.embedding}, colours)
    report = runs.write_report(folder, result)
    given = result.grounds.named.given_ids if result.grounds else {}
    return replace(
        result,
        predictions=with_given_ids(result.predictions, given),
        held_out_rows=None if result.held_out_rows is None else with_given_ids(result.held_out_rows, given),
        ids=with_given_ids(pd.DataFrame({"id": result.ids}), given)["id"].to_numpy(),
        report=report,
        grounds=None,  # which would keep the graph alive
    )
