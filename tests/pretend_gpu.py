"""A GPU for machines that have none: inside `with pretend("cuda")` or `"mps"`, torch seems to have one.

Everything is computed on the CPU, and some memory merely counts as the device's. One torch mode sees the
calls that Python makes: it says where each result belongs, and refuses what a GPU refuses. Another sees the
operators beneath, those of the backward pass too: it claims their memory and records them during a capture.

It knows nothing of streams, of real memory or of Triton: the CPU's kernels stand in for the GPU's.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from weakref import WeakSet

import pytest
import torch
import torch._dynamo  # the optimisers import it, and on import it would question the GPU
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from pyg_course.kernels import launch, probe
from pyg_course.training import devices, loop, trial

MEMORY = 2**34
# Their result, or its shape, depends on values, so the host waits for them.
WAITING = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
# These may be given tensors of both places.
CROSSING = {"copy_", "_foreach_copy_", "_has_compatible_shallow_copy_type", "__set__"}


def tensors_in(*values):
    found = []
    for value in values:
        if isinstance(value, list | tuple | dict):
            found += tensors_in(*(value.values() if isinstance(value, dict) else value))
        elif isinstance(value, Tensor) and value.layout == torch.strided:
            found.append(value)
    return found


@contextmanager
def unwatched():
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad():
        yield


def storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


class Gpu:
    def __init__(self, kind):
        self.device, self.memory = torch.device(kind, 0), WeakSet()
        self.recording = None  # the graph that is being captured
        self.generator_is_capturing = False
        self.broken = {}  # an operator's name, and the function that runs in its place
        self.operators, self.kernels, self.replays, self.seeds = set(), set(), 0, []

    def holds(self, tensor):
        return tensor.layout == torch.strided and storage(tensor) in self.memory

    def claim(self, made, given):
        """Count as the device's, and return, those of `made` that share no memory with `given`."""
        known = {storage(tensor) for tensor in given}
        fresh = [tensor for tensor in tensors_in(made) if storage(tensor) not in known]
        if self.device.type == "mps" and any(tensor.dtype == torch.float64 for tensor in fresh):
            raise TypeError("the MPS framework doesn't support float64")
        self.memory.update(map(storage, fresh))
        return fresh

    def wait(self, why):
        if self.recording is not None:
            self.recording.spoiled = True
            raise RuntimeError(f"operation not permitted when stream is capturing ({why})")

    def draw(self):
        """As in torch 2.9, where only a capture that ends well gives the generator back."""
        if self.generator_is_capturing and self.recording is None:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")

    def run(self, work, given):
        """Do the device's `work`, which reads or writes `given`. Returns its result."""
        if self.recording is None:
            self.claim(out := work(), given)
            return out
        for memory in map(storage, filter(self.holds, given)):
            if memory not in self.recording.before:
                self.recording.before[memory] = memory.clone()
        fresh = self.claim(out := work(), given)
        slots = {k: t.detach() for k, t in enumerate(tensors_in(out)) if any(t is new for new in fresh)}
        self.recording.steps.append((work, slots))
        return out

    @contextmanager
    def watching(self):
        """Modes belong to one thread."""
        if self.device.type == "mps" and threading.current_thread() is not threading.main_thread():
            raise RuntimeError("MPS is used from two threads")
        operators = Operators(self)
        with Calls(self, operators), operators:
            yield


class Calls(TorchFunctionMode):
    def __init__(self, gpu, operators):
        super().__init__()
        self.gpu, self.operators = gpu, operators

    def __torch_function__(self, function, _, args=(), kwargs=None):
        gpu, kwargs, name = self.gpu, dict(kwargs or {}), function.__name__
        if name == "__get__":
            asked, kind = getattr(function.__self__, "__name__", ""), gpu.device.type
            if asked in ("device", "is_cpu", f"is_{kind}") and gpu.holds(args[0]):
                return {"device": gpu.device, "is_cpu": False}.get(asked, True)
            return function(*args)
        if function in (Tensor.to, Tensor.cpu, Tensor.cuda):
            return self.move(args[0], *(args[1:] if name == "to" else [name]), **kwargs)
        given = tensors_in(args, kwargs)
        there = any(map(gpu.holds, given))
        if there:
            self.check(name, args, kwargs, given)
        if name == "backward" and there:
            return self.backward(*args)
        if kwargs.get("device") is not None and name != "_parse_to":
            if name == "as_tensor" and given:
                return self.move(args[0], **kwargs)
            there = torch.device(kwargs["device"]).type == gpu.device.type
            kwargs["device"] = "cpu" if there else kwargs["device"]
        if there and kwargs.get("generator") is not None:
            raise RuntimeError(f"Expected a '{gpu.device.type}' device type for generator but found 'cpu'")
        if there and name in ("tolist", "tensor", "as_tensor", "new_tensor"):
            gpu.wait(name)
        if name in ("numpy", "tolist", "__array__"):
            with _disable_current_modes():
                return function(*args, **kwargs)
        with self.operators.placing(there):
            out = function(*args, **kwargs)
        if there:
            gpu.claim(out, given)  # such as `torch.tensor`, which fills its memory without an operator
        return out

    def check(self, name, args, kwargs, given):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError(f"can't convert {self.gpu.device} device type tensor to numpy")
        on_host = [tensor for tensor in given if tensor.dim() and not self.gpu.holds(tensor)]
        if on_host:
            self.gpu.wait(f"{name} of a tensor on the host")
            is_indexed = name in ("__getitem__", "__setitem__") and self.gpu.holds(args[0])
            if not is_indexed and name not in CROSSING:
                raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")

    def move(self, tensor, *args, copy=False, **kwargs):
        gpu = self.gpu
        if args and isinstance(args[0], Tensor):
            args = (gpu.device if gpu.holds(args[0]) else args[0].device, args[0].dtype)
        device, dtype = torch._C._nn._parse_to(*args, **kwargs)[:2]
        there = gpu.holds(tensor) if device is None else device.type == gpu.device.type
        if crosses := there != gpu.holds(tensor):
            gpu.wait("a copy between host and device")
        with self.operators.placing(there):
            return tensor.to("cpu" if there else device, dtype, copy=copy or crosses)

    def backward(self, loss):
        """`loss.backward()` would run with this mode off, and our own backward functions ask for devices."""
        with self.operators.placing(True):
            seed = torch.ones_like(loss)
            with self:
                torch.autograd.graph._engine_run_backward(
                    (loss,), (seed,), False, False, (), allow_unreachable=True, accumulate_grad=True
                )


class Operators(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.there = gpu, False

    @contextmanager
    def placing(self, there):
        before, self.there = self.there, there
        try:
            yield
        finally:
            self.there = before

    def __torch_dispatch__(self, operator, _, args=(), kwargs=None):
        gpu, kwargs, name = self.gpu, kwargs or {}, operator.overloadpacket.__name__
        with torch._C.DisableTorchFunction():
            if not self.there or operator.is_view or torch.Tag.inplace_view in operator.tags:
                return operator(*args, **kwargs)
            gpu.operators.add(name)
            given = tensors_in(args, kwargs)
            waits = any(tag in operator.tags for tag in WAITING)
            if name.startswith("index") and isinstance(
                args[1], list | tuple
            ):  # only a mask has to be counted
                waits = any(index.dtype == torch.bool for index in tensors_in(args[1]))
            if waits and any(map(gpu.holds, given)):
                gpu.wait(name)
            if torch.Tag.nondeterministic_seeded in operator.tags:
                gpu.draw()
                if gpu.recording is not None:
                    gpu.recording.steps.append((gpu.draw, {}))
            if gpu.recording is not None:  # a graph keeps the device's addresses, but the host's values
                args = tree_map_only(Tensor, lambda t: t.detach() if gpu.holds(t) else t.clone(), args)
            return gpu.run(partial(gpu.broken.get(name, operator), *args, **kwargs), given)


class Graph:
    """Python needs results to go on, so a capture does compute. At its end, all that it did is taken back."""

    def __init__(self, gpu):
        self.gpu, self.steps, self.before, self.spoiled = gpu, [], {}, False

    def capture_begin(self):
        self.gpu.recording, self.gpu.generator_is_capturing = self, True
        self.random_state = torch.get_rng_state()

    def capture_end(self):
        self.gpu.recording = None
        with unwatched():
            torch.set_rng_state(self.random_state)
            for memory, content in self.before.items():
                memory.copy_(content)
            for _, slots in self.steps:
                for tensor in slots.values():
                    storage(tensor).fill_(255)  # NaN, as nothing has been computed yet
        if self.spoiled:
            raise RuntimeError("operation failed due to a previous error during capture")
        self.gpu.generator_is_capturing = False

    def replay(self):
        self.gpu.replays += 1
        with unwatched():
            for work, slots in self.steps:
                results = tensors_in(work())
                for k, slot in slots.items():
                    slot.copy_(results[k])


@contextmanager
def capturing(graph, stream):
    graph.capture_begin()
    try:
        yield
    finally:
        graph.capture_end()


def torch_module(gpu):
    """What stands in for the functions of `torch.cuda` or `torch.mps`."""

    def giving(value):
        return lambda *_, **__: value

    shared = {"manual_seed": gpu.seeds.append, "get_rng_state": giving(None), "set_rng_state": giving(None)}
    if gpu.device.type == "mps":
        return shared | {"recommended_max_memory": giving(MEMORY), "current_allocated_memory": giving(0)}
    stream = SimpleNamespace(wait_stream=giving(None))
    return shared | {
        "current_device": giving(0),
        "set_device": giving(None),
        "mem_get_info": giving((MEMORY, MEMORY)),
        "get_device_properties": giving(SimpleNamespace(total_memory=MEMORY)),
        "synchronize": lambda *_: gpu.wait("synchronize"),
        "Stream": giving(stream),
        "current_stream": giving(stream),
        "set_stream": giving(None),
        "stream": nullcontext,
        "CUDAGraph": partial(Graph, gpu),
        "graph": capturing,
        "is_current_stream_capturing": lambda: gpu.recording is not None,
    }


def forget_devices():
    for found in (probe.passes_trial, trial.check_operations, devices._best_device):
        found.cache_clear()


@contextmanager
def pretend(kind="cuda", triton=True):
    """Yields the `Gpu`, which tells what has run on it."""
    gpu, dispatch = Gpu(kind), launch._dispatch

    def launch_kernel(name, shape, inputs, outputs, scalar):
        given = [tensor for tensor in inputs + outputs if tensor.numel()]
        if len(places := set(map(gpu.holds, given))) > 1:
            raise ValueError(f"{name} is given a tensor on the host")
        with unwatched():
            inputs, outputs = tree_map_only(Tensor, Tensor.detach, (inputs, outputs))
            work = partial(dispatch, name, shape, inputs, outputs, scalar)
            if True not in places:
                return work()
            gpu.kernels.add(name)
            return gpu.run(work, given)

    class Threads(ThreadPoolExecutor):
        def submit(self, work, *args):
            return super().submit(gpu.watching()(work), *args)

    with pytest.MonkeyPatch.context() as patch:
        for name, function in torch_module(gpu).items():
            patch.setattr(getattr(torch, kind), name, function)
        patch.setattr(torch.cuda, "is_available", lambda: kind == "cuda")
        patch.setattr(torch.backends.mps, "is_available", lambda: kind == "mps")
        patch.setattr(launch, "_HAS_TRITON", triton)
        patch.setattr(launch, "_dispatch", launch_kernel)
        patch.setattr(loop, "ThreadPoolExecutor", Threads)
        forget_devices()
        try:
            with gpu.watching():
                yield gpu
        finally:
            forget_devices()
