"""PyG's `NeighborLoader` and `LinkNeighborLoader` on our sampler."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader

from pyg_course.errors import InputError
from pyg_course.graph import Adjacency
from pyg_course.sampling.gathering import quick_to_gather
from pyg_course.sampling.neighbor import UniformSampler
from pyg_course.sampling.whole import AttachDegrees, plain_copy

# The loaders hand these to their own sampler only, and would ignore other values without a word.
_ONLY = {
    "replace": False,
    "subgraph_type": "directional",
    "disjoint": False,
    "temporal_strategy": "uniform",
    "time_attr": None,
    "input_time": None,
    "edge_label_time": None,
    "weight_attr": None,
    "directed": True,
    "neighbor_sampler": None,
}


def neighbor_loader(
    data: Data,
    num_neighbors: Sequence[int],
    batch_size: int = 1024,
    input_nodes: Tensor | np.ndarray | Sequence[int] | None = None,
    shuffle: bool = False,
    **kwargs: Any,
) -> NeighborLoader:
    """PyG's `NeighborLoader`, with a fan-out per hop (-1 takes every neighbour).

    A batch starts with its `batch_size` seed nodes, and its `edge_index` carries the whole graph's
    degrees. Draws follow torch's seed. Other arguments (`num_workers`, `transform`, ...) go to the loader.
    """
    data = plain_copy(data)
    seeds = None if input_nodes is None else torch.as_tensor(input_nodes).cpu()
    if seeds is not None and (seeds.dim() != 1 or (seeds.is_floating_point() and len(seeds))):
        raise InputError("input_nodes must list node numbers, or be a mask of booleans")
    if seeds is not None and seeds.dtype == torch.bool and len(seeds) != data.num_nodes:
        raise InputError(f"input_nodes is a mask of {len(seeds)} nodes, but the graph has {data.num_nodes}")
    shared = _loader_arguments(data, num_neighbors, kwargs)
    return NeighborLoader(data, input_nodes=seeds, batch_size=batch_size, shuffle=shuffle, **shared)


def link_neighbor_loader(
    data: Data,
    num_neighbors: Sequence[int],
    batch_size: int = 1024,
    edge_label_index: Tensor | np.ndarray | None = None,
    edge_label: Tensor | np.ndarray | None = None,
    shuffle: bool = False,
    **kwargs: Any,
) -> LinkNeighborLoader:
    """PyG's `LinkNeighborLoader`: `batch_size` pairs, and sampled neighbourhoods of their ends.

    The pairs are `edge_label_index`, by default the graph's edges. `neg_sampling` or `neg_sampling_ratio`
    adds random ones. The rest is as in `neighbor_loader`.
    """
    data = plain_copy(data)
    pairs = torch.as_tensor(data.edge_index if edge_label_index is None else edge_label_index).cpu()
    if pairs.dim() != 2 or len(pairs) != 2 or pairs.is_floating_point() or pairs.dtype == torch.bool:
        raise InputError("edge_label_index must hold node numbers, in the shape [2, pairs]")
    if pairs.numel() and not 0 <= pairs.min() <= pairs.max() < data.num_nodes:
        raise InputError(f"edge_label_index must lie between 0 and {data.num_nodes - 1}")
    labels = None if edge_label is None else torch.as_tensor(edge_label).cpu()
    if labels is not None and labels.shape[:1] != pairs.shape[1:]:
        raise InputError(f"edge_label must have one row for each of the {pairs.size(1)} pairs")
    shared = _loader_arguments(data, num_neighbors, kwargs)
    return LinkNeighborLoader(
        data,
        edge_label_index=pairs.long(),
        edge_label=labels,
        batch_size=batch_size,
        shuffle=shuffle,
        **shared,
    )


def _loader_arguments(data: Data, num_neighbors: Sequence[int], asked: dict[str, Any]) -> dict[str, Any]:
    if unsupported := [name for name in _ONLY if name in asked and not _is_default(name, asked[name])]:
        raise InputError(f"the loader samples uniformly without replacement; it has no {unsupported}")
    graph = Adjacency.from_edges(data.edge_index.cpu(), data.num_nodes, copy=False)
    if "x" in data and not asked.get("num_workers"):  # workers copy into shared memory
        data.x = quick_to_gather(data.x)
    return {name: value for name, value in asked.items() if name not in _ONLY} | {
        "neighbor_sampler": UniformSampler(graph, num_neighbors),
        "num_neighbors": list(num_neighbors),
        "transform": AttachDegrees(data, asked.get("transform")),
    }


def _is_default(name: str, value: Any) -> bool:
    return not isinstance(value, Tensor) and getattr(value, "value", value) == _ONLY[name]  # or PyG's enum
