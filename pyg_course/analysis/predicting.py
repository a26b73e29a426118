"""Apply a saved model to new data."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import yaml

from pyg_course import GraphSet, InputError, runs
from pyg_course.analysis import predictors, steps
from pyg_course.analysis.calls import serves
from pyg_course.analysis.graph_table import PreparedGraphs
from pyg_course.analysis.links import best_links
from pyg_course.analysis.nodes import predict_nodes
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.analysis.requests import PredictRequest
from pyg_course.analysis.whole_graphs import read_graphs
from pyg_course.data import graph_writing, writing
from pyg_course.data.given_ids import with_given_ids
from pyg_course.data.graphs import read_node_table, read_pairs
from pyg_course.data.molecules import NamedGraphs
from pyg_course.data.named_graph import NamedGraph
from pyg_course.files import atomically
from pyg_course.runs.folder import MODEL, RECORD, is_among
from pyg_course.runs.memory import recognised
from pyg_course.runs.model_folder import Stored, reading_model
from pyg_course.runs.tables import prediction_table
from pyg_course.training import choose_device

log = logging.getLogger(__name__)
_GRAPHS_AT_ONCE = 10_000


@serves(PredictRequest)
def predict_from(run: str | Path, edges: Any = None, nodes: Any = None, **options: Any) -> pd.DataFrame:
    """The table of predictions.csv, from the model in the folder `run`, for this data; also written to `out`."""
    request = PredictRequest.of(edges=edges, nodes=nodes, **options)
    out = None if request.output.out is None else Path(request.output.out)
    if out:
        _check_out(out, Path(run), request)
    is_graph_file = out is not None and out.suffix.lower() in graph_writing.ENDINGS
    device = choose_device(request.output.device)
    with reading_model(run) as stored:
        predictor = predictors.restore(stored)
    for part in predictor.parts():  # out here, a device that is full is not put down to a damaged file
        if part.model is not None:
            part.model.to(device)
    if request.output.pairs is not None and stored.task != "links":
        raise InputError(
            f"--pairs needs a model from `pyg-course links`, but {run} is from `pyg-course {stored.task}`"
        )
    if stored.task != "graphs" and edges is None:
        raise InputError(f"{run} is from `pyg-course {stored.task}`, so it needs --edges")
    if stored.task == "graphs" and is_graph_file:
        raise InputError(f"{out} would hold one graph, but {run} predicts for many; write .csv or .parquet")

    named: Any
    if stored.task == "graphs":
        named = read_graphs(request.graphs, request.columns, stored.schema)
        table = _for_graphs(predictor, named)
    else:
        named = steps.read(request.graph, request.columns, stored.schema)
        table = _for_one_graph(predictor, stored, named.in_unit_weights(), request)
    if out:
        with atomically(out) as temporary:
            if is_graph_file:
                own = read_node_table(edges, nodes, request.columns, stored.schema)
                graph_writing.write_graph(named, own, table, temporary)
            else:
                writing.write_table(table, temporary)
        log.info("Saved %s predictions in %s", f"{len(table):,}", out)
    return with_given_ids(table, named.given_ids)


def _for_graphs(predictor: predictors.Predictor, graphs: NamedGraphs) -> pd.DataFrame:
    blocks = (
        slice(start, start + _GRAPHS_AT_ONCE) for start in range(0, len(graphs.graphs), _GRAPHS_AT_ONCE)
    )
    each = (PreparedGraphs(GraphSet(graphs.graphs[k]), graphs.smiles and graphs.smiles[k]) for k in blocks)
    return prediction_table(graphs, torch.cat([predictor.predict(block) for block in each]))


def _for_one_graph(
    predictor: predictors.Predictor, stored: Stored, named: NamedGraph, request: PredictRequest
) -> pd.DataFrame:
    state, graph = recognised(stored.state, named), PreparedGraph(named)
    if stored.task == "nodes":
        return prediction_table(named, predict_nodes(predictor, state, graph))
    if stored.task == "cluster":
        return runs.cluster_table(named, predictor.predict(graph).numpy())
    if request.output.pairs is None:
        return best_links(predictor, graph, stored.top)
    pairs = read_pairs(request.output.pairs, named, request.columns)
    return runs.link_table(named, pairs, predictor.predict(graph, pairs))


def _check_out(out: Path, run: Path, request: PredictRequest) -> None:
    if out.is_dir() or (out.exists() and not request.output.overwrite):
        raise InputError(f"{out} exists; choose another --out, or for a file pass --overwrite")
    if is_among(out, _files_behind(run, request)):
        raise InputError(f"{out} is an input of this command or of the run; choose another --out")
    if not out.name.lower().endswith(endings := writing.ENDINGS + graph_writing.ENDINGS):
        raise InputError(f"{out} has no ending that can be written; use one of {', '.join(endings)}")


def _files_behind(run: Path, request: PredictRequest) -> list[Any]:
    """The inputs, the model, the run's records and the tables that it was trained on."""
    files = [*vars(request.graph).values(), request.graphs.molecules, request.output.pairs]
    files += [
        run / name
        for name in (*MODEL, *(Path(name).name for name in MODEL), RECORD, "config.yaml", "metrics.json")
    ]
    with suppress(OSError, ValueError, yaml.YAMLError, AttributeError):
        files += map(yaml.safe_load((run / "config.yaml").read_bytes()).get, ("edges", "nodes", "molecules"))
    return files + (list(Path(request.graphs.tu).rglob("*_*.txt")) if request.graphs.tu else [])
