"""The line graph: a node for each edge, joined where the edges meet."""

from typing import NamedTuple

import torch
from torch import Tensor

from pyg_course.graph.adjacency import Adjacency
from pyg_course.graph.incidence import Incidence
from pyg_course.kernels.rows import ranges


class LineGraph(NamedTuple):
    edge_index: Tensor  # [2, L]: the line graph's edges; both directions unless it is directed
    ends: Tensor  # [2, M]: the two ends, in the original graph, of each of its M nodes
    node_of_edge: Tensor  # [E]: the node that each original edge became
    incidence: Tensor  # [2, K]: (original node, line-graph node) for each end; if directed, the receiving end


def line_graph(
    edge_index: Tensor, num_nodes: int, directed: bool = False, max_edges: int = 50_000_000
) -> LineGraph:
    """Build the line graph, unless it would have more than `max_edges` edges.

    Undirected (the default): u → v, v → u and their repeats are one node, and two nodes are joined
    if their edges share an end. Directed: edge k is node k, and u → v leads to each other v → w.
    A node of degree d makes d (d − 1) edges; `NodeEdgeConv` gives their sums without listing them.
    """
    incidence = Incidence.of(Adjacency.from_edges(edge_index, num_nodes, copy=False), directed)
    arriving, meeting_at = incidence.to_nodes.edge_index
    leaving = incidence.to_edges.outgoing
    partners = leaving.ptr.diff()[meeting_at]
    size = int(partners.sum() - incidence.echoes.sum())
    if size > max_edges:
        raise ValueError(
            f"the line graph would have {size:,} edges, above max_edges={max_edges:,}; "
            "NodeEdgeConv passes messages between edges without building it"
        )
    slots, source = ranges(leaving.ptr, meeting_at)
    pairs = torch.stack([arriving[source], leaving.neighbor[slots].long()])
    touching = incidence.to_nodes.edge_index.flip(0)
    return LineGraph(pairs[:, pairs[0] != pairs[1]], incidence.ends, incidence.state_of_edge, touching)
