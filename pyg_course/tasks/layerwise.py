"""Exact inference for a graph that does not fit on the device: one layer at a time, in blocks of nodes."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course.errors import InputError
from pyg_course.graph import Adjacency
from pyg_course.models import Encoder
from pyg_course.models.encoder import Activations
from pyg_course.sampling import neighbor_loader
from pyg_course.tasks.task import on_device


def encode_in_blocks(
    encoder: Encoder, x: Tensor, data: Data, block_size: int, device: torch.device
) -> Tensor:
    """`encoder`'s output on the CPU. The device holds one block and its neighbours at a time."""
    if encoder.settings.updates_edges:
        raise InputError("the node-edge layer predicts on whole graphs only; leave out batch_size")
    edges = Data(edge_index=data.edge_index, edge_weight=data.edge_weight, num_nodes=data.num_nodes).cpu()
    blocks = neighbor_loader(edges, [-1], block_size)
    state = _joined([_on_host(encoder.enter(rows.to(device))) for rows in x.split(block_size)])
    for k in range(encoder.depth):
        parts = []
        for block in blocks:
            nodes, block = block.n_id, on_device(block, device)
            graph = Adjacency.from_edges(
                block.edge_index, (len(nodes), block.batch_size), block.edge_weight, copy=False
            )
            rows = Activations(*(None if part is None else part[nodes].to(device) for part in state))
            parts.append(_on_host(encoder.step(k, rows, graph)))
        del state  # before the next one is joined
        state = _joined(parts)
    return state.h


def _on_host(state: Activations) -> Activations:
    return Activations(*(None if part is None else part.cpu() for part in state))


def _joined(parts: list[Activations]) -> Activations:
    return Activations(
        *(None if column[0] is None else torch.cat(column) for column in zip(*parts, strict=True))
    )
