"""What the tasks on a single graph share: batches for training, and exact inference."""

import copy
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader

from pyg_course.errors import InputError
from pyg_course.graph import SampledIndex, SparseFeatures
from pyg_course.kernels import has_kernels
from pyg_course.models import Inputs, Output
from pyg_course.models.calling import counting_hops, evaluating, forget_graphs
from pyg_course.sampling import cluster_loader, neighbor_loader
from pyg_course.sampling.neighbor import UniformSampler
from pyg_course.sampling.whole import AttachDegrees
from pyg_course.settings import Settings
from pyg_course.tasks.layerwise import encode_in_blocks
from pyg_course.tasks.task import Task, model_inputs, on_device

log = logging.getLogger(__name__)
_BLOCK_NODES = 16_384
_MAX_MESSAGE_VALUES = 2**28


class OneGraphTask(Task):
    def __init__(self, model: Any, data: Data, settings: Settings, device: torch.device) -> None:
        super().__init__(model, settings, device)
        self.data = model_inputs(data, model)
        self.extras = model.extras(data)
        self.data.update({name: data[name] for name in self.extras})
        self.loader: Any = None
        self._given_x = self.data.x
        self._trains_whole = False
        self._has_own_ids = isinstance(ids := data.get("n_id"), Tensor) and not ids.cpu().equal(
            torch.arange(len(ids))
        )

    def release(self) -> None:
        super().release()
        self.loader, self._trains_whole, self.data.x = None, False, self._given_x

    @cached_property
    def whole(self) -> Inputs:
        """The whole graph on the device."""
        inputs = Inputs.from_data(on_device(copy.copy(self.data), self.device), extras=self.extras)
        assert isinstance(inputs.x, Tensor)
        if not self._trains_whole or self.model.is_opaque or getattr(self.model, "reads_labels", False):
            return inputs
        return inputs._replace(x=SparseFeatures.if_sparse(inputs.x))

    def sample(self, in_batches: bool) -> Inputs:
        """To try the model on: the graph itself or, for a model that takes batches, its first edges."""
        if not in_batches:
            return self.whole
        nodes = torch.cat(
            [self.data.edge_index[:, :8].flatten().cpu(), torch.arange(self.data.num_nodes)[:2]]
        )
        return self.to_inputs(self.data.subgraph(nodes.unique()))

    @cached_property
    def depth(self) -> int:
        """How many edges away an output can see; for layers that are not ours, as counted in a trial."""
        if not self.model.is_opaque:
            return self.model.encoder.depth
        inputs = self.sample(in_batches=True)
        if getattr(self.model, "reads_labels", False):
            inputs = inputs._replace(x=self.model.with_labels(inputs.x, self.y[: inputs.x.size(0)]))
        with evaluating(self.model), counting_hops(self.model) as hops:
            self.model.encode(inputs)
        return len(hops)

    def prepare_batches(self, loader: Any, seeds: Tensor | None) -> None:
        s = self.settings
        self._trains_whole = loader is None and s.loader == "full"
        if self._trains_whole:
            return
        if self.model.settings.updates_edges:
            raise InputError("the node-edge layer trains on whole graphs only; use the full loader")
        forget_graphs(self.model, in_batches=True)
        if any(getattr(layer, "flow", None) == "target_to_source" for layer in self.model.modules()):
            raise InputError(
                "batches are cut along the edges' direction; flip edge_index in place of the layers' flow"
            )
        depth = self.depth
        if loader is None:
            has_unknown_depth = self.model.is_opaque and self.model.takes("edge_index") and not depth
            if s.loader == "neighbor" and s.fan_out is None and has_unknown_depth:
                raise InputError("this model has no MessagePassing layer to show its depth; give fan_out")
            data = copy.copy(self.data)
            if self._fits(2 * data.x.nbytes):
                data.x = self.data.x = data.x.to(self.device)
            if s.loader == "cluster":
                loader = cluster_loader(data, s.parts, s.parts_per_batch, shuffle=True, seed=s.seed)
            else:
                fan_out = s.fan_out if s.fan_out is not None else [10] * depth or [0]
                loader = neighbor_loader(data, fan_out, s.batch_size, seeds, shuffle=True)
        if isinstance(loader, NodeLoader) and depth:
            fan_out = loader.node_sampler.num_neighbors
            hops = getattr(fan_out, "num_hops", None) or len(fan_out)
            problem = f"the fan-out lists {hops} hop(s), but the network is {depth} deep; give one for each"
            if hops != depth and not self.model.is_opaque:
                raise InputError(problem)
            if hops < depth:
                log.warning("Its deepest layers see too little: %s.", problem)
        self.loader, self.prefetches = loader, self.device.type != "cpu" or loader.num_workers > 0

    def plan(self, epoch: int) -> Sequence[Any]:
        return [None] if self.loader is None else list(self.loader.batch_sampler)

    def cut(self, key: Any, seed: int) -> Data:
        """The loader's batch for `key`, with only what the model reads, and with the whole graph's degrees."""
        loader = self.loader
        if isinstance(getattr(loader, "node_sampler", None), UniformSampler):
            loader = copy.copy(loader)  # the caller's keeps following torch's own seed
            vars(loader).pop("collate_fn", None)  # bound to the caller's loader, and so to its sampler
            loader.node_sampler = copy.copy(loader.node_sampler)
            loader.node_sampler.generator = torch.Generator().manual_seed(seed)
        batch = loader(key) if isinstance(loader, NodeLoader) else loader.collate_fn(key)
        if "n_id" not in batch:
            raise InputError(
                "batches need n_id, their nodes' numbers: set data.n_id = torch.arange(data.num_nodes)"
            )
        if not isinstance(batch.edge_index, SampledIndex) and self._has_own_ids:
            raise InputError(
                "PyG's loaders would give data.n_id for the nodes' numbers; rename it, or use our loaders"
            )
        if batch.edge_attr is not None:
            batch.edge_attr = (
                None if self.data.edge_attr is None else batch.edge_attr.to(self.data.edge_attr.dtype)
            )
        batch.x = torch.zeros(batch.num_nodes, 0) if batch.x is None else batch.x.to(self.data.x.dtype)
        if self.data.edge_weight is None:
            batch.edge_weight = None
        return batch if isinstance(batch.edge_index, SampledIndex) else self._attach_degrees(batch)

    @cached_property
    def _attach_degrees(self) -> AttachDegrees:
        return AttachDegrees(self.data)

    def to_inputs(self, batch: Data) -> Inputs:
        batch = on_device(batch, self.device)
        if self.model.is_opaque:
            return Inputs.from_data(batch, trim=False, extras=self.extras)._replace(batch=None)
        if not self.depth and "batch_size" in batch:
            batch.x = batch.x[: batch.batch_size]
        return Inputs.from_data(batch)

    def outputs(self, shown: Tensor | None = None, batch_size: int | None = None) -> Output:
        """Every node's exact output. `shown` holds the labels that a model which reads them may see."""
        if self.model.is_opaque or (batch_size is None and self._in_one_piece):
            x = self.whole.x if shown is None else self.model.with_labels(self.whole.x, shown)
            return self.model.finish(self.model.encode(self.whole._replace(x=x)))
        x = self.data.x
        if shown is not None:
            x = torch.cat([x, self.model.objective.as_inputs(shown).to(x)], dim=1)
        size = batch_size or _BLOCK_NODES
        encoded = encode_in_blocks(self.model.encoder, x, self.data, size, self.device)
        parts = [self.model.finish(rows.to(self.device)) for rows in encoded.split(size)]
        return Output(*(torch.cat(column) for column in zip(*parts, strict=True)))

    @cached_property
    def _in_one_piece(self) -> bool:
        """Kernels hold a few nodes × width matrices, however many edges there are; `message` does not."""
        data, width = self.data, self.model.settings.hidden
        if self._trains_whole or self.model.settings.updates_edges:
            return True
        if (
            not has_kernels(data.x.new_empty(0, device=self.device))
            and data.num_edges * width > _MAX_MESSAGE_VALUES
        ):
            return False
        return self._fits(data.x.nbytes + 64 * data.num_edges + 24 * data.num_nodes * width)

    def _fits(self, size: int) -> bool:
        if self.device.type == "mps":
            return size < 0.7 * (torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
        return self.device.type != "cuda" or size < 0.7 * torch.cuda.mem_get_info(self.device)[0]
