"""Any `nn.Module` in the form that the node and graph tasks train."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from pyg_course.errors import InputError
from pyg_course.models.calling import Signature, evaluating, parameter_of
from pyg_course.models.encoder import Inputs
from pyg_course.models.networks import Output, Supervised
from pyg_course.models.objective import Objective
from pyg_course.settings import Settings
from pyg_course.targets import Target

log = logging.getLogger(__name__)
_PASSED_APART = ("x", "y", "edge_index", "edge_weight", "edge_attr", "batch")
_ONE_CLASS = "a negative class is unknown, which leaves y only one; write two classes as 0 and 1"
_TARGETS = "pyg_course_targets"  # a plain attribute, so the module's state_dict stays its own


class Wrapped(Supervised):
    """The module's outputs are logits or log-probabilities, or numbers in the unit of `y`.

    They are also its embedding. `objective` is set by `settle`.
    """

    reads_labels = False
    is_opaque = True

    def __init__(self, module: nn.Module, settings: Settings, trains: bool) -> None:
        super().__init__(-1, settings, {})
        self.module, self.signature, self.training, self.trains = (
            module,
            Signature(module),
            module.training,
            trains,
        )

    def settle(self, y: Tensor | None, sample: Callable[[], Inputs]) -> None:
        """Take the targets from `y` and the output for `sample()`; outside `fit`, those of the last `fit` stand."""
        targets = None if self.trains else getattr(self.module, _TARGETS, None)
        if targets is None:
            with evaluating(self):  # this also gives lazy layers their widths
                targets = infer_targets(y, self.encode(sample()).size(1))
        if self.trains:
            setattr(self.module, _TARGETS, targets)
        self.objective = Objective(targets, standardises=False).to(
            parameter_of(self).device, parameter_of(self).dtype
        )

    def takes(self, name: str) -> bool:
        return self.signature.takes(name)

    def extras(self, data: Data) -> list[str]:
        """Never the labels or the masks, whatever it names."""
        names = [name for name, value in data.items() if isinstance(value, Tensor) and self.takes(name)]
        return [name for name in names if name not in _PASSED_APART and not name.endswith("_mask")]

    def layer_parameters(self) -> list[list[nn.Parameter]]:
        if not isinstance(self.settings.weight_decay, int | float):
            raise InputError("a module of your own takes one weight_decay for all its parameters")
        return [list(self.module.parameters())]

    def encode(self, inputs: Inputs) -> Tensor:
        x: Any = inputs.x if inputs.x.shape[1:] != (0,) else None
        more = {"edge_weight": inputs.graph.edge_weight, "edge_attr": inputs.edge_attr, "batch": inputs.batch}
        out = self.signature.call(self.module, x, inputs.graph.as_index(), **more, **inputs.extras)
        rows, kind = (
            (inputs.graph.num_senders, "node")
            if inputs.batch is None
            else (int(inputs.batch[-1]) + 1, "graph")
        )
        if not isinstance(out, Tensor) or out.dim() > 2 or (len(out) if out.dim() else 1) != rows:
            if isinstance(out, Tensor) and rows == 1 and out.dim() == 1:  # squeeze() took the row's axis
                return out[None]
            found = f"shape {list(out.shape)}" if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise InputError(
                f"{type(self.module).__name__} must return a row for each of the {rows} {kind}s, not {found}"
            )
        return out.reshape(rows, -1)

    def finish(self, encoded: Tensor) -> Output:
        has_two_logits = encoded.size(1) == 2 and self.objective.width == 1
        return Output(encoded[:, 1:] - encoded[:, :1] if has_two_logits else encoded, encoded)

    def outputs(self, inputs: Inputs) -> Output:
        return self.finish(self.encode(inputs))


def infer_targets(y: Tensor | None, width: int) -> list[Target]:
    """What `y` holds, for a module with `width` outputs.

    One column of whole numbers with several outputs is a class. Otherwise each column has an output of its
    own: two classes if it holds only 0 and 1, else a number.
    """
    if y is None:
        raise InputError("the data has no y to show what the module predicts; set y, or call fit first")
    y = torch.as_tensor(y)
    columns = y.reshape(len(y), -1).double().unbind(1)
    known = [column[~column.isnan()] for column in columns]
    if len(columns) == 1 and width > 1 and not known[0].frac().any():
        if (known[0] < 0).any() and len(known[0].unique()) == 2:
            raise InputError(_ONE_CLASS)
        if len(known[0]) and known[0].max() >= width:
            raise InputError(f"y has the class {known[0].max():.0f}, but the module has only {width} outputs")
        return [Target("y", tuple(map(str, range(width))))]
    if len(columns) != width:
        raise InputError(f"y has {len(columns)} column(s) of numbers, but the module has {width} outputs")
    if width > 1 and bool((y.sum(1) == 1).all()):
        log.warning(
            "Each row of y sums to 1, but its columns are read as separate targets. For one class, use y.argmax(1)."
        )
    targets = []
    for k, values in enumerate(known):
        values = values if y.is_floating_point() else values[values >= 0]  # a negative class is unknown
        is_binary = bool(torch.isin(values, values.new_tensor([0, 1])).all())
        if len(values) < len(known[k]) and len(values.unique()) < 2:
            raise InputError(_ONE_CLASS)
        if not is_binary and not y.is_floating_point():
            raise InputError(
                f"y holds integers up to {values.max():.0f}, but the module has one output for them; "
                "give it one for each class, or make y a float to predict a number"
            )
        targets.append(Target("y" if width == 1 else f"y{k}", ("0", "1") if is_binary else None))
    return targets
