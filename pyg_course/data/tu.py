"""Folders in the format of the TU graph collection."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.io import read_tu_data

from pyg_course.columns import Columns
from pyg_course.data.graphs import DEFAULT_COLUMNS
from pyg_course.data.labels import read_targets
from pyg_course.data.molecules import NamedGraphs
from pyg_course.data.schema import Schema
from pyg_course.data.tables import Table
from pyg_course.errors import InputError

STRUCTURE = ("A", "graph_indicator", "node_labels", "node_attributes", "edge_labels", "edge_attributes")


def read_tu(
    folder: str | os.PathLike[str], columns: Columns = DEFAULT_COLUMNS, schema: Schema | None = None
) -> NamedGraphs:
    """Read NAME_A.txt and its companions from `folder` or its `raw` subfolder. Ids count from 1."""
    found = [*Path(folder).glob("*_A.txt"), *Path(folder).glob("raw/*_A.txt")]
    if len(found) != 1:
        raise InputError(
            f"{folder} holds {len(found)} files named NAME_A.txt. Give the folder of one TU data set."
        )
    prefix = str(found[0]).removesuffix("A.txt")
    try:
        parts = {part: _lines(prefix, part) for part in (*STRUCTURE, "graph_labels", "graph_attributes")}
        graphs = _graphs(parts)
    except (ValueError, RuntimeError, IndexError, OSError) as error:
        raise InputError(f"{folder} is not a valid TU data set: {error}. Check its files.") from None
    widths = graphs[0].num_node_features, graphs[0].num_edge_features
    if schema and widths != (schema.num_features, schema.num_edge_features):
        raise InputError(
            f"{folder} gives {widths[0]} node and {widths[1]} edge features, but the model was "
            f"trained with {schema.num_features} and {schema.num_edge_features}. "
            "Give data with the same labels and attributes."
        )

    notes = [f"{len(graphs):,} graphs from {folder}, with {widths[0]} node and {widths[1]} edge features."]
    targets = schema.targets if schema else []
    labels = np.full((len(graphs), len(targets)), np.nan, dtype=np.float32)
    part = "graph_labels" if parts["graph_labels"] else "graph_attributes"
    if parts[part]:
        if len(parts[part]) != len(graphs):
            raise InputError(
                f"{prefix}{part}.txt has {len(parts[part])} lines. It needs {len(graphs)}, one a graph."
            )
        frame = pd.DataFrame([line.split(",") for line in parts[part]])
        frame.columns = ["y"] if frame.shape[1] == 1 else [f"y{i}" for i in frame.columns]
        task = columns.task or ("classification" if part == "graph_labels" else "regression")
        columns = replace(columns, target=list(frame.columns), task=task)
        table = Table(frame, label=f"{prefix}{part}.txt")
        targets, _, labels = read_targets(table, columns, schema)
        notes += table.notes
    if targets:
        for row, graph in enumerate(graphs):
            graph.y = torch.tensor(labels[row : row + 1])
    rows = np.arange(len(graphs))
    schema = schema or Schema(columns, targets, num_features=widths[0], num_edge_features=widths[1])
    return NamedGraphs(graphs, (rows + 1).astype(str).astype(object), rows, None, None, schema, notes)


def _lines(prefix: str, part: str) -> list[str]:
    path = Path(f"{prefix}{part}.txt")
    return (
        [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()] if path.exists() else []
    )


def _graphs(parts: dict[str, list[str]]) -> list[Data]:
    owner = np.array(parts["graph_indicator"], dtype=np.int64)
    if not len(owner) or owner[0] != 1 or not np.isin(np.diff(owner), (0, 1)).all():
        raise ValueError(
            "NAME_graph_indicator.txt must number the graphs 1, 2, 3, ... in order, a line a node"
        )
    if not parts["node_labels"] and not parts["node_attributes"]:
        parts = parts | {"node_attributes": ["1"] * len(owner)}
    for part, like in zip(STRUCTURE[2:], ("graph_indicator", "graph_indicator", "A", "A"), strict=True):
        if parts[part] and len(parts[part]) != len(parts[like]):
            raise ValueError(f"NAME_{part}.txt and NAME_{like}.txt differ in length")
    # PyG drops a last line without a line break and takes the folder's name for a pattern: give it copies.
    with tempfile.TemporaryDirectory() as clean:
        for part in filter(parts.get, STRUCTURE):
            Path(clean, f"tu_{part}.txt").write_text("\n".join(parts[part]) + "\n")
        data, slices, _ = read_tu_data(clean, "tu")
    if not all(values.isfinite().all() for values in (data.x, data.edge_attr) if values is not None):
        raise ValueError("an attribute is NaN or infinite")

    nodes, edges = slices["x"].tolist(), slices["edge_index"].tolist()
    edges += edges[-1:] * (len(nodes) - len(edges))  # PyG's slices end at the last graph that has edges
    graphs = []
    for i in range(len(nodes) - 1):
        x, own = data.x[nodes[i] : nodes[i + 1]], slice(edges[i], edges[i + 1])
        edge_index = data.edge_index[:, own].clone()
        if ((edge_index < 0) | (edge_index >= len(x))).any():
            raise ValueError(f"NAME_A.txt joins graph {i + 1} to a node outside it")
        graphs.append(
            Data(x.clone(), edge_index, None if data.edge_attr is None else data.edge_attr[own].clone())
        )
    return graphs
