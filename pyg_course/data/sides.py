"""Graphs whose edges join two kinds of node, such as users and items."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np

from pyg_course.columns import Columns
from pyg_course.data.edges import EdgeList
from pyg_course.data.ends import kind_of
from pyg_course.data.ids import find_ids
from pyg_course.data.layout import name_key
from pyg_course.data.tables import Table
from pyg_course.errors import InputError


def choose_sides(edges: EdgeList, given: bool | None, lists_links: bool) -> bool:
    """Whether the two columns name different kinds of node. It goes into the notes where it matters."""
    first, second = edges.end_columns
    kinds = kind_of(first), kind_of(second)
    are_unlike = None not in kinds and kinds[0] != kinds[1]
    if given is not None:
        return given
    if not (are_unlike or lists_links):
        return False
    sources, targets = _sides(edges)
    shared = _shared(edges, sources, targets).any()
    # With every pair of the two sides linked, as in a star, nothing would be left to suggest.
    is_two_sided = are_unlike or (not shared and min(len(sources), len(targets)) > 1)
    if not lists_links and not shared:
        return False
    if is_two_sided:
        why = "by their names" if are_unlike else "since no id is in both"
        note = f"Two-sided: {first!r} and {second!r} are different kinds of node, {why}. If not, pass --no-two-sided."
    else:
        note = f"One-sided: {first!r} and {second!r} are the same kind of node. If not, pass --two-sided."
    edges.table.notes.append(note)
    return is_two_sided


def side_to_mark(edges: EdgeList, table: Table | None, columns: Columns) -> Literal[0, 1] | None:
    """If an id is in both columns, the side whose ids get their column's name in front: not the node table's."""
    if not _shared(edges, *_sides(edges)).any():
        return None
    if table is None:
        return 1
    named = [side for side, name in enumerate(edges.end_columns) if _is_named(table, columns.id, name)]
    if len(named) != 1:
        first, second = edges.end_columns
        raise InputError(
            f"{table.label}: its ids could be those of {first!r} or of {second!r}, which use the same ids for "
            "different nodes. Give its id column one of those two names, or pass --no-two-sided."
        )
    return 0 if named[0] else 1


def separated(edges: EdgeList, side: int | None, marks: tuple[str, str]) -> EdgeList:
    """With the ids of that `side` as "COLUMN:id", so that user 1 and item 1 are two nodes."""
    sides = _sides(edges)
    if side is None:
        for place in sides[0][_shared(edges, *sides)][:1]:
            problem = f"{edges.ids[place]!r} is in both columns, but the model was trained on two sides."
            raise edges.error(int(place), f"{problem} Rename one, or train anew.")
        return edges
    names = [edges.ids[each] for each in sides]
    names[side] = marked(names[side], marks[side])
    ends = [np.searchsorted(sides[k], edges.ends[k]) + k * len(sides[0]) for k in (0, 1)]
    return replace(edges, ids=np.concatenate(names), ends=np.stack(ends).astype(edges.ends.dtype))


def marked(ids: np.ndarray, mark: str) -> np.ndarray:
    return f"{mark}:" + ids


def unmarked(ids: np.ndarray, mark: str) -> np.ndarray:
    return np.array([name.removeprefix(f"{mark}:") for name in ids], dtype=object)


def target_mask(ends: np.ndarray, num_nodes: int, listed: int) -> np.ndarray:
    """Which nodes are of the second kind. One with no edge is, if all the others of the node table are."""
    is_source, is_target = (np.bincount(end, minlength=num_nodes) > 0 for end in ends)
    return ~is_source if is_target[:listed].any() and not is_source[:listed].any() else is_target


def _sides(edges: EdgeList) -> list[np.ndarray]:
    return [np.flatnonzero(np.bincount(end, minlength=len(edges.ids))) for end in edges.ends]


def _shared(edges: EdgeList, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    same = np.isin(sources, targets, kind="table")
    return same if same.any() else find_ids(edges.ids[targets], edges.ids[sources]) >= 0


def _is_named(table: Table, id_column: str | None, end: str) -> bool:
    def stem(name: str) -> str:
        return re.sub("id$", "", name_key(name))

    return stem(end) in map(stem, [id_column] if id_column else table.names)
