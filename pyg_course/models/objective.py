"""From a model's raw outputs to a loss and to predictions, for any mix of targets."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

from pyg_course.errors import InputError
from pyg_course.targets import Target


class Objective(nn.Module):
    """Cross-entropy for classes and squared error for numbers, over the labels that are known.

    Labels are a float matrix as `Target` describes. Numbers are standardised for training.
    """

    center: Tensor
    scale: Tensor

    def __init__(self, targets: int | Target | Sequence[Target], standardises: bool = True) -> None:
        """An integer is that many classes; 1 is one number. Unless it `standardises`, outputs are in their own unit."""
        super().__init__()
        self.standardises = standardises
        if isinstance(targets, int):
            targets = Target(classes=None if targets == 1 else tuple(map(str, range(targets))))
        self.targets = [targets] if isinstance(targets, Target) else list(targets)
        self.widths = [target.width for target in self.targets]
        self.width = sum(self.widths)
        self.starts = [0, *accumulate(self.widths)]
        self.one_multiclass = len(self.targets) == 1 and self.targets[0].multiclass
        self.register_buffer("center", torch.zeros(len(self.targets)))
        self.register_buffer("scale", torch.ones(len(self.targets)))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Objective":
        """A model in half precision keeps its labels in float32: bfloat16 has no 301."""
        for name, values in self._buffers.items():
            assert values is not None
            moved = fn(values)
            self._buffers[name] = moved if moved.element_size() >= 4 else values.to(moved.device)
        return self

    def labels(self, y: Tensor | None) -> Tensor:
        """PyG's `y` in our form. A negative class is unknown."""
        if y is None:
            raise InputError("the data has no labels: set its attribute y")
        y = torch.as_tensor(y).reshape(len(y), -1).to(self.center.dtype, copy=True)
        if y.size(1) != len(self.targets):
            raise InputError(f"the model has {len(self.targets)} target(s), but y has {y.size(1)} column(s)")
        for column, target in zip(y.unbind(1), self.targets, strict=True):
            if target.classes is not None:
                column[column < 0] = torch.nan
                if ((column >= len(target.classes)) | (column.frac() > 0)).any():
                    raise InputError(f"{target.name} must hold whole numbers below {len(target.classes)}")
            elif column.isinf().any():
                raise InputError(f"{target.name} holds an infinite value; use NaN for an unknown one")
        return y

    def standardise(self, training_labels: Tensor) -> None:
        for k, target in enumerate(self.targets):
            known = training_labels[:, k][~training_labels[:, k].isnan()].cpu().double()
            if target.classes is None and len(known):
                self.center[k], self.scale[k] = known.mean(), float(known.std(correction=0)) or 1.0

    def loss(self, out: Tensor, y: Tensor) -> Tensor:
        """The mean over known labels; 0, not NaN, if there are none."""
        out = self._standard(out.to(y.dtype))
        if self.one_multiclass:
            classes = y[:, 0].nan_to_num(-1).long()
            total = functional.cross_entropy(out, classes, ignore_index=-1, reduction="sum")
            return total / (classes >= 0).sum().clamp(min=1)
        known, goal = ~y.isnan(), ((y - self.center) / self.scale).nan_to_num(0)
        if self.width == len(self.targets) and len({target.classes is None for target in self.targets}) == 1:
            each = _pointwise(self.targets[0], out, goal)
        else:
            columns = zip(self.targets, out.split(self.widths, 1), goal.split(1, 1), strict=True)
            each = torch.cat([_pointwise(*column) for column in columns], dim=1)
        return (each * known).sum() / known.sum().clamp(min=1)

    def decode(self, out: Tensor) -> Tensor:
        """A probability per class (for two classes, only the second's), and numbers in their own unit."""
        parts, out = [], self._standard(out.to(self.center.dtype))
        for k, (target, part) in enumerate(zip(self.targets, out.split(self.widths, 1), strict=True)):
            if target.classes is None:
                parts.append(part * self.scale[k] + self.center[k])
            else:
                parts.append(part.softmax(1) if target.multiclass else part.sigmoid())
        return torch.cat(parts, dim=1)

    def _standard(self, out: Tensor) -> Tensor:
        return out if self.standardises or self.one_multiclass else (out - self.center) / self.scale

    def as_inputs(self, y: Tensor) -> Tensor:
        """Labels as features: one-hot classes, or a number and a 1. Unknown labels are all zeros."""
        parts = []
        for k, (target, column) in enumerate(zip(self.targets, y.split(1, 1), strict=True)):
            if target.classes is None:
                parts += [((column - self.center[k]) / self.scale[k]).nan_to_num(0), ~column.isnan()]
            else:
                parts.append(column == torch.arange(len(target.classes), device=y.device))
        return torch.cat([part.to(y.dtype) for part in parts], dim=1)

    @property
    def input_widths(self) -> list[int]:
        return [2 if target.classes is None else len(target.classes) for target in self.targets]


def _pointwise(target: Target, out: Tensor, goal: Tensor) -> Tensor:
    if target.multiclass:
        return functional.cross_entropy(out, goal[:, 0].long(), reduction="none")[:, None]
    if target.classes is not None:
        return functional.binary_cross_entropy_with_logits(out, goal, reduction="none")
    return (out - goal).square()
