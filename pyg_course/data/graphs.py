"""One graph, from a user's edge list and node table to `Data`."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from pyg_course.columns import Columns
from pyg_course.data import networks
from pyg_course.data.edges import EdgeList, merge_edges, read_edge_list, read_weights
from pyg_course.data.features import encode_features, fit_features
from pyg_course.data.labels import SPLIT_NAMES, read_split, read_targets
from pyg_course.data.layout import name_key
from pyg_course.data.schema import Schema
from pyg_course.data.tables import Source, Table, listed
from pyg_course.data.tensors import MASKS, read_data
from pyg_course.errors import InputError

ID_NAMES = ("node id", "id", "node", "vertex", "node name", "index", "name")
DEFAULT_COLUMNS = Columns()


@dataclass
class NamedGraph:
    """A graph and what `Data` cannot hold. `ids[i]` names node i; `notes` say what reading did."""

    data: Data
    ids: np.ndarray
    schema: Schema
    notes: list[str]


def read_graph(
    edges: Any, nodes: Source | None = None, columns: Columns = DEFAULT_COLUMNS, schema: Schema | None = None
) -> NamedGraph:
    """Read a graph. Nodes come in the node table's order, then those found only in the edge list.

    Args:
        edges: A path, a DataFrame, a networkx graph or a PyG `Data`.
        nodes: The node table. For a networkx graph or file, it replaces the node attributes.
        columns: Which column is what.
        schema: A trained model's. Nothing is then fitted, and the targets may be absent.
    """
    if isinstance(edges, Data):
        if nodes is not None:
            raise InputError("A Data brings its own x and y. Leave out the node table, or give an edge list.")
        data, schema, notes = read_data(edges, columns, schema)
        return NamedGraph(data, np.arange(data.num_nodes).astype(str).astype(object), schema, notes)

    trained = schema.columns if schema else DEFAULT_COLUMNS
    edge_list, table, network_ids = _open(edges, nodes, columns, trained)
    if schema:
        columns = replace(columns, directed=trained.directed)
    else:
        _check_ignored(columns, edge_list.table, table)
    weight_column, weights = _weights(edge_list, columns, schema)

    ids, ends, id_column = edge_list.ids, edge_list.ends, None
    if table:
        id_column = table.choose(columns.id, "--id", trained.id, *ID_NAMES) or _first_free(table, columns)
        ids = pd.unique(np.concatenate([_node_ids(table, id_column, edge_list), ids, network_ids]))
        ends = pd.Index(ids, dtype=object).get_indexer(edge_list.ids).astype(np.int32)[ends]
    edge_index, edge_weight, edge_note = merge_edges(ends, weights, columns.directed)
    data = Data(
        x=torch.empty(len(ids), 0), edge_index=edge_index, edge_weight=edge_weight, num_nodes=len(ids)
    )

    first, second = edge_list.end_columns
    found = replace(columns, id=id_column, from_column=first, to_column=second, weight_column=weight_column)
    fitted = schema or Schema(found, weighted=weights is not None)
    if table:
        fitted = _add_node_table(data, table, found, schema)
    elif fitted.num_features:
        raise InputError("The model was trained with node features. Give the node table with --nodes.")
    elif fitted.targets:
        data.y = torch.full((len(ids), len(fitted.targets)), torch.nan)
    elif columns.target or columns.split_column:
        raise InputError("--target and --split-column name columns of the node table. Give it with --nodes.")

    weighted_by = f", weighted by {weight_column!r}" if weight_column else ""
    notes = [f"{len(ids):,} nodes; {edge_note}. Edges join {first!r} to {second!r}{weighted_by}."]
    if unused := [name for name in edge_list.table.names if name not in (first, second, weight_column)]:
        notes.append(f"Edge columns left out: {listed(unused)}. --weight-column names one to use as weights.")
    if table and len(ids) > table.size:
        notes.append(
            f"{len(ids) - table.size:,} nodes are not in the node table, so their features are filled in: "
            f"{listed(ids[table.size :], 3)}."
        )
    return NamedGraph(data, ids, fitted, notes + edge_list.table.notes + (table.notes if table else []))


def read_pairs(source: Source, graph: NamedGraph, columns: Columns = DEFAULT_COLUMNS) -> torch.Tensor:
    """Pairs of the graph's ids as node numbers [2, P], in the file's order and with its repeats."""
    # The same flags serve the edge list, so the pairs are not required to have the columns that they name.
    hints = columns if columns.from_column or columns.to_column else graph.schema.columns
    pairs = read_edge_list(source, Columns(header=columns.header), hints, "the table of pairs")
    ends = pd.Index(graph.ids, dtype=object).get_indexer(pairs.ids)[pairs.ends]
    for row, side in np.argwhere(ends.T < 0)[:1]:
        remedy = "Add it to the node table, or delete the pair"
        remedy += ". If this is a header, pass --header" if row == 0 else ""
        problem = f"{pairs.ids[pairs.ends[side, row]]!r} is not a node of the graph. {remedy}."
        raise pairs.table.error(row, pairs.end_columns[side], problem)
    return torch.from_numpy(ends.astype(np.int64))


def _open(
    edges: Any, nodes: Source | None, columns: Columns, trained: Columns
) -> tuple[EdgeList, Table | None, np.ndarray]:
    """The edge list, the node table and, for a networkx graph, its nodes, some of which may be in neither."""
    edge_label, node_label = "the edge table", "the node table"
    network_ids, notes = np.empty(0, dtype=object), []
    if isinstance(edges, str | os.PathLike) and networks.network_format(Path(edges)):
        edge_label, node_label = f"the edge list of {edges}", f"the node list of {edges}"
        edges = networks.read_network(Path(edges))
    if not isinstance(edges, str | os.PathLike | pd.DataFrame):
        if not hasattr(edges, "is_multigraph"):
            raise InputError(f"Edges are a path, a DataFrame, a networkx graph or a Data, not {type(edges)}.")
        if edges.is_directed() and not (columns.directed or trained.directed):
            notes.append("The graph's edges have directions, which are used only with --directed.")
        edges, attributes = networks.network_tables(edges)
        network_ids = attributes[networks.ID].to_numpy(dtype=object)
        if nodes is None:
            nodes = attributes
    edge_list = read_edge_list(edges, columns, trained, edge_label)
    edge_list.table.notes += notes
    expected = [columns.id, trained.id, *columns.target, *trained.target, *ID_NAMES, *SPLIT_NAMES]
    return edge_list, None if nodes is None else Table(nodes, node_label, expected), network_ids


def _check_ignored(columns: Columns, edges: Table, nodes: Table | None) -> None:
    for name in columns.ignore:
        if not edges.find(name):
            (nodes or edges).require(name, "Check --ignore.")


def _weights(
    edges: EdgeList, columns: Columns, schema: Schema | None
) -> tuple[str | None, np.ndarray | None]:
    if schema and not schema.weighted:
        return None, None
    name, weights = read_weights(edges, columns, schema.columns if schema else DEFAULT_COLUMNS)
    if schema and weights is None:
        raise InputError(
            f"The model was trained with edge weights, but {edges.table.label} has no column "
            f"{schema.columns.weight_column or 'weight'!r}. Add it, or name another with --weight-column."
        )
    return name, weights


def _first_free(table: Table, columns: Columns) -> str:
    taken = [table.find(name) for name in (*columns.target, columns.split_column)]
    for name in table.names:
        if name not in taken:
            return name
    raise InputError(f"{table.label} has no column of node ids. Add one, and name it with --id.")


def _node_ids(table: Table, name: str, edges: EdgeList) -> np.ndarray:
    """The id column's cells, if they are distinct and are the ids that the edges use."""
    ends = pd.Index(edges.ids, dtype=object)
    ids = table.text(name)
    matched = int(ends.isin(ids).sum())
    if matched <= len(ends) / 2:
        scores = {other: int(ends.isin(table.text(other)).sum()) for other in table.names}
        best = max(scores, key=scores.__getitem__)
        problem = (
            f"Only {matched:,} of the {len(ends):,} ids in {edges.table.label} "
            f"are in column {name!r} of {table.label}."
        )
        if scores[best] > max(matched, len(ends) / 2) and len(set(table.text(best))) > 0.9 * table.size:
            raise InputError(f"{problem} Column {best!r} matches {scores[best]:,}: pass --id {best!r}.")
        if matched <= table.size / 2:  # otherwise the table just describes a part of the graph
            raise InputError(
                f"{problem} The edges have {listed(ends[~ends.isin(ids)], 3)} and the table "
                f"{listed(ids, 3)}. Spell the ids alike, add a column of them, "
                "or check --id, --from-column and --to-column."
            )
    if name_key(ids[-1]) in ("total", "totals", "grandtotal", "sum") and ids[-1] not in ends:
        raise table.error(
            table.size - 1,
            name,
            f"{ids[-1]!r} looks like a row of totals. Delete it, or move it up if it is a node.",
        )
    for row in np.flatnonzero(ids == "")[:1]:
        raise table.error(row, name, "the id is empty. Fill it in, delete the row, or check --id.")
    for row in np.flatnonzero(pd.Index(ids, dtype=object).duplicated())[:1]:
        earlier = np.argmax(ids == ids[row]) + 1
        raise table.error(
            row, name, f"id {ids[row]!r} is repeated from row {earlier}. Keep one, or check --id."
        )
    return ids


def _add_node_table(data: Data, table: Table, columns: Columns, schema: Schema | None) -> Schema:
    """Set `x`, `y` and the masks. Nodes beyond the table's rows get zeros and no label."""
    targets, labels = read_targets(table, columns, schema.targets if schema else None)
    target_names = [target.name for target in targets]
    if columns.id in target_names:
        raise InputError(
            f"{table.label}: {columns.id!r} cannot be both id and target. Check --id and --target."
        )
    ignored = [name for name in map(table.find, columns.ignore) if name]
    given_split = columns.split_column
    if schema:
        given_split = table.find(given_split, schema.columns.split_column)
    split_column, split = read_split(table, given_split, [*target_names, *ignored])
    if schema:
        blocks = encode_features(table, schema.encoders)
    else:
        taken = {columns.id, split_column, *target_names, *ignored}
        encoders, blocks = fit_features(table, [name for name in table.names if name not in taken])
        found = replace(columns, target=target_names, split_column=split_column)
        width = sum(block.shape[1] for block in blocks)
        schema = Schema(found, targets, encoders, data.edge_weight is not None, width)
    if schema.num_features and not blocks:
        raise InputError("The model was trained on the x of a Data, not on a table. Give a Data.")

    x = np.zeros((data.num_nodes, schema.num_features), dtype=np.float32)
    if blocks:
        np.concatenate(blocks, axis=1, out=x[: table.size])
    data.x = torch.from_numpy(x)
    extra = data.num_nodes - table.size
    if targets:
        data.y = torch.from_numpy(np.pad(labels, [(0, extra), (0, 0)], constant_values=np.nan))
    if split is not None:
        usable = ~np.isnan(labels).all(axis=1) if targets else True
        for part, name in enumerate(MASKS):
            data[name] = torch.from_numpy(np.pad((split == part) & usable, (0, extra)))
    return schema
