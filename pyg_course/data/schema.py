"""What reading decided at training time, so that new data is read the same way."""

from dataclasses import dataclass, field, fields, replace
from itertools import accumulate, pairwise
from typing import Any, Literal

import msgspec

from pyg_course.columns import Columns
from pyg_course.data.encoders import ColumnEncoder, encoder_from_json, encoder_to_json
from pyg_course.data.numbers import Notation
from pyg_course.data.totals import EdgeTotals, width_of
from pyg_course.data.weights import Weighting
from pyg_course.targets import Target


@dataclass
class Schema:
    """Travels with a model.

    Args:
        columns: The columns as they were found, under their names in the training files.
        targets: What the model predicts.
        encoders: One for each feature column of the node table, in the order of `x`.
        weighting: The unit of the edge weights, if there were any.
        num_features: Width of the node table's part of `x`.
        num_edge_features: Width of `edge_attr`.
        molecule_features: The featurisation, if the graphs came from SMILES.
        target_notations: How each target that is a number was written.
        format_1: The model was stored in format 1 and needs what those saw: each spelling of an id as a node
            of its own, a graph file's drawing as a feature, and chirality by the order of bonds.
        marked_side: In a two-sided graph with an id on both sides, the side whose ids get their column's name.
        edge_totals: The edge table's columns whose totals are the rest of `x`.
    """

    columns: Columns = field(default_factory=Columns)
    targets: list[Target] = field(default_factory=list)
    encoders: list[ColumnEncoder] = field(default_factory=list)
    weighting: Weighting | None = None
    num_features: int = 0
    num_edge_features: int = 0
    molecule_features: Literal["elements", "rich"] | None = None
    target_notations: dict[str, Notation] = field(default_factory=dict)
    format_1: bool = False
    marked_side: Literal[0, 1] | None = None
    edge_totals: EdgeTotals | None = None

    @property
    def width(self) -> int:
        """Of `x`."""
        return self.num_features + (len(self.edge_totals.scale) if self.edge_totals else 0)

    @property
    def feature_columns(self) -> dict[str, range]:
        """The part of `x` that each of the user's columns fills."""
        own = {e.column: e.width for e in self.encoders} or {f"x[{k}]": 1 for k in range(self.num_features)}
        of_edges = (
            {f"{e.column} (of the edges)": width_of(e) for e in self.edge_totals.encoders}
            if self.edge_totals
            else {}
        )
        found: dict[str, range] = {}
        for widths, start in ((own, 0), (of_edges, self.width - sum(of_edges.values()))):
            spans = pairwise(accumulate(widths.values(), initial=start))
            found |= {name: range(*span) for name, span in zip(widths, spans, strict=True)}
        return found

    @property
    def end_columns(self) -> tuple[str, str]:
        return self.columns.from_column or "", self.columns.to_column or ""

    def to_json(self) -> dict[str, Any]:
        state = msgspec.to_builtins(replace(self, encoders=[], edge_totals=None))
        if totals := self.edge_totals:
            state["edge_totals"] = vars(totals) | {"encoders": list(map(encoder_to_json, totals.encoders))}
        return state | {"encoders": list(map(encoder_to_json, self.encoders))}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "Schema":
        """Raises KeyError, TypeError or ValueError for a state that `to_json` did not write."""
        state = {"marked_side": None, "edge_totals": None} | state
        parts = {
            part.name: msgspec.convert(state[part.name], part.type)
            for part in fields(cls)
            if part.name not in ("encoders", "edge_totals")
        }
        if (totals := state["edge_totals"]) is not None:
            scales = (msgspec.convert(totals[name], list[float]) for name in ("centre", "scale"))
            parts["edge_totals"] = EdgeTotals(list(map(encoder_from_json, totals["encoders"])), *scales)
        return cls(**parts, encoders=list(map(encoder_from_json, state["encoders"])))
