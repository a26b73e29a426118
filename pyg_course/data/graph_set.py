"""Many small graphs, from which batches are cut quickly."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torch_geometric.data import Batch, Data

from pyg_course.errors import InputError
from pyg_course.kernels.rows import ranges
from pyg_course.splits import MASKS, TRAIN


class GraphSet:
    """Graphs joined once into a disjoint union. Collating `Data` objects anew costs more than a training step.

    `split` holds 0 (train), 1 (validation), 2 (test) or -1 for each graph; without it, all are for training.
    """

    def __init__(self, graphs: Sequence[Data], split: Any = None) -> None:
        graphs = list(graphs.dataset if isinstance(graphs, DataLoader) else graphs)  # type: ignore[arg-type]
        if not graphs or min(graph.num_nodes for graph in graphs) < 1:
            raise InputError("there must be at least one graph, and each needs at least one node")
        self.union = Batch.from_data_list(graphs).cpu()  # batches are cut here, and then moved
        self.y = None if self.union.y is None else self.union.y.reshape(len(graphs), -1)
        self.edge_ptr = torch.tensor([0, *(graph.num_edges for graph in graphs)]).cumsum(0)
        self.masks = self._masks(split)

    def __len__(self) -> int:
        return len(self.edge_ptr) - 1

    def with_split(self, split: Any) -> "GraphSet":
        other = copy.copy(self)
        other.masks = self._masks(split)
        return other

    def _masks(self, split: Any) -> Data:
        split = torch.full((len(self),), TRAIN) if split is None else torch.as_tensor(split)
        return Data(**{name: split == part for part, name in enumerate(MASKS.values())})

    def batch(self, rows: Tensor, union: Data) -> Data:
        """The graphs `rows` as one disjoint union, cut from `union`, a checked form of this set's own."""
        nodes, graph_of_node = ranges(self.union.ptr, rows)
        edges, graph_of_edge = ranges(self.edge_ptr, rows)
        sizes = self.union.ptr[rows + 1] - self.union.ptr[rows]
        shift = sizes.cumsum(0) - sizes - self.union.ptr[rows]
        on_edges = {
            name: union[name].index_select(0, edges) for name in ("edge_weight", "edge_attr") if name in union
        }
        edge_index = union.edge_index[:, edges] + shift[graph_of_edge]
        return Data(x=union.x.index_select(0, nodes), edge_index=edge_index, batch=graph_of_node, **on_edges)
