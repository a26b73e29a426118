"""Calling a layer or a network that is not ours, by what its `forward` takes."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from pyg_course.errors import InputError


class Signature:
    """`forward(x, edge_index)`, with `edge_weight`, `batch` or any other attribute where it names them.

    A network that ignores the edges takes `x` alone, and one whose only argument is `data` gets a `Data`.
    """

    def __init__(self, module: nn.Module) -> None:
        parameters = inspect.signature(getattr(module, "_orig_mod", module).forward).parameters.values()
        self.names = [parameter.name for parameter in parameters]
        self.is_open = any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters)
        self.required = [
            p.name for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD
        ]
        self.takes_data = len(self.required) == 1 and self.required[0] in ("data", "batch", "graph", "g")

    def takes(self, name: str) -> bool:
        is_second = name == "edge_index" and (self.is_open or self.names[1:2] not in ([], ["batch"]))
        return self.takes_data or name in self.names or is_second

    def call(self, module: nn.Module, x: Tensor | None, edge_index: Tensor, **more: Any) -> Any:
        if self.takes_data:
            return module(Data(x=x, edge_index=edge_index, **more))
        given = {"x": x, "edge_index": edge_index, **more}
        named = {
            n: given[n] for n in self.names if n in given and (given[n] is not None or n in self.required)
        }
        if self.required and named.keys() >= set(self.required):
            leading = [named.pop(name) for name in self.required]
            return module(*leading, **named)
        ordered: list[Any] = [x, edge_index] if self.takes("edge_index") else [x]
        if (
            more.get("batch") is not None
            and "batch" not in self.names
            and (self.is_open or len(self.required) == 3)
        ):
            ordered.append(more["batch"])
        if missing := [name for name in self.required[len(ordered) :] if name not in named]:
            raise InputError(
                f"{type(module).__name__} takes {missing[0]}, but the data has no tensor of that name"
            )
        return module(
            *ordered, **{n: value for n, value in named.items() if n not in self.names[: len(ordered)]}
        )


def parameter_of(module: nn.Module) -> Tensor:
    """One that shows the module's device and precision."""
    return next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0))


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Without dropout or gradients; each part then returns to its own mode."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        for part, mode in modes:
            part.training = mode


@contextmanager
def counting_hops(module: nn.Module) -> Iterator[list[None]]:
    """Yields a list that gains an item each time that a layer passes messages."""
    hops: list[None] = []
    layers = [layer for layer in module.modules() if isinstance(layer, MessagePassing)]
    handles = [layer.register_propagate_forward_pre_hook(lambda *_: hops.append(None)) for layer in layers]
    try:
        yield hops
    finally:
        for handle in handles:
            handle.remove()


def forget_graphs(module: nn.Module, in_batches: bool) -> None:
    """A PyG layer with `cached=True` would answer every graph with the edges of its first."""
    for layer in module.modules():
        if isinstance(layer, MessagePassing) and getattr(layer, "cached", False):
            if in_batches:
                raise InputError(
                    f"{layer} has cached=True, so it would use one batch's edges for all; turn that off"
                )
            for name in [name for name in vars(layer) if name.startswith("_cached_")]:
                setattr(layer, name, None)
