"""What a model predicts."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Target:
    """One column to predict: a class if `classes` names them, else a number.

    Labels travel as a float matrix with one column per target. It holds the position in
    `classes`, or the number in its own unit, and NaN where the label is unknown.
    """

    name: str = "y"
    classes: tuple[str, ...] | None = None

    @property
    def multiclass(self) -> bool:
        return self.classes is not None and len(self.classes) > 2

    def likeliest(self, probabilities: Any) -> Any:
        """The position of each row's class, from what `predict` returns."""
        return probabilities.argmax(1) if self.multiclass else probabilities[:, 0] > 0.5

    @property
    def width(self) -> int:
        """Model outputs that it takes: one per class, but a single one for two classes or a number."""
        return len(self.classes or ()) if self.multiclass else 1
