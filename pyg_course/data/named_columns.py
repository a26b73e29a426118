"""Whether the columns that flags name are in the table that the question needs them in."""

from pyg_course.columns import Columns
from pyg_course.data.edges import EdgeList
from pyg_course.data.tables import Table
from pyg_course.errors import InputError


def check_named(columns: Columns, edge_list: EdgeList, nodes: Table | None, lists_links: bool) -> None:
    edges = edge_list.table
    for name in (name for name in columns.target if not (nodes and nodes.find(name))):
        is_of_edges = edges.find(name) not in (None, *edge_list.end_columns)
        if lists_links:
            raise InputError(
                "Predicting a column of the edge table, such as a rating, is not supported. "
                f"`links` suggests which links are missing: leave out --target {name!r}."
            )
        if is_of_edges:
            raise InputError(
                f"{name!r} is a column of {edges.label}, and predicting an edge column is not supported. "
                "--target names a column of the node table."
            )
    if name := columns.time_column or "":
        timed, other = (edges, nodes) if lists_links else (nodes, edges)
        if other and other.find(name) and not (timed and timed.find(name)):
            what = "`links` holds out edges" if lists_links else "labelled nodes are held out"
            raise InputError(
                f"{name!r} is a column of {other.label}, but {what}. "
                f"Give each {'edge' if lists_links else 'node'} a time, or leave out --time-column."
            )
        (timed or edges).require(name, "Check --time-column.")
    for name in columns.ignore:
        if not edges.find(name):
            (nodes or edges).require(name, "Check --ignore.")
