"""Cluster-GCN: PyG's `ClusterLoader` over a METIS partition."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import ClusterData, ClusterLoader
from torch_geometric.loader.utils import filter_data

from pyg_course.errors import InputError
from pyg_course.graph import Adjacency
from pyg_course.kernels.rows import ranges
from pyg_course.sampling.whole import AttachDegrees, plain_copy


def partition(graph: Adjacency, num_parts: int, seed: int = 0) -> Tensor:
    """The part of each node, chosen to cut few edges. Parts are numbered without gaps; there may be fewer."""
    import scipy.sparse

    try:
        import pymetis
    except ImportError as error:
        raise InputError(
            "partitioning needs pymetis: `pip install pymetis` builds it with a C++ compiler. "
            "Neighbour sampling needs neither."
        ) from error

    nodes = graph.num_receivers
    if not isinstance(num_parts, int) or not 1 <= num_parts <= nodes:
        raise InputError(f"the number of parts must be between 1 and the {nodes} nodes, not {num_parts!r}")
    # METIS crashes unless the graph is symmetric and has neither loops nor repeats.
    ends = graph.edge_index.numpy()
    edges = scipy.sparse.csr_array((ends[0] != ends[1], (ends[0], ends[1])), shape=(nodes, nodes))
    edges = edges + edges.T
    edges.eliminate_zeros()
    if num_parts == 1 or edges.nnz == 0:
        return torch.arange(nodes) * num_parts // nodes
    adjacency = pymetis.CSRAdjacency(edges.indptr.astype(np.int64), edges.indices.astype(np.int64))
    _, parts = pymetis.part_graph(num_parts, adjacency, options=pymetis.Options(seed=seed % 2**31))
    return torch.as_tensor(np.asarray(parts)).unique(return_inverse=True)[1]


class _Parts(ClusterData):
    """Keeps the graph as it is and cuts batches from it; PyG's holds a reordered copy of everything."""

    def __init__(self, data: Data, num_parts: int, seed: int) -> None:
        self.data, self.graph = data, Adjacency.from_edges(data.edge_index.cpu(), data.num_nodes, copy=False)
        self.part_of_node = partition(self.graph, num_parts, seed)
        self.members = self.part_of_node.argsort(stable=True).split(self.part_of_node.bincount().tolist())
        self.num_parts, self.attach = len(self.members), AttachDegrees(data)
        self._rank = torch.empty_like(self.part_of_node)  # each node's place within its part
        for members in self.members:
            self._rank[members] = torch.arange(len(members))

    def __len__(self) -> int:
        return self.num_parts

    def __getitem__(self, part: int) -> Data:
        return self.join([part])

    def join(self, parts: list[int]) -> Data:
        """The subgraph on these parts, with the edges between them."""
        members, rows = [self.members[part] for part in parts], self.graph.incoming
        nodes, sizes = torch.cat(members), torch.tensor([len(part) for part in members])
        offset = torch.full((self.num_parts,), -1).index_put_(
            (torch.as_tensor(parts),), sizes.cumsum(0) - sizes
        )
        slots, receivers = ranges(rows.ptr, nodes)
        senders = rows.neighbor[slots]
        sender_offset = offset[self.part_of_node[senders]]
        inside = (sender_offset >= 0).nonzero()[:, 0]
        senders, edges = sender_offset[inside] + self._rank[senders[inside]], rows.edge[slots[inside]].long()
        batch = filter_data(self.data, nodes, senders, receivers[inside], edges)
        batch.n_id, batch.e_id = batch.get("n_id", nodes), batch.get("e_id", edges)
        return self.attach(batch)


class _PartLoader(ClusterLoader):
    def _collate(self, batch: list[int]) -> Data:  # PyG's fails on a batch without edges
        return self.cluster_data.join(batch)


def cluster_loader(
    data: Data, num_parts: int, batch_size: int = 1, shuffle: bool = False, seed: int = 0, **kwargs: Any
) -> ClusterLoader:
    """PyG's `ClusterLoader`: each batch is `batch_size` parts, with the edges between them restored.

    A batch's `edge_index` carries the whole graph's degrees. Parts that come out empty are dropped.
    `seed` is the partition's; other arguments (`num_workers`, ...) go to the loader.
    """
    return _PartLoader(
        _Parts(plain_copy(data), num_parts, seed), batch_size=batch_size, shuffle=shuffle, **kwargs
    )
