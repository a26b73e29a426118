"""Neighbour sampling for PyG's loaders."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import (
    BaseSampler,
    EdgeSamplerInput,
    NegativeSampling,
    NodeSamplerInput,
    SamplerOutput,
)
from torch_geometric.sampler.neighbor_sampler import edge_sample

from pyg_course.errors import InputError
from pyg_course.graph import Adjacency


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

    def sample_from_edges(
        self, index: EdgeSamplerInput, neg_sampling: NegativeSampling | None = None
    ) -> SamplerOutput:
        return edge_sample(
            index,
            lambda ends, _time: self.sample_from_nodes(NodeSamplerInput(None, ends)),
            num_nodes=len(self.rows[0]) - 1,
            disjoint=False,
            neg_sampling=neg_sampling,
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
                : run(sample_hop, ptr, neighbor, edge, counts, first, seen, seed, nodes, place, *hops[-1])
            ]
            node_counts.append(len(nodes) - seen)
            first = seen
        place[nodes] = -1
        self._spare_maps.append(place)
        edges, senders, receivers = (np.concatenate([hop[k] for hop in hops]) for k in range(3))
        if has_repeats:  # each copy of a seed gets its loops from itself, or they would count as neighbours
            senders = np.where(nodes[senders] == nodes[receivers], receivers, senders)
        return SamplerOutput(
            *map(torch.from_numpy, (nodes, senders, receivers, edges)),
            num_sampled_nodes=node_counts,
            num_sampled_edges=[hop.shape[1] for hop in hops],
            metadata=(index.input_id, index.time),
        )
