"""One call from a user's tables to a run folder. Each is a `pyg-course` command, with its flags as keywords."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from pyg_course.columns import Columns
from pyg_course.data.graphs import NamedGraph, read_graph
from pyg_course.data.molecules import NamedGraphs, read_molecules
from pyg_course.data.schema import Schema
from pyg_course.data.tu import read_tu
from pyg_course.errors import InputError
from pyg_course.flags import given, pick
from pyg_course.options import ClusterOptions, LinkOptions, MoleculeOptions, RunOptions
from pyg_course.settings import Settings
from pyg_course.workflows import recipes
from pyg_course.workflows.labelled import split_nodes, study_graphs, study_nodes
from pyg_course.workflows.report import present
from pyg_course.workflows.run import Result, Run
from pyg_course.workflows.unlabelled import study_clusters, study_links

log = logging.getLogger(__name__)


def run_nodes(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """Predict `target` for every node. `edges` is a path, a DataFrame, a networkx graph or a `Data`."""
    run, graph = _open_graph("nodes", edges, nodes, options)
    graph = split_nodes(graph, run.seed)
    return present(run, study_nodes(run, graph, recipes.for_nodes(graph, run)))


def run_links(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """List each node's `top` likeliest new links."""
    run, graph = _open_graph("links", edges, nodes, options, LinkOptions)
    return present(run, study_links(run, graph, recipes.for_links(graph.data, run), run.values["top"]))


def run_clustering(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """Group the nodes into `clusters` groups, or into as many as suit the graph."""
    run, graph = _open_graph("cluster", edges, nodes, options, ClusterOptions)
    return present(
        run, study_clusters(run, graph, recipes.for_clustering(graph.data, run), run.values["clusters"])
    )


def run_graphs(molecules: Any = None, tu: Any = None, **options: Any) -> Result:
    """Predict `target` for each row of a table of SMILES, or the labels of a TU folder."""
    run = _start("graphs", {"molecules": molecules, "tu": tu}, options, [MoleculeOptions])
    named = read_graph_set(molecules, tu, pick(Columns, run.values), features=run.values["features"])
    return present(
        run,
        study_graphs(run, named, recipes.for_graphs(named.graphs, run), run.values["split"] == "scaffold"),
    )


def read_graph_set(
    molecules: Any, tu: Any, columns: Columns, schema: Schema | None = None, features: Any = "rich"
) -> NamedGraphs:
    if (molecules is None) == (tu is None):
        raise InputError("give either --molecules, a table of SMILES, or --tu, a folder in the TU format")
    named = (
        read_tu(tu, columns, schema)
        if molecules is None
        else read_molecules(molecules, columns, schema, features)
    )
    log.info("\n".join(named.notes))
    return named


def refuse_unknown(options: dict[str, Any], groups: Sequence[Any]) -> None:
    if unknown := options.keys() - {field.name for group in groups for field in fields(group)}:
        raise InputError(
            f"unknown option {', '.join(sorted(unknown))}; the names are those of the flags, with _ for -"
        )


def _start(command: str, sources: dict[str, Any], options: dict[str, Any], extra: Sequence[Any]) -> Run:
    groups: list[Any] = [*extra, Columns, RunOptions]
    refuse_unknown(options, [*groups, Settings])
    if callable(options.get("conv")):
        raise InputError("a run stores its model without code, so conv is a name here; for a class, use fit")
    values = dict(sources)
    for group in groups:
        values |= asdict(pick(group, options))
    return Run(values | {"seed": 0} | given(Settings, options), command, f"pyg-course {command}")


def _open_graph(
    command: str, edges: Any, nodes: Any, options: dict[str, Any], *extra: Any
) -> tuple[Run, NamedGraph]:
    run = _start(command, {"edges": edges, "nodes": nodes}, options, extra)
    graph = read_graph(edges, nodes, pick(Columns, run.values)).in_unit_weights()
    log.info("\n".join(graph.notes))
    return run, graph
