"""Give a batch the degrees of the graph that it was cut from."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course.errors import InputError
from pyg_course.graph import SampledIndex, WholeGraph


def node_rows(batch: Data) -> Tensor:
    """The numbers of a batch's nodes in the whole graph. PyG keeps them in `n_id`, unless that is the user's."""
    return batch.node_row if "node_row" in batch else batch.n_id


class AttachDegrees:
    """A transform for batches that have `n_id`. `then` is the user's own, applied afterwards."""

    def __init__(self, data: Data, then: Callable[[Data], Any] | None = None) -> None:
        self.whole, self.then = WholeGraph.of(data.edge_index, data.edge_weight, data.num_nodes), then

    def __call__(self, batch: Data) -> Data:
        whole = self.whole.select(node_rows(batch), batch.edge_weight)
        batch.edge_index = SampledIndex(batch.edge_index, whole.to(batch.edge_index.device))
        return batch if self.then is None else self.then(batch)


def plain_copy(data: Data) -> Data:
    """A shallow copy that loaders can cut: lists, such as ids, are left out; look them up by `n_id`."""
    if not isinstance(data, Data) or data.edge_index is None:
        raise InputError("the loaders take one homogeneous Data with an edge_index")
    kept = {key: value for key, value in data.items() if key != "adjacency" and not _is_text(value)}
    if "n_id" in kept:
        kept["node_row"] = torch.arange(data.num_nodes)
    return Data(**{**kept, "num_nodes": data.num_nodes})


def _is_text(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(getattr(value, "dtype", None), "kind", "") in (
        "O",
        "U",
        "S",
    )
