"""What a model predicts."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Interval:
    """Around a predicted number p, from p − below × scale(p) to p + above × scale(p), and never under `floor`."""

    below: float
    above: float
    start: float = 0.0
    growth: float = 0.0
    floor: float | None = None

    def __post_init__(self) -> None:
        if not (self.below >= 0 and self.above >= 0 and self.growth >= 0):
            raise ValueError("an interval has a negative width")

    def scale(self, predicted: Any) -> Any:
        return 1 + self.growth * (predicted - self.start).clip(0)

    def ends(self, predicted: Any) -> tuple[Any, Any]:
        lower, upper = (predicted + side * self.scale(predicted) for side in (-self.below, self.above))
        return lower if self.floor is None else lower.clip(predicted.clip(None, self.floor)), upper


@dataclass(frozen=True)
class Target:
    """One column to predict: a class if `classes` names them, else a number.

    Labels travel as a float matrix with one column per target. It holds the position in
    `classes`, or the number in its own unit, and NaN where the label is unknown.

    `positive` is the position of the class that precision and recall are about; of two, by default the
    second. With a `threshold`, that class is predicted wherever its probability reaches it.
    A table's numbers travel less their `offset`, where float32 could not otherwise tell them apart.
    A run gives a number its `interval`.
    """

    name: str = "y"
    classes: tuple[str, ...] | None = None
    positive: int | None = None
    threshold: float | None = None
    offset: float = 0.0
    interval: Interval | None = None

    def __post_init__(self) -> None:
        if self.positive is not None and not 0 <= self.positive < len(self.classes or ()):
            raise ValueError(f"{self.name} has no class number {self.positive}")
        if self.threshold is not None and (self.positive is None or not 0 <= self.threshold <= 1):
            raise ValueError("a threshold is a probability of the positive class")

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
