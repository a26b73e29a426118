"""A graph with its ids, and with what reading found out."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from torch_geometric.data import Data

from pyg_course.data import sides, times
from pyg_course.data.schema import Schema
from pyg_course.targets import Target


@dataclass
class NamedGraph:
    """A graph and what `Data` cannot hold. `ids[i]` names node i; `notes` say what reading did."""

    data: Data
    ids: np.ndarray
    schema: Schema
    notes: list[str]
    given_ids: dict[str, list[pd.Series]] = field(default_factory=dict)  # for `with_given_ids`
    listed: int | None = None  # the first so many nodes are the node table's
    timeline: times.Timeline | None = None  # for links with a time column

    @property
    def rows(self) -> np.ndarray:
        """Of `ids`, those that have a prediction: all, unlike molecules."""
        return np.arange(len(self.ids))

    @property
    def plain_ids(self) -> np.ndarray:
        """As the edge list spells them, where user 1 and item 1 are both 1."""
        side = self.schema.marked_side
        return self.ids if side is None else sides.unmarked(self.ids, self.schema.end_columns[side])

    def marked_ids(self, plain: Any, side: int) -> np.ndarray:
        """The reverse, for ids of one side."""
        ids = np.asarray(plain, dtype=object)
        return sides.marked(ids, self.schema.end_columns[side]) if side == self.schema.marked_side else ids

    def named_classes(self, target: Target) -> "NamedGraph":
        """With names for the classes of a `Data`, which only numbers them."""
        return replace(self, schema=replace(self.schema, targets=[target]))

    def in_unit_weights(self) -> "NamedGraph":
        """As models see it: with the typical training weight as 1, so that its unit does not matter."""
        if self.schema.weighting is None:
            return self
        typical = self.schema.weighting.typical
        data, past = (
            each and copy.copy(each).update({"edge_weight": each.edge_weight / typical})
            for each in (self.data, self.timeline and self.timeline.past)
        )
        return replace(self, data=data, timeline=self.timeline and self.timeline._replace(past=past))
