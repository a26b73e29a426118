"""Ids are text inside. This gives them back as the user's own values, so that results join the user's tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyg_course.data import graph_files
from pyg_course.data.edges import EdgeList
from pyg_course.data.ids import find_ids
from pyg_course.data.sources import storable
from pyg_course.data.stores import ArrayStore
from pyg_course.data.tables import Table


def id_columns(
    source: Any, edges: EdgeList, table: Table | None, id_column: str | None
) -> dict[str, list[pd.Series]]:
    """For each column of a result, the user's columns that its ids may come from. `source` gave the edges."""
    first, second = map(edges.table.given, edges.end_columns)
    listed = table.given(id_column) if table else []
    if hasattr(source, "is_multigraph"):
        first = second = [pd.Series(list(source))]
        listed = listed * (id_column != graph_files.ID)
    return {
        "id": listed + first + second,
        "source": first + listed + second,
        "target": second + listed + first,
    }


def as_given(ids: pd.Series, columns: Sequence[pd.Series]) -> pd.Series:
    """Each id as the first of `columns` that has it. One that none has stays text."""
    codes, texts = pd.factorize(ids)
    wanted, missing, parts = texts.to_numpy(dtype=object), np.arange(len(texts)), []
    for column in columns:
        if not len(missing):
            break
        values = column.drop_duplicates()
        rows = find_ids(ArrayStore([storable(values)]).text(0), wanted[missing])
        parts.append(values.iloc[rows[rows >= 0]].set_axis(missing[rows >= 0]))
        missing = missing[rows < 0]
    if not (parts := [part for part in parts if len(part)]):
        return ids
    parts += [pd.Series(wanted[missing], index=missing)] * bool(len(missing))
    if len({part.dtype for part in parts}) > 1:  # whole numbers beside floats would become floats
        parts = [part.astype(object) for part in parts]
    return pd.concat(parts).sort_index().iloc[codes].set_axis(ids.index)


def with_given_ids(table: pd.DataFrame, given: dict[str, list[pd.Series]]) -> pd.DataFrame:
    return table.assign(**{name: as_given(table[name], given[name]) for name in given if name in table})
