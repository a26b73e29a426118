"""Neighbour sampling for PyG's `NeighborLoader`."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.sampler import BaseSampler, NodeSamplerInput, SamplerOutput

from pyg_course.errors import InputError
from pyg_course.graph import Adjacency
from pyg_course.sampling.whole import AttachDegrees, plain_copy

# NeighborLoader hands these to its own sampler only, and would ignore other values without a word.
_ONLY = {
    "replace": False,
    "subgraph_type": "directional",
    "disjoint": False,
    "temporal_strategy": "uniform",
    "time_attr": None,
    "input_time": None,
    "weight_attr": None,
    "directed": True,
    "neighbor_sampler": None,
}


class UniformSampler(BaseSampler):
    """Samples the edges into each node uniformly without replacement, hop by hop."""

    def __init__(self, graph: Adjacency, num_neighbors: Sequence[int]) -> None:
        valid = isinstance(num_neighbors, Sequence) and len(num_neighbors) > 0
        if not valid or not all(isinstance(n, Integral) and n >= -1 for n in num_neighbors):
            raise InputError(
                f"the fan-out must list a count for each hop, or -1 for all, not {num_neighbors!r}"
            )
        self.rows, self.num_neighbors = graph.incoming, list(num_neighbors)
        self.generator: torch.Generator | None = None  # by default torch's own, which workers seed apart
        self._spare_maps: list[np.ndarray] = []  # all -1; each call in progress holds its own

    @property
    def edge_permutation(self) -> None:
        return None

    def sample_from_edges(self, *_: Any, **__: Any) -> SamplerOutput:
        raise InputError(
            "this sampler starts from nodes; to learn links from samples, use fit with loader='neighbor'"
        )

    def sample_from_nodes(self, index: NodeSamplerInput, **_: Any) -> SamplerOutput:
        from pyg_course.kernels.cpu.compiling import run
        from pyg_course.sampling.draw import sample_hop

        ptr, neighbor, edge = (part.numpy() for part in self.rows[:3])
        num_nodes, nodes = len(ptr) - 1, index.node.cpu().numpy().astype(np.int64)
        if len(nodes) and not 0 <= nodes.min() <= nodes.max() < num_nodes:
            raise InputError(f"input_nodes must lie between 0 and {num_nodes - 1}")
        try:
            place = self._spare_maps.pop()
        except IndexError:
            place = np.full(num_nodes, -1, np.int32)
        place[nodes] = np.arange(len(nodes))
        has_repeats = (place[nodes] != np.arange(len(nodes))).any()
        first, hops, node_counts = 0, [], [len(nodes)]
        for fan_out in self.num_neighbors:
            seen, counts = len(nodes), ptr[nodes[first:] + 1] - ptr[nodes[first:]]
            counts = counts if fan_out < 0 else np.minimum(counts, fan_out)
            hops.append(np.empty((3, counts.sum()), np.int64))
            nodes = np.concatenate([nodes, np.empty(min(hops[-1].shape[1], num_nodes) + 1, np.int64)])
            seed = int(torch.randint(2**62, (), generator=self.generator))
            nodes = nodes[
                : run(sample_hop, ptr, neighbor, counts, first, seen, seed, nodes, place, *hops[-1])
            ]
            node_counts.append(len(nodes) - seen)
            first = seen
        place[nodes] = -1
        self._spare_maps.append(place)
        slots, senders, receivers = np.concatenate(hops, axis=1)
        if has_repeats:  # each copy of a seed gets its loops from itself, or they would count as neighbours
            senders = np.where(nodes[senders] == nodes[receivers], receivers, senders)
        return SamplerOutput(
            *map(torch.from_numpy, (nodes, senders, receivers, edge.take(slots).astype(np.int64))),
            num_sampled_nodes=node_counts,
            num_sampled_edges=[hop.shape[1] for hop in hops],
            metadata=(index.input_id, index.time),
        )


def _is_default(name: str, value: Any) -> bool:
    return not isinstance(value, Tensor) and getattr(value, "value", value) == _ONLY[name]  # or PyG's enum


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
    asked = {name: kwargs.pop(name) for name in _ONLY if name in kwargs}
    if unsupported := [name for name, value in asked.items() if not _is_default(name, value)]:
        raise InputError(f"neighbor_loader samples uniformly without replacement; it has no {unsupported}")
    data = plain_copy(data)
    seeds = None if input_nodes is None else torch.as_tensor(input_nodes).cpu()
    if seeds is not None and (seeds.dim() != 1 or (seeds.is_floating_point() and len(seeds))):
        raise InputError("input_nodes must list node numbers, or be a mask of booleans")
    if seeds is not None and seeds.dtype == torch.bool and len(seeds) != data.num_nodes:
        raise InputError(f"input_nodes is a mask of {len(seeds)} nodes, but the graph has {data.num_nodes}")
    sampler = UniformSampler(
        Adjacency.from_edges(data.edge_index.cpu(), data.num_nodes, copy=False), num_neighbors
    )
    return NeighborLoader(
        data,
        list(num_neighbors),
        seeds,
        neighbor_sampler=sampler,
        transform=AttachDegrees(data, kwargs.pop("transform", None)),
        batch_size=batch_size,
        shuffle=shuffle,
        **kwargs,
    )
