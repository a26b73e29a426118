"""Whether a call to one of PyG's layers can take a kernel, and its graph in the kernels' form."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from pyg_course.graph import Adjacency, SampledIndex
from pyg_course.graph.formats import checked_index
from pyg_course.kernels import has_kernels

MIN_VALUES = 100_000  # edges × width; below this, a kernel's overhead outweighs what it saves
_STEPS = ("propagate", "message", "aggregate", "edge_update")
_HOOKS = tuple(f"_{step}_forward{when}_hooks" for step in _STEPS for when in ("_pre", ""))
_OWN_STEPS = ("message", "aggregate", "update", "edge_update", "edge_updater")
_sorted = WeakIdKeyDictionary()  # each graph lives as long as the tensor that it was made from


def has_stock_method(layer: Any, name: str, owner: type) -> bool:
    """Whether `layer.name` is the one of `owner`, or PyG's generated copy of it."""
    found = getattr(getattr(layer, name), "__func__", None)
    generated = (f"{cls.__module__}_{cls.__name__}_{name}" for cls in type(layer).__mro__)
    return found is not None and (found is getattr(owner, name) or found.__module__ in generated)


def _is_ours(module: Any, name: str) -> bool:
    method = module.__dict__[name]
    return isinstance(method, partial) and method.func.__module__.startswith(__package__)


def is_hooked(module: Any) -> bool:
    """Whether anything would notice if the module were not called."""
    state = module.__dict__
    hooks = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    is_wrapped = "forward" in state and not _is_ours(module, "forward")
    return is_wrapped or any(state[name] or getattr(nn.modules.module, f"_global{name}") for name in hooks)


def is_plain(x: Any) -> bool:
    return type(x) in (Tensor, nn.Parameter) and x.layout == torch.strided


def fuses(layer: Any, edge_index: Any, x: Any, width: int | None = None) -> bool:
    """Whether a kernel may stand in for PyG's steps here, and is worth it. `width` is a message's."""
    if type(edge_index) not in (Tensor, EdgeIndex, SampledIndex) or edge_index.layout != torch.strided:
        return False
    if not is_plain(x) or edge_index.dim() != 2 or x.dim() < 2 or not has_kernels(x) or not x.numel():
        return False
    if edge_index.size(1) * (width or x.numel() // x.size(layer.node_dim)) < MIN_VALUES:
        return False
    # Checking the indices waits for the GPU, which is not allowed while a CUDA graph is recorded.
    if x.is_cuda and not torch.compiler.is_compiling() and torch.cuda.is_current_stream_capturing():
        return False
    # All of this may have changed since `accelerate` looked at the layer.
    is_watched = (
        layer._explain or any(map(layer.__dict__.get, _HOOKS + _OWN_STEPS)) or is_hooked(layer.aggr_module)
    )
    if "propagate" in layer.__dict__ and not _is_ours(layer, "propagate"):
        is_watched = is_watched or not has_stock_method(layer, "propagate", MessagePassing)
    return not is_watched and edge_index.device == x.device and edge_index.dtype in (torch.int64, torch.int32)


def graph_for(
    layer: Any, edge_index: Tensor, size: Any, senders: int, receivers: int | None
) -> Adjacency | None:
    """Sorted once for each tensor, and anew if that was edited. None if the sizes disagree, which PyG reports.

    A batch's whole-graph degrees are left behind, since PyG's layers count those of the batch.
    """
    is_forward = layer.flow == "source_to_target"
    given = layer._check_input(edge_index, size)[:: 1 if is_forward else -1]
    receivers = (senders if given[1] is None else given[1]) if receivers is None else receivers
    if given[0] not in (None, senders) or given[1] not in (None, receivers):
        return None
    edges, shape = checked_index(edge_index), (senders, receivers)
    edges = edges if is_forward else edges.flip(0)
    if torch.compiler.is_compiling():
        return Adjacency(edges, None, shape)
    graph = _sorted.get(edge_index)
    if (
        graph is None
        or (graph.num_senders, graph.num_receivers) != shape
        or not graph.edge_index.equal(edges)
    ):
        with torch.inference_mode(False):  # so that training can use it later
            graph = _sorted[edge_index] = Adjacency(edges.clone(), None, shape)
    return graph
