"""Bring every graph format that PyG knows to one checked edge list."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.typing import SparseTensor

from pyg_course.graph.sampled_index import SampledIndex

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def is_matrix(graph: Any) -> bool:
    return isinstance(graph, SparseTensor) or (isinstance(graph, Tensor) and graph.layout != torch.strided)


def matrix_edges(matrix: Any) -> tuple[Tensor, Tensor | None, tuple[int, int]]:
    """Edges, weights and (senders, receivers) of a transposed sparse matrix. All ones means no weights."""
    if isinstance(matrix, SparseTensor):
        receiver, sender, values = matrix.coo()
        edge_index = torch.stack([sender, receiver])
    elif matrix.layout == torch.sparse_coo and not matrix.requires_grad:
        # Not coalesced: repeated entries stay repeated edges, as in a [2, E] tensor.
        edge_index, values = matrix._indices().flip(0), matrix._values()
    elif matrix.layout == torch.sparse_coo:
        matrix = matrix.coalesce()
        edge_index, values = matrix.indices().flip(0), matrix.values()
    else:
        edge_index, values = matrix.detach().to_sparse_coo()._indices().flip(0), matrix.values()
    if values is not None and not values.requires_grad and bool((values == 1).all()):
        values = None
    return edge_index, values, (matrix.size(1), matrix.size(0))


def checked_index(edge_index: Any) -> Tensor:
    if not isinstance(edge_index, Tensor):
        kind = type(edge_index).__name__
        raise TypeError(f"edge_index must be a [2, E] tensor, a sparse matrix or an Adjacency, not {kind}")
    if edge_index.dim() != 2 or (not torch.jit.is_tracing() and edge_index.size(0) != 2):
        raise ValueError(f"edge_index must have shape [2, E], not {list(edge_index.shape)}")
    if edge_index.dtype not in _INTEGERS:
        raise ValueError(f"edge_index must hold integers, not {edge_index.dtype}")
    if isinstance(edge_index, EdgeIndex):  # its claimed order is never checked, so it is not used
        edge_index = edge_index.as_tensor()
    return (edge_index.as_subclass(Tensor) if isinstance(edge_index, SampledIndex) else edge_index).long()


def checked_weight(weight: Tensor | None, edge_index: Tensor) -> Tensor | None:
    if weight is None:
        return None
    weight = weight.squeeze(1) if weight.dim() == 2 else weight
    if not torch.jit.is_tracing() and weight.shape != (edge_index.size(1),):
        expected = edge_index.size(1)
        raise ValueError(f"edge_weight must have shape [{expected}], one per edge, not {list(weight.shape)}")
    if weight.device != edge_index.device:
        raise ValueError(f"edge_weight is on {weight.device}, but edge_index is on {edge_index.device}")
    return weight if weight.is_floating_point() else weight.float()
