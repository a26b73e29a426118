"""PyG's own layers on our kernels. Methods are replaced on each instance, never on its class."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from torch import Tensor, nn
from torch_geometric.nn import Linear, MessagePassing

from pyg_course import kernels
from pyg_course.conv.base import FusedPassing
from pyg_course.conv.stock import attending, summing
from pyg_course.conv.stock.graphs import has_stock_method

log = logging.getLogger(__name__)
M = TypeVar("M", bound=nn.Module)


def accelerate(model: M) -> M:
    """Put PyG's own layers inside `model` on the fused kernels, in place, and return it.

    Classes, arguments, `state_dict`, outputs and gradients stay PyG's, except that tied maxima share their
    gradient evenly also at 0. It covers any `MessagePassing` whose message is `x_j`, or `x_j` times a weight, under a
    sum, mean, max or min; and `GATConv`, `GATv2Conv` and `TransformerConv`. A layer or a call that no kernel
    matches runs as before. One log line names the layers of both kinds; it is a warning if any were left.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate takes a torch.nn.Module, not {type(model).__name__}")
    done: Counter[str] = Counter()
    left: Counter[str] = Counter()
    for layer in model.modules():
        if not isinstance(layer, MessagePassing) or isinstance(layer, FusedPassing):
            continue
        kind = attending if isinstance(layer, attending.LAYERS) else summing
        if "_accelerated" not in vars(layer):
            if obstacle := _obstacle(layer) or kind.obstacle(layer):
                left[f"{type(layer).__name__} ({obstacle})"] += 1
                continue
            _replace(layer, kind.methods(layer))
            layer.register_forward_pre_hook(_resume)
            for part in layer.modules():
                if type(part) in (nn.Linear, Linear) and "forward" not in vars(part):
                    _replace(part, {"forward": _linear})
        done[type(layer).__name__] += 1
    level = logging.INFO if done and not left else logging.WARNING
    log.log(level, "Sped up: %s. Left as it was: %s.", _listed(done), _listed(left))
    return model


def _obstacle(layer: MessagePassing) -> str | None:
    steps = ("propagate", "aggregate", "update")
    own = [step for step in steps if not has_stock_method(layer, step, MessagePassing)]
    return f"its own {own[0]}" if own else None


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} × {name}" for name, count in counts.items()) or "nothing"


def _replace(module: nn.Module, methods: dict[str, Callable[..., Any]]) -> None:
    """Unlike a bound method, a `partial` survives pickling."""
    methods = methods | {"_replicate_for_data_parallel": _replica}
    vars(module).update({name: partial(run, module) for name, run in methods.items()}, _accelerated=methods)


def _replica(module: Any) -> nn.Module:
    """`DataParallel` copies attributes as they are, which would leave the methods bound to the original."""
    replica = type(module)._replicate_for_data_parallel(module)
    _replace(replica, module._accelerated)
    return replica


def _resume(layer: Any, _: Any) -> None:
    """Setting `explain`, on or off, makes PyG put its own `propagate` back."""
    if (
        "propagate" in layer._accelerated
        and not isinstance(layer.propagate, partial)
        and not _obstacle(layer)
    ):
        layer.propagate = partial(layer._accelerated["propagate"], layer)


def _linear(layer: Any, *arguments: Any, **named: Any) -> Tensor:
    if arguments and type(arguments[0]) is Tensor and type(layer.weight) in (nn.Parameter, Tensor):
        return kernels.linear(arguments[0], layer.weight, layer.bias)
    return type(layer).forward(layer, *arguments, **named)
