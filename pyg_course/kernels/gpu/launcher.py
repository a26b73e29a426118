"""Run a Triton kernel: one program a row, longest rows first, and more warps for long rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from pyg_course.kernels.gpu import aggregation, softmax_sum
from pyg_course.kernels.gpu.walk import LONG_ROW

_TILE = 128
# The argument, after the four of the compressed rows, that has a row for each node with an own term.
_OWN_ARGUMENT = {"weighted_sum": 4, "extremum_backward": 2, "attention_senders": 2}
_OPTIONAL = {"weight", "sender", "receiver", "own", "bias", "own_grad", "keep"}


class Call(NamedTuple):
    kernel: Any
    grid: tuple[int, int]
    arguments: list[Any]
    constants: dict[str, Any]
    warps: int


def calls(name: str, shape: list[int], tensors: list[Tensor], scalar: float) -> Iterator[Call]:
    rows, edges = tensors[0].numel() - 1, tensors[1].numel()
    kernel = getattr(softmax_sum if name.startswith("attention") else aggregation, name)
    named = zip(kernel.arg_names, tensors, strict=False)
    arguments: list[Any] = [
        None if key in _OPTIONAL and not tensor.numel() else tensor for key, tensor in named
    ]
    arguments += [scalar, len(tensors[4 + _OWN_ARGUMENT.get(name, 0)])]
    if name.startswith("attention"):
        block = next_power_of_2(shape[1])
        group = min(next_power_of_2(shape[0]), max(1, _TILE // block))
        constants = dict(zip(["HEADS", "CHANNELS", "KEYS", "DOT", "LOOPS"], shape, strict=True))
        constants |= {"GROUP": group, "BLOCK": block, "KEY_BLOCK": next_power_of_2(shape[2])}
        tiles, columns = cdiv(shape[0], group), group * block
        arguments.append(edges)
    else:
        columns = min(_TILE, next_power_of_2(shape[0]))
        constants = {"WIDTH": shape[0], "BLOCK": columns}
        tiles = 1 if name == "edge_dot" else cdiv(shape[0], columns)
    # The count of long rows is bounded without asking the device; programs that find the other kind leave.
    for is_long, count in ((True, min(rows, edges // (LONG_ROW.value + 1))), (False, rows)):
        step = max(1, min(16, 4 * _TILE // columns)) * (8 if is_long else 1)
        if count:
            yield Call(
                kernel,
                (count, tiles),
                arguments,
                constants | {"STEP": step, "LONG": is_long},
                8 if is_long else 1,
            )


def launch(name: str, shape: list[int], tensors: list[Tensor], scalar: float) -> None:
    with torch.cuda.device_of(tensors[0]):
        for call in calls(name, shape, tensors, scalar):
            call.kernel[call.grid](*call.arguments, **call.constants, num_warps=call.warps)
