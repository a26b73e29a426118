"""Predicting a class or a number for each of many graphs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from pyg_course.data.graph_set import GraphSet
from pyg_course.errors import InputError
from pyg_course.models import GraphModel, Inputs, Output
from pyg_course.models.calling import forget_graphs
from pyg_course.models.wrapped import Wrapped
from pyg_course.settings import Settings
from pyg_course.tasks.node_task import split_rows
from pyg_course.tasks.scores import split_scores, validation_figures
from pyg_course.tasks.task import Task, model_inputs, on_device, on_host

_INFERENCE_BATCH = 256


class GraphTask(Task):
    model: GraphModel | Wrapped

    def __init__(
        self, model: Any, data: GraphSet | Sequence[Data], settings: Settings, device: torch.device
    ) -> None:
        super().__init__(model, settings, device)
        self.graphs = data if isinstance(data, GraphSet) else GraphSet(data)
        self.data = model_inputs(self.graphs.union, model)
        self.extras = model.extras(self.graphs.union)
        self.extras += ["num_graphs"] * ("ptr" in self.extras)
        forget_graphs(model, in_batches=True)
        model.settle(on_host(self.graphs.y), lambda: self._inputs(torch.arange(min(2, len(self.graphs)))))
        unknown = torch.full((len(self.graphs), len(model.objective.targets)), torch.nan)
        self.y = model.objective.labels(unknown if self.graphs.y is None else self.graphs.y).to(device)
        self.rows = {split: rows.cpu() for split, rows in split_rows(self.graphs.masks, self.y).items()}

    def prepare(self, loader: Any) -> None:
        if loader is not None or self.settings.loader != "full":
            raise InputError("whole graphs are batched as disjoint unions; set batch_size, not a loader")
        if self.settings.pair_loss or self.settings.consistency or self.settings.label_inputs:
            raise InputError("pair_loss, consistency and label_inputs are for node tasks only")
        if "train" not in self.rows:
            raise InputError("no training graph has a label")
        self.model.objective.standardise(self.y[self.rows["train"]])
        self.prefetches = self.device.type != "cpu"

    def plan(self, epoch: int) -> Sequence[Tensor]:
        rows = self.rows["train"]  # equal batches: a tiny last one would upset batch normalisation
        return rows[torch.randperm(len(rows))].tensor_split(-(-len(rows) // self.settings.batch_size))

    def _inputs(self, rows: Tensor) -> Inputs:
        batch = self.graphs.batch(rows, self.data)
        if self.extras:  # PyG knows how to cut any attribute, though slowly
            cut = Batch.from_data_list(self.graphs.union[rows])
            batch.update({name: getattr(cut, name) for name in self.extras})
        return Inputs.from_data(on_device(batch, self.device), extras=self.extras)

    def fetch(self, key: Tensor, seed: int) -> tuple[Inputs, Tensor]:
        return self._inputs(key), self.y[key]

    def loss(self, batch: tuple[Inputs, Tensor]) -> Tensor:
        return self.model.objective.loss(self.model.outputs(batch[0]).raw, batch[1])

    def embed(self, batch: tuple[Inputs, Tensor]) -> Tensor:
        return self.model.outputs(batch[0]).embedding

    @property
    def has_validation(self) -> bool:
        return "validation" in self.rows

    @cached_property
    def _validation_batches(self) -> list[Inputs]:
        return [self._inputs(rows) for rows in self.rows["validation"].split(_INFERENCE_BATCH)]

    def validate(self) -> Tensor:
        raw = torch.cat([self.model.outputs(batch).raw for batch in self._validation_batches])
        return validation_figures(self.model.objective, raw, self.y[self.rows["validation"]])

    def evaluate(self) -> dict[str, dict[str, float]]:
        return split_scores(self.model.objective.targets, self.predict(False, None), self.y, self.rows)

    def predict(self, embeddings: bool, batch_size: int | None) -> Tensor:
        batches = torch.arange(len(self.graphs)).split(batch_size or _INFERENCE_BATCH)
        outputs: list[Output] = [self.model.outputs(self._inputs(rows)) for rows in batches]
        if embeddings:
            return torch.cat([output.embedding for output in outputs])
        return self.model.objective.decode(torch.cat([output.raw for output in outputs]))
