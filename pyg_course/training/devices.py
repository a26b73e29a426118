"""Where training runs: the device, the other processes under torchrun, and CUDA graph replay."""

import atexit
import logging
import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor

from pyg_course.errors import InputError

log = logging.getLogger(__name__)
_WARM_UP_CALLS = 3


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = _best_device(torch.cuda.is_available())
    try:
        device = torch.device(f"cuda:{_own_gpu()}" if name == "cuda" else name)
        # On a card too old for this torch, allocating works and only the first real operation fails.
        torch.ones(2, device=device).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"device {name!r} cannot be used ({reason}); try cpu") from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


@cache
def _best_device(has_gpu: bool) -> str:
    try:
        return choose_device("cuda" if has_gpu else "cpu").type
    except InputError as error:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # the ranks must all be on one kind of device
            raise
        log.warning("The GPU cannot be used, so this runs on the CPU: %s", error.__cause__)
        return "cpu"


def _own_gpu() -> int:
    """The one that torchrun assigned, or else the one that the caller has made current."""
    return int(os.environ["LOCAL_RANK"]) if "LOCAL_RANK" in os.environ else torch.cuda.current_device()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else int(os.environ.get("RANK", 0))


def join_ranks(device: torch.device) -> int:
    """Connect to the other processes that torchrun started, if any. Returns how many there are in all."""
    if not distributed.is_initialized() and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
    return distributed.get_world_size() if distributed.is_initialized() else 1


def from_first_rank(value: Any) -> Any:
    """Rank 0's `value` on every rank, so that all take the same decisions."""
    if not distributed.is_initialized():
        return value
    box = [value]
    distributed.broadcast_object_list(box)
    return box[0]


class Replayed:
    """Records a function of fixed shapes as a CUDA graph; on small graphs, launching kernels is most of a step.

    Each call runs the function exactly once. The result is overwritten by the next call.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function, self.calls = function, 0
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream = torch.cuda.Stream()  # torch's default for recording stays on the first GPU that used it

    def __call__(self, *arguments: Any) -> Tensor:
        self.calls += 1
        if self.calls <= _WARM_UP_CALLS:  # on the stream that will record
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                result = self.function(*arguments)
            torch.cuda.current_stream().wait_stream(self.stream)
            return result
        if self.calls == _WARM_UP_CALLS + 1:
            self._record(arguments)
        if self.graph is None:
            return self.function(*arguments)
        self.graph.replay()
        return self.result

    def _record(self, arguments: tuple[Any, ...]) -> None:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph, stream=self.stream):
                self.result = self.function(*arguments)
            self.graph = graph
        except RuntimeError as error:
            torch.cuda.set_stream(stream)
            log.warning("This step cannot be replayed as a CUDA graph, so it runs as usual: %s", error)
