"""networkx graphs, and the files that networkx reads, as an edge table and a node table."""

import io
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from pyg_course.data.layout import name_key
from pyg_course.data.sources import decode, existing_file, file_bytes, file_kind
from pyg_course.errors import InputError

ID, SOURCE, TARGET = "node id", "source", "target"
_DRAWING = ("viz", "graphics")  # colours often repeat the very class that is to be predicted
_GEXF = "{http://www.gexf.net/1.2draft}"


def network_format(path: Path) -> str | None:
    kind = file_kind(path)
    return kind[1:] if kind in (".graphml", ".gexf", ".gml") else None


def read_network(path: Path) -> Any:
    import networkx as nx

    kind, path = network_format(path), existing_file(path)
    try:
        content = file_bytes(path)
        if kind == "gml":
            return _read_gml(decode(content, path)[0])
        return nx.read_graphml(io.BytesIO(content)) if kind == "graphml" else _read_gexf(content)
    except Exception as error:  # the parsers raise a dozen unrelated types for a damaged file
        raise InputError(f"{path} is not valid {str(kind).upper()}: {error}. Export it again.") from None


def network_tables(graph: Any, format_1: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The edges and the nodes, with their attributes."""
    edges = pd.DataFrame(
        [{**values, SOURCE: str(u), TARGET: str(v)} for u, v, values in graph.edges(data=True)]
    )
    if "weight" in edges:
        edges["weight"] = edges["weight"].fillna(1)  # as networkx does
    defaults = {} if format_1 else graph.graph.get("node_default", {})
    nodes = pd.DataFrame([defaults | values for _, values in graph.nodes(data=True)], index=range(len(graph)))
    kept = [name for name in nodes if name_key(str(name)) != name_key(ID)]
    nodes = nodes[[name for name in kept if format_1 or name not in _DRAWING]]
    nodes.insert(0, ID, [str(node) for node in graph])
    return edges, nodes


def _read_gml(text: str) -> Any:
    """networkx takes only ASCII, and a repeated edge only if the file announces it."""
    import networkx as nx

    text = re.sub(r"\bmultigraph\s+0\b", "", text).encode("ascii", "xmlcharrefreplace").decode()
    text = re.sub(r"(?m)^([^\"#\n]*?\bgraph\s*\[)", r"\1 multigraph 1 ", text, count=1)
    graph = nx.parse_gml(text, label=None)
    labels = nx.get_node_attributes(graph, "label")  # GML numbers its nodes and keeps their names here
    return nx.relabel_nodes(graph, labels) if len(set(map(str, labels.values()))) == len(graph) else graph


def _read_gexf(content: bytes) -> Any:
    """Any version, in the one form that networkx reads whole: 1.2, with one kind of edge and untyped values."""
    import networkx as nx

    root = ElementTree.fromstring(content)
    for element in root.iter():
        space, _, tag = element.tag.rpartition("}")
        element.tag = _GEXF.replace("}", "/viz}") + tag if "viz" in space else _GEXF + tag
        if tag == "attvalue" and "for" not in element.attrib:  # its name in 1.0
            element.set("for", element.get("id", ""))
        elif tag == "attribute" and element.get("type") not in ("float", "double", "boolean"):
            element.set("type", "string")
        elif tag == "edge" and element.get("type") != "mutual":
            element.attrib.pop("type", None)
        elif tag == "graph":
            element.attrib.setdefault("timeformat", "string")
    return nx.read_gexf(io.BytesIO(ElementTree.tostring(root)))
