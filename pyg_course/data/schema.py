"""What reading decided at training time, so that new data is read the same way."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pyg_course.columns import Columns
from pyg_course.data.features import Encoder, encoder_from_json, encoder_to_json
from pyg_course.targets import Target


@dataclass
class Schema:
    """Travels with a model.

    Args:
        columns: The columns as they were found, under their names in the training files.
        targets: What the model predicts.
        encoders: One for each feature column of the node table, in the order of `x`.
        weighted: Whether edges had weights.
        num_features: Width of `x`.
        num_edge_features: Width of `edge_attr`.
        molecule_features: The featurisation, if the graphs came from SMILES.
    """

    columns: Columns = field(default_factory=Columns)
    targets: list[Target] = field(default_factory=list)
    encoders: list[Encoder] = field(default_factory=list)
    weighted: bool = False
    num_features: int = 0
    num_edge_features: int = 0
    molecule_features: Literal["elements", "rich"] | None = None

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "columns": asdict(self.columns),
            "targets": [{"name": t.name, "classes": t.classes and list(t.classes)} for t in self.targets],
            "encoders": [encoder_to_json(encoder) for encoder in self.encoders],
        }

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "Schema":
        """Raises KeyError or TypeError for a state that `to_json` did not write."""
        parts: dict[str, Any] = {
            "columns": Columns(**state["columns"]),
            "targets": [Target(t["name"], t["classes"] and tuple(t["classes"])) for t in state["targets"]],
            "encoders": [encoder_from_json(encoder) for encoder in state["encoders"]],
        }
        return cls(**state | parts)
