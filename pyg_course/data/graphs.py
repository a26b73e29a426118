"""One graph, from a user's edge list and node table to `Data`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from pyg_course.columns import Columns
from pyg_course.data import graph_files, sides, times
from pyg_course.data.edges import EdgeList, merge_edges, read_edge_list
from pyg_course.data.features import encode_features, fit_features
from pyg_course.data.given_ids import id_columns
from pyg_course.data.ids import find_ids, first_unusable, merge_spellings
from pyg_course.data.labels import SPLIT_NAMES, read_split, read_targets
from pyg_course.data.named_columns import check_named
from pyg_course.data.named_graph import NamedGraph
from pyg_course.data.node_ids import ID_NAMES, read_node_ids
from pyg_course.data.numbers import Notation
from pyg_course.data.schema import Schema
from pyg_course.data.sources import Source
from pyg_course.data.tables import Table
from pyg_course.data.tensors import read_data
from pyg_course.data.totals import EdgeTotals
from pyg_course.data.weights import Weighting, read_weights
from pyg_course.errors import InputError, Worry, listed
from pyg_course.splits import MASKS

DEFAULT_COLUMNS = Columns()


def read_graph(
    edges: Any,
    nodes: Source | None = None,
    columns: Columns = DEFAULT_COLUMNS,
    schema: Schema | None = None,
    question: str | None = None,
) -> NamedGraph:
    """Read a graph. Nodes come in the node table's order, then those found only in the edge list.

    Args:
        edges: A path, a DataFrame, a networkx graph or a PyG `Data`.
        nodes: The node table. For a networkx graph or file, it replaces the node attributes.
        columns: Which column is what.
        schema: A trained model's. Nothing is then fitted, and the targets may be absent.
        question: For "nodes", the edge table's other columns become features. For "links", two columns that
            share no id are two sides, and `data.is_target` marks the second.
    """
    if isinstance(edges, Data):
        if nodes is not None:
            raise InputError("A Data brings its own x and y. Leave out the node table, or give an edge list.")
        if columns.time_column:
            raise InputError("A Data has no columns, so no time_column. Give tables, or set its masks.")
        data, schema, notes = read_data(edges, columns, schema, question == "links")
        numbers = pd.Series(range(data.num_nodes))
        given = {name: [numbers] for name in ("id", "source", "target")}
        return NamedGraph(data, numbers.to_numpy().astype(str).astype(object), schema, notes, given)

    trained, format_1 = (schema.columns, schema.format_1) if schema else (DEFAULT_COLUMNS, False)
    if time_column := columns.time_column:  # it is no end, weight or feature
        columns = replace(columns, ignore=[*columns.ignore, time_column])
    edge_list, table, network_ids = _open(edges, nodes, columns, trained, format_1)
    if schema:
        columns = replace(columns, directed=trained.directed, two_sided=bool(trained.two_sided))
    else:
        check_named(columns, edge_list, table, question == "links")
        columns = replace(
            columns, two_sided=sides.choose_sides(edge_list, columns.two_sided, question == "links")
        )
    marked = None
    if columns.two_sided:
        marked = schema.marked_side if schema else sides.side_to_mark(edge_list, table, columns)
        edge_list = sides.separated(edge_list, marked, (schema or edge_list).end_columns)
    id_column, ids, ends = _number_nodes(edge_list, table, network_ids, columns, trained, format_1)
    weight_column, weights, notation = _weights(edge_list, columns, schema) or (None, None, None)
    edge_index, edge_weight, edge_note = merge_edges(ends, weights, columns.directed)
    data = Data(
        x=torch.empty(len(ids), 0), edge_index=edge_index, edge_weight=edge_weight, num_nodes=len(ids)
    )

    first, second = edge_list.end_columns
    found = replace(columns, id=id_column, from_column=first, to_column=second, weight_column=weight_column)
    fitted = schema or Schema(found)
    if notation and not schema:
        fitted.weighting = Weighting.of(data.edge_weight.numpy(), notation)
    if schema and schema.weighting:
        place = f"{edge_list.table.label}, column {weight_column!r}"
        schema.weighting.check(data.edge_weight.numpy(), edge_list.table.size, place)
    timeline, edge_times = None, question == "links" and edge_list.table.find(time_column)
    if edge_times:
        timeline = times.split_edges(edge_list.table, edge_times, ends, weights, columns.directed)
        found = replace(found, time_column=None)
    if table:
        fitted = _add_node_table(data, table, found, fitted, is_trained=schema is not None)
    elif fitted.num_features:
        raise InputError("The model was trained with node features. Give the node table with --nodes.")
    elif fitted.targets:
        data.y = torch.full((len(ids), len(fitted.targets)), torch.nan)
    elif columns.target or columns.split_column:
        raise InputError("--target and --split-column name columns of the node table. Give it with --nodes.")

    if columns.two_sided:
        data.is_target = torch.from_numpy(sides.target_mask(ends, len(ids), table.size if table else 0))
    taken = [first, second, weight_column, *map(edge_list.table.find, columns.ignore)]
    totals = None
    if schema and schema.edge_totals:
        totals = schema.edge_totals.encode(edge_list.table, ends, len(ids), columns.ignore)
    elif not schema and question == "nodes":
        others = [name for name in edge_list.table.names if name not in taken]
        fitted.edge_totals, totals = EdgeTotals.fit(edge_list.table, others, ends, len(ids))
    if fitted.edge_totals:
        data.x = torch.cat([data.x, torch.from_numpy(totals)], dim=1)
    fitted.marked_side = marked

    used = [
        edge_times,
        *taken[:3],
        *map(edge_list.table.find, fitted.edge_totals.columns if fitted.edge_totals else []),
    ]
    weighted_by = f", weighted by {weight_column!r}" if weight_column else ""
    notes = [f"{len(ids):,} nodes; {edge_note}. Edges join {first!r} to {second!r}{weighted_by}."]
    if id_column:
        notes.append(f"Node ids are in column {id_column!r}.")
    if unused := [name for name in edge_list.table.names if name not in used]:
        notes.append(f"Edge columns left out: {listed(unused)}. --weight-column names one to use as weights.")
    if table and len(ids) > table.size:
        note = f"{len(ids) - table.size:,} nodes are not in the node table, so their features are filled in"
        is_odd = fitted.num_features and not columns.two_sided and len(ids) > 1.1 * table.size
        notes.append((Worry if is_odd else str)(f"{note}: {listed(ids[table.size :], 3)}."))
    notes += edge_list.table.notes + (table.notes if table else [])
    given = id_columns(edges, edge_list, table, id_column)
    return NamedGraph(data, ids, fitted, notes, given, table.size if table else None, timeline)


def read_node_table(edges: Any, nodes: Source | None, columns: Columns, schema: Schema) -> Table | None:
    """The table that `read_graph` took the nodes from."""
    if isinstance(edges, Data):
        return None
    return _open(edges, nodes, columns, schema.columns, schema.format_1)[1]


def read_pairs(source: Source, graph: NamedGraph, columns: Columns = DEFAULT_COLUMNS) -> torch.Tensor:
    """Pairs of the graph's ids as node numbers [2, P], in the file's order and with its repeats."""
    # The same flags serve the edge list, so the pairs are not required to have the columns that they name.
    hints = columns if columns.from_column or columns.to_column else graph.schema.columns
    pairs = read_edge_list(source, Columns(header=columns.header), hints, "pair")
    if graph.schema.marked_side is not None:
        pairs = sides.separated(pairs, graph.schema.marked_side, graph.schema.end_columns)
    nodes = find_ids(graph.ids, pairs.ids)
    for unknown in np.flatnonzero(nodes < 0)[:1]:
        remedy = "Add it to the node table, or delete the pair"
        remedy += (
            ". If this is a header, pass --header"
            if unknown in pairs.ends[:, 0] and not pairs.table.has_header
            else ""
        )
        raise pairs.error(unknown, f"{pairs.ids[unknown]!r} is not a node of the graph. {remedy}.")
    return torch.from_numpy(nodes[pairs.ends].astype(np.int64))


def _open(
    edges: Any, nodes: Source | None, columns: Columns, trained: Columns, format_1: bool
) -> tuple[EdgeList, Table | None, np.ndarray]:
    """The edge list, the node table and, for a networkx graph, its nodes, some of which may be in neither."""
    edge_label = node_label = None
    network_ids, notes = np.empty(0, dtype=object), []
    if isinstance(edges, str | os.PathLike) and graph_files.network_format(Path(edges)):
        edge_label, node_label = f"the edge list of {edges}", f"the node list of {edges}"
        edges = graph_files.read_network(Path(edges))
    if not isinstance(edges, str | os.PathLike | pd.DataFrame):
        if not hasattr(edges, "is_multigraph"):
            raise InputError(f"Edges are a path, a DataFrame, a networkx graph or a Data, not {type(edges)}.")
        if edges.is_directed() and not (columns.directed or trained.directed):
            notes.append("The graph's edges have directions, which are used only with --directed.")
        edges, attributes = graph_files.network_tables(edges, format_1)
        network_ids = attributes[graph_files.ID].to_numpy(dtype=object)
        nodes = attributes if nodes is None else nodes
    edge_list = read_edge_list(edges, columns, trained, "edge", edge_label, format_1)
    edge_list.table.notes += notes
    expected = [columns.id, trained.id, *columns.target, *trained.target, *ID_NAMES, *SPLIT_NAMES]
    return edge_list, None if nodes is None else Table(nodes, "node", expected, label=node_label), network_ids


def _weights(
    edges: EdgeList, columns: Columns, schema: Schema | None
) -> tuple[str, np.ndarray, Notation] | None:
    if schema is None:
        return read_weights(edges, columns, DEFAULT_COLUMNS, None)
    if schema.weighting is None:
        return None
    if not (found := read_weights(edges, columns, schema.columns, schema.weighting.notation)):
        raise InputError(
            f"The model was trained with edge weights, but {edges.table.label} has none in a column "
            f"{schema.columns.weight_column or 'weight'!r}. Add it, or name another with --weight-column."
        )
    return found


def _number_nodes(
    edges: EdgeList,
    table: Table | None,
    unlisted: np.ndarray,
    columns: Columns,
    trained: Columns,
    format_1: bool,
) -> tuple[str | None, np.ndarray, np.ndarray]:
    """The id column, each node's id, and the edges' ends as node numbers."""
    name, listed_ids = (
        read_node_ids(table, edges, columns, trained, format_1) if table else (None, unlisted[:0])
    )
    others = np.concatenate([edges.ids, unlisted]) if len(unlisted) else edges.ids
    ids, nodes = merge_spellings(listed_ids, others, format_1)
    own, of_ends = np.split(nodes, [len(listed_ids), len(listed_ids) + len(edges.ids)])[:2]
    for row in np.flatnonzero(own != np.arange(len(own)))[:1]:
        assert table and name
        problem = f"id {listed_ids[row]!r} is repeated from row {own[row] + 1}. Keep one, or check --id."
        raise table.error(row, name, problem)
    if not format_1 and (unusable := first_unusable(ids, len(own))):
        node, problem = unusable[0], f"{ids[unusable[0]]!r} {unusable[1]}"
        if table and name and node < len(own):
            raise table.error(node, name, problem)
        if node in of_ends:
            raise edges.error(int(np.argmax(of_ends == node)), problem)
    if respelt := edges.ids[ids[of_ends] != edges.ids].tolist():
        edges.table.notes.append(f"Ids matched to another spelling of the same node: {listed(respelt, 3)}.")
    return name, ids, edges.ends if ids is edges.ids else of_ends.astype(np.int32)[edges.ends]


def _add_node_table(data: Data, table: Table, columns: Columns, schema: Schema, is_trained: bool) -> Schema:
    """Set `x`, `y` and the masks. Nodes beyond the table's rows get zeros and no label."""
    targets, notations, labels = read_targets(table, columns, schema if is_trained else None)
    target_names = [target.name for target in targets]
    if columns.id in target_names:
        raise InputError(
            f"{table.label}: {columns.id!r} cannot be both id and target. Check --id and --target."
        )
    ignored = [name for name in map(table.find, columns.ignore) if name]
    split_column, split = read_split(table, columns, schema if is_trained else None, labels)
    if is_trained:
        blocks = encode_features(table, schema.encoders, columns.ignore)
    else:
        taken = {columns.id, split_column, *target_names, *ignored}
        encoders, blocks = fit_features(table, [name for name in table.names if name not in taken])
        found = replace(columns, target=target_names, split_column=split_column)
        width = sum(block.shape[1] for block in blocks)
        schema = Schema(found, targets, encoders, schema.weighting, width, target_notations=notations)
    if schema.num_features and not blocks:
        raise InputError(
            "The model was trained on the x of a Data, not on a table. In Python, give predict_from a Data."
        )

    x = np.zeros((data.num_nodes, schema.num_features), dtype=np.float32)
    if blocks:
        np.concatenate(blocks, axis=1, out=x[: table.size])
    data.x = torch.from_numpy(x)
    extra = data.num_nodes - table.size
    if targets:
        data.y = torch.from_numpy(np.pad(labels, [(0, extra), (0, 0)], constant_values=np.nan))
    if split is not None:
        for part, name in enumerate(MASKS.values()):
            data[name] = torch.from_numpy(np.pad(split == part, (0, extra)))
    return schema
