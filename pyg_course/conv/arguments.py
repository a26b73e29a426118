"""What a layer is called with, checked and brought to one form."""

from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from pyg_course.graph import Adjacency, Features, GraphLike, SparseFeatures

Nodes: TypeAlias = Features | tuple[Tensor, Tensor | None]
Size: TypeAlias = tuple[int | None, int | None] | None


class Sides(NamedTuple):
    """Unless the graph is bipartite, the receivers are the senders, or in a trimmed batch the first of them."""

    senders: Any
    receivers: Any  # None for `(x, None)`
    graph: Adjacency
    is_bipartite: bool


def read_sides(x: Nodes, edges: GraphLike, weight: Tensor | None, size: Size, flow: str) -> Sides:
    """As in PyG, a pair `x` and `size` follow the rows of `edge_index`, and `flow` says which row sends."""
    is_bipartite = isinstance(x, (tuple, list)) and not isinstance(x, SparseFeatures)
    pair: list[Any] = (
        [side if side is None else _checked(side) for side in x] if is_bipartite else [_checked(x)] * 2
    )  # type: ignore[arg-type]
    sends = int(flow == "target_to_source")
    if len(pair) != 2 or (senders := pair[sends]) is None:
        raise TypeError("x must be a tensor, or a pair in which the sending side has features")
    receivers, counts = pair[1 - sends], [senders.size(-2)] * 2
    if size is not None and size[1 - sends] is not None:
        counts[1 - sends] = size[1 - sends]
    elif receivers is not None:
        counts[1 - sends] = receivers.size(-2)

    if not isinstance(edges, Adjacency):
        graph = Adjacency.from_edges(edges, (counts[0], counts[1]), weight, copy=False)
    elif weight is not None and edges.edge_weight is not None:
        raise ValueError("this Adjacency already has weights; pass edge_weight to only one of the two")
    else:
        graph = edges if weight is None else edges.with_weight(weight, copy=False)
    if not torch.jit.is_tracing() and size is not None:
        found = graph.num_senders, graph.num_receivers
        if any(given is not None and given != count for given, count in zip(size, found, strict=True)):
            raise ValueError(f"size is {size}, but the features and edges have {found} nodes")
    graph = graph.t() if sends else graph

    if torch.jit.is_tracing():  # sizes are tensors then, and a branch on one would be recorded as fixed
        return Sides(
            senders,
            receivers if is_bipartite else senders[..., : graph.num_receivers, :],
            graph,
            is_bipartite,
        )
    if not is_bipartite and graph.num_receivers < senders.size(-2):
        receivers = dense(senders)[..., : graph.num_receivers, :]
    if graph.num_senders != senders.size(-2) or (
        receivers is not None and graph.num_receivers != receivers.size(-2)
    ):
        sizes = [None if side is None else side.size(-2) for side in (senders, receivers)]
        raise ValueError(f"{graph} does not fit features of {sizes[0]} senders and {sizes[1]} receivers")
    return Sides(senders, receivers, graph, is_bipartite)


def dense(x: Features) -> Tensor:
    return x.to_dense() if isinstance(x, SparseFeatures) else x


def _checked(x: Any) -> Any:
    if isinstance(x, SparseFeatures):
        return x
    if not isinstance(x, Tensor):
        raise TypeError(
            f"x must be a tensor or a (senders, receivers) pair of tensors, not {type(x).__name__}"
        )
    if x.dim() < 2 or not x.is_floating_point():
        raise ValueError(
            f"x must be floating-point, of shape [..., nodes, features], not {x.dtype} {list(x.shape)}"
        )
    return x if x.layout == torch.strided else x.to_dense()
