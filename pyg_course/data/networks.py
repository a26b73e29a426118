"""networkx graphs, and the files that networkx reads, as an edge table and a node table."""

from pathlib import Path
from typing import Any

import pandas as pd

from pyg_course.data.layout import is_gzip, name_key
from pyg_course.data.tables import existing_file
from pyg_course.errors import InputError

ID, SOURCE, TARGET = "node id", "source", "target"


def network_format(path: Path) -> str | None:
    suffix = Path(path.stem if is_gzip(path) else path).suffix.lower()
    return suffix[1:] if suffix in (".graphml", ".gexf", ".gml") else None


def read_network(path: Path) -> Any:
    import networkx as nx

    kind, path = network_format(path), existing_file(path)
    try:
        if kind != "gml":
            return nx.read_graphml(path) if kind == "graphml" else nx.read_gexf(path)
        graph = nx.read_gml(path, label=None)
    except Exception as error:  # the parsers raise a dozen unrelated types for a damaged file
        raise InputError(f"{path} is not valid {str(kind).upper()}: {error}. Export it again.") from None
    labels = nx.get_node_attributes(graph, "label")  # GML numbers its nodes and keeps their names here
    return nx.relabel_nodes(graph, labels) if len(set(map(str, labels.values()))) == len(graph) else graph


def network_tables(graph: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The edges and the nodes, with their attributes."""
    edges = pd.DataFrame(
        [{**values, SOURCE: str(u), TARGET: str(v)} for u, v, values in graph.edges(data=True)]
    )
    if "weight" in edges:
        edges["weight"] = edges["weight"].fillna(1)  # as networkx does
    nodes = pd.DataFrame([values for _, values in graph.nodes(data=True)], index=range(len(graph)))
    nodes = nodes[[name for name in nodes if name_key(str(name)) != name_key(ID)]]
    nodes.insert(0, ID, [str(node) for node in graph])
    return edges, nodes
