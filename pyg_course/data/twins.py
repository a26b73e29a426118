"""Which graphs are copies of one another, so that a split can keep them together."""

import numpy as np
from pandas.util import hash_array
from torch import Tensor
from torch_geometric.data import Batch

_ROUNDS = 8


def twin_groups(union: Batch, x: Tensor, edge_attr: Tensor | None) -> np.ndarray:
    """For each graph, the first one that looks the same to message passing, in any order of its nodes.

    This is Weisfeiler and Leman's colour refinement, for all graphs at once.
    """
    sender, receiver = union.edge_index.numpy()
    colours = _row_hashes(x)
    kinds = np.uint64(1) if edge_attr is None else _row_hashes(edge_attr)
    for _ in range(_ROUNDS):
        gathered = colours.copy()
        np.add.at(gathered, receiver, hash_array(colours[sender] + kinds))
        colours = hash_array(gathered)
    whole = np.add.reduceat(colours, union.ptr[:-1].numpy())
    _, first, group = np.unique(whole, return_index=True, return_inverse=True)
    return first[group]


def _row_hashes(values: Tensor) -> np.ndarray:
    hashes = np.ones(len(values), np.uint64)
    for column in values.float().t().contiguous().numpy().view(np.uint32):
        hashes = hash_array(hashes + column)
    return hashes
