"""Pairs of nodes in which u → v and v → u are the same."""

import torch
from torch import Tensor


def pair_keys(pairs: Tensor, num_nodes: int) -> Tensor:
    """One number for each unordered pair."""
    return pairs[0].minimum(pairs[1]) * num_nodes + pairs[0].maximum(pairs[1])


def key_pairs(keys: Tensor, num_nodes: int) -> Tensor:
    low = keys // num_nodes
    return torch.stack([low, keys - low * num_nodes])  # ONNX cannot export % by a dynamic size


def distinct_pairs(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
    """The distinct pairs, with the lower end first, and which of them each edge is."""
    keys, pair_of_edge = pair_keys(edge_index, num_nodes).unique(return_inverse=True)
    return key_pairs(keys, num_nodes), pair_of_edge
