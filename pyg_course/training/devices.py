"""Where training runs: the device, the other processes under torchrun, and CUDA graph replay."""

import atexit
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from pyg_course.errors import InputError
from pyg_course.training.trial import check_operations

log = logging.getLogger(__name__)
_WARM_UP_CALLS = 3


def choose_device(name: str, model: nn.Module | None = None) -> torch.device:
    """The device of that name, once it has computed something. "auto" takes one that can hold `model`."""
    if name == "auto":
        has_mps = torch.backends.mps.is_available() and not _has_ranks() and _suits_mps(model)
        name = _best_device(torch.cuda.is_available(), has_mps)
    try:
        device = torch.device(f"cuda:{_own_gpu()}" if name == "cuda" else name)
        if device.type == "mps" and _has_ranks():
            raise RuntimeError("several processes train on cuda or cpu only")
        if device.type == "mps" and not _suits_mps(model):
            raise RuntimeError("it holds no float64 or sparse weights")
        if device.type != "cpu":
            check_operations(device)
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"device {name!r} cannot be used ({reason}); try cpu") from error
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


@cache
def _best_device(has_cuda: bool, has_mps: bool) -> str:
    for name in ["cuda"] * has_cuda + ["mps"] * has_mps:
        try:
            return choose_device(name).type
        except InputError as error:
            if _has_ranks():  # they must all be on one kind of device
                raise
            log.warning("The GPU (%s) cannot be used, so this runs without it: %s", name, error.__cause__)
    return "cpu"


def _suits_mps(model: nn.Module | None) -> bool:
    held = [] if model is None else [*model.parameters(), *model.buffers()]
    return all(tensor.dtype != torch.float64 and tensor.layout == torch.strided for tensor in held)


def _has_ranks() -> bool:
    return distributed.is_initialized() or int(os.environ.get("WORLD_SIZE", 1)) > 1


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
        """Recording runs nothing on the device, so a failure leaves the weights and Adam's moments as they were."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph, stream=self.stream):
                result = self.function(*arguments)
            self.graph, self.result = graph, result
        except Exception as error:  # one that is not due to recording comes again in the usual run
            torch.cuda.set_stream(stream)
            log.warning(
                "This step cannot be replayed as a CUDA graph, so it runs as usual (--no-replay, or "
                "replay=False, skips the attempt): %s",
                str(error.__context__ or error).partition("\n")[0],  # ending the capture hides the cause
            )
            _free_generator()


def _free_generator() -> None:
    """Older torch leaves the generator in capture mode after a failure, so that the next dropout raises.

    A capture that succeeds ends that mode. A new generator state would not do: the graphs that are already
    recorded keep the old one.
    """
    with suppress(RuntimeError):
        graph, scratch = torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda")
        torch.cuda.synchronize()
        # Not `torch.cuda.graph`, which empties the cache of an allocator that may still expect the failed capture.
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            scratch.add_(1)  # an empty graph draws a warning
            graph.capture_end()
        torch.cuda.synchronize()
