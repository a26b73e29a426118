"""A graph with its predictions, as a file that Gephi opens."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyg_course.data.named_graph import NamedGraph
from pyg_course.data.numbers import plain_numbers
from pyg_course.data.tables import Table

ENDINGS = (".gexf", ".graphml")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
_RESERVED = ("id", "start", "end", "pid", "parents", "spells", "viz", "mixin")  # GEXF gives them a meaning


def write_graph(graph: NamedGraph, nodes: Table | None, predictions: pd.DataFrame, path: Path) -> None:
    """Nodes get the columns of `nodes` and of `predictions`. Predicted links are edges with a `score`."""
    import networkx as nx

    network = nx.DiGraph() if graph.schema.columns.directed else nx.Graph()
    ids = np.array(list(map(_for_xml, graph.ids)), dtype=object)
    lists_links = "id" not in predictions
    added = predictions.iloc[:, :0] if lists_links else predictions.drop(columns="id")
    own = _columns(nodes, graph.schema.columns.id) if nodes else {}
    own = {name + " (given)" * (name in (*added, *_RESERVED)): cells for name, cells in own.items()}
    columns = pd.DataFrame(own).reindex(range(len(ids))).assign(**({} if lists_links else dict(added)))
    network.add_nodes_from(zip(ids, _attributes(columns), strict=True))

    edges = pd.DataFrame({"predicted": False} if lists_links else {}, index=range(graph.data.num_edges))
    if graph.data.edge_weight is not None:
        edges["weight"] = graph.data.edge_weight.numpy()
    network.add_edges_from(zip(*ids[graph.data.edge_index.numpy()], _attributes(edges), strict=True))
    if lists_links:
        ends = [graph.marked_ids(predictions[name], side) for side, name in enumerate(("source", "target"))]
        for first, second, score in zip(*ends, predictions["score"].tolist(), strict=True):
            pair = _for_xml(first), _for_xml(second)
            network.add_edge(
                *pair, **{"predicted": True} | network.get_edge_data(*pair, {}) | {"score": score}
            )
    if path.suffix.lower() == ".gexf":
        nx.write_gexf(network, path)
    else:
        nx.write_graphml_xml(network, path, named_key_ids=True)


def _columns(table: Table, id_column: str | None) -> dict[str, np.ndarray]:
    names = [name for name in table.names if name != id_column]
    numbers = plain_numbers(table, dict.fromkeys(names))
    return {name: numbers[name][0] if name in numbers else table.text(name) for name in names}


def _attributes(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Without the blanks. A float32 goes through its text, or 0.1 would be written as 0.10000000149."""
    cells = {
        _for_xml(name): (column.astype(str).astype(float) if column.dtype == np.float32 else column).tolist()
        for name, column in frame.items()
    }
    return [
        {name: _for_xml(column[row]) for name, column in cells.items() if column[row] == column[row] != ""}
        for row in range(len(frame))
    ]


def _for_xml(value: Any) -> Any:
    """XML cannot hold control characters, so they become Unicode's pictures of them."""
    return _CONTROL.sub(lambda found: chr(0x2400 + ord(found[0])), value) if isinstance(value, str) else value
