"""What reading decided at training time, so that new data is read the same way."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import msgspec

from pyg_course.columns import Columns
from pyg_course.data.encoders import ColumnEncoder, encoder_from_json, encoder_to_json
from pyg_course.data.numbers import Notation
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
        num_features: Width of `x`.
        num_edge_features: Width of `edge_attr`.
        molecule_features: The featurisation, if the graphs came from SMILES.
        target_notations: How each target that is a number was written.
        format_1: The model was stored in format 1 and needs what those saw: each spelling of an id as a node
            of its own, a graph file's drawing as a feature, and chirality by the order of bonds.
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

    def to_json(self) -> dict[str, Any]:
        encoders = [encoder_to_json(encoder) for encoder in self.encoders]
        return msgspec.to_builtins(replace(self, encoders=[])) | {"encoders": encoders}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "Schema":
        """Raises KeyError, TypeError or ValueError for a state that `to_json` did not write."""
        parts = {
            part.name: msgspec.convert(state[part.name], part.type)
            for part in fields(cls)
            if part.name != "encoders"
        }
        return cls(**parts, encoders=[encoder_from_json(encoder) for encoder in state["encoders"]])
