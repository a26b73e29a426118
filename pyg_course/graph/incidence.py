"""Which edges touch which nodes."""

from typing import NamedTuple

import torch
from torch import Tensor

from pyg_course.graph.adjacency import Adjacency
from pyg_course.graph.unordered import distinct_pairs
from pyg_course.kernels.reference import scatter


class Incidence(NamedTuple):
    """The incidence matrix B between nodes and edge states, of which each distinct edge has one."""

    ends: Tensor  # [2, M]: the two nodes of each state
    state_of_edge: Tensor  # [E]
    to_nodes: Adjacency  # B: from each state to the nodes that read it
    to_edges: Adjacency  # from each node to the states that read it; Bᵀ unless directed
    echoes: Tensor  # [M, 1]: how often a state comes back to itself through its nodes

    @staticmethod
    def of(graph: Adjacency, directed: bool) -> "Incidence":
        """Undirected, u → v, v → u and their repeats share a state. Directed, each edge has its own."""
        ends, nodes = graph.edge_index, graph.num_senders
        state_of_edge = torch.arange(graph.num_edges, device=ends.device)
        if not directed:
            ends, state_of_edge = distinct_pairs(ends, nodes)
        states, is_loop = torch.arange(ends.size(1), device=ends.device), ends[0] == ends[1]
        tails, heads = torch.stack([ends[0], states]), torch.stack([ends[1], states])
        if not directed:
            tails = heads = torch.cat([tails, heads[:, ~is_loop]], dim=1)
        to_nodes = Adjacency(heads.flip(0), None, (ends.size(1), nodes))
        to_edges = Adjacency(tails, None, (nodes, ends.size(1)))
        echoes = is_loop.long() if directed else 2 - is_loop.long()
        return Incidence(ends, state_of_edge, to_nodes, to_edges, echoes[:, None])

    def merge(self, edge_attr: Tensor) -> Tensor:
        """Each state as the mean of its edges' rows."""
        return scatter(edge_attr, self.state_of_edge, self.ends.size(1), "mean")
