"""Predicting a class or a number for each node."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course.errors import InputError
from pyg_course.graph import Adjacency
from pyg_course.losses import PairLoss, consistency_loss
from pyg_course.models import Inputs
from pyg_course.sampling.whole import node_rows
from pyg_course.settings import Settings
from pyg_course.splits import MASKS
from pyg_course.tasks.one_graph import OneGraphTask
from pyg_course.tasks.scores import split_scores, validation_figures
from pyg_course.tasks.task import on_host

FOLDS = 5


class _Batch(NamedTuple):
    inputs: Inputs
    y: Tensor  # training labels; NaN for every other node
    rows: Tensor  # the output rows that have one


def split_rows(data: Data, y: Tensor) -> dict[str, Tensor]:
    """The labelled rows of each split that has any."""
    found, labelled = {}, ~y.isnan().all(1)
    for split, name in MASKS.items():
        if (mask := data.get(name)) is None:
            continue
        if mask.dtype != torch.bool or mask.shape != labelled.shape:
            raise InputError(
                f"{name} must be one boolean for each of the {len(y)} rows, not {mask.dtype} {list(mask.shape)}"
            )
        if len(rows := (mask.to(y.device) & labelled).nonzero()[:, 0]):
            found[split] = rows
    return found


def only(y: Tensor, rows: Tensor | None) -> Tensor:
    """`y` with every other row unknown."""
    blank = torch.full_like(y, torch.nan)
    return blank if rows is None else blank.index_copy_(0, rows, y[rows])


def without_own_label(
    answer: Callable[[Tensor], Tensor], shown: Tensor, names: Any = None, folds: int = FOLDS
) -> Tensor:
    """`answer(shown)`, but each labelled row comes from a pass in which its whole fold is hidden.

    A row's fold follows from its name, by default its number, and so not from the order of the rows.
    """
    out, rows = answer(shown), (~shown.isnan().all(1)).nonzero()[:, 0]
    keys = (str(row if names is None else names[row]).encode() for row in rows.tolist())
    fold = rows.new_tensor([zlib.crc32(key) % folds for key in keys])
    for k in fold.unique():
        hidden = rows[fold == k]
        out[hidden] = answer(shown.index_fill(0, hidden, torch.nan))[hidden]
    return out


class NodeTask(OneGraphTask):
    model: Any  # a NodeModel, or any module as `Wrapped`

    def __init__(self, model: Any, data: Data, settings: Settings, device: torch.device) -> None:
        super().__init__(model, data, settings, device)
        if data.y is not None and len(data.y) != data.num_nodes:
            raise InputError(
                f"y has {len(data.y)} rows for {data.num_nodes} nodes; give whole graphs as a list"
            )
        model.settle(on_host(data.y), lambda: self.sample(in_batches=settings.loader != "full"))
        unknown = torch.full((data.num_nodes, len(model.objective.targets)), torch.nan)
        self.y = model.objective.labels(unknown if data.y is None else data.y).to(device)
        self.rows = split_rows(data, self.y)
        self.training_labels = only(self.y, self.rows.get("train"))
        self.shown = self.training_labels if model.reads_labels else None
        self.pair_loss = PairLoss(settings.pair_form) if settings.pair_loss else None
        self._consistency = torch.zeros((), device=device)  # a tensor, so that a replayed step sees it change
        self._fixed_pairs: list[Adjacency] | None = None

    def prepare(self, loader: Any) -> None:
        s, objective = self.settings, self.model.objective
        if "train" not in self.rows:
            raise InputError("no node is both labelled and in train_mask; set y and train_mask")
        if s.pair_loss and (len(objective.targets) > 1 or objective.targets[0].classes is None):
            raise InputError("the pair loss needs exactly one target, and that a class")
        if (s.consistency or (s.pair_loss and s.pair_form == "coordinate")) and not objective.one_multiclass:
            raise InputError(
                "the consistency loss and the per-coordinate pair loss need one target with over two classes"
            )
        rows = self.rows["train"]
        objective.standardise(self.y[rows])
        self.prepare_batches(loader, rows)
        if self.loader is None and self.pair_loss is not None and not self.model.reads_labels:
            pairs = self.pair_loss.pairs(self.y[rows, 0])
            if all(kind.size(1) < self.pair_loss.max_pairs for kind in pairs):
                self._fixed_pairs = [Adjacency.from_edges(kind, len(rows), copy=False) for kind in pairs]
        has_fixed_shapes = self.loader is None and (self.pair_loss is None or self._fixed_pairs is not None)
        self.replayable = has_fixed_shapes and not self.model.is_opaque

    def plan(self, epoch: int) -> Sequence[Any]:
        s = self.settings
        self._consistency.fill_(s.consistency * min(1, epoch / s.consistency_ramp))
        return super().plan(epoch)

    def fetch(self, key: Any, seed: int) -> _Batch:
        if key is None:
            return _Batch(self.whole, self.training_labels, self.rows["train"])
        batch = self.cut(key, seed)
        y = self.training_labels[node_rows(batch).to(self.device)]
        rows = (~y[: batch.get("batch_size")].isnan().all(1)).nonzero()[:, 0]
        inputs = self.to_inputs(batch)
        return _Batch(inputs, y[: inputs.x.size(0)], rows)

    def loss(self, batch: _Batch) -> Tensor:
        (inputs, y, rows), s, model = batch, self.settings, self.model
        if model.reads_labels:
            is_shown = torch.rand(len(y), 1, device=y.device) < self.model.settings.label_inputs
            inputs = inputs._replace(x=model.with_labels(inputs.x, y.masked_fill(~is_shown, torch.nan)))
            y = y.masked_fill(is_shown, torch.nan)
        y = y.index_select(0, rows)
        if s.consistency:
            views = [model.finish(model.encode(inputs)).raw for _ in range(s.views)]
            raw = torch.cat([view.index_select(0, rows) for view in views])
            loss = s.label_weight * model.objective.loss(raw, y.repeat(s.views, 1))
            loss, embedding = (
                loss + self._consistency * consistency_loss(views, s.temperature),
                raw[: len(rows)],
            )
        else:
            raw, embedding = model.finish(model.encode(inputs).index_select(0, rows))
            loss = s.label_weight * model.objective.loss(raw, y)
        return (
            loss
            if self.pair_loss is None
            else loss + s.pair_weight * self._pair_term(self.pair_loss, embedding, y)
        )

    def embed(self, batch: _Batch) -> Tensor:
        inputs = batch.inputs
        if self.model.reads_labels:
            inputs = inputs._replace(x=self.model.with_labels(inputs.x, batch.y))
        return self.model.finish(self.model.encode(inputs)).embedding

    def _pair_term(self, pair_loss: PairLoss, embedding: Tensor, y: Tensor) -> Tensor:
        positive, negative = self._fixed_pairs or pair_loss.pairs(y[:, 0])
        z = embedding.log_softmax(1) if pair_loss.form == "coordinate" else embedding
        return pair_loss(z, positive=positive, negative=negative)

    @property
    def has_validation(self) -> bool:
        return "validation" in self.rows

    def validate(self) -> Tensor:
        rows = self.rows["validation"]
        raw = self.outputs(self.shown).raw.index_select(0, rows)
        return validation_figures(self.model.objective, raw, self.y.index_select(0, rows))

    def evaluate(self) -> dict[str, dict[str, float]]:
        if not self.rows:
            raise InputError("nothing to score: set y, and train_mask, val_mask or test_mask")
        return split_scores(self.model.objective.targets, self.predict(False, None), self.y, self.rows)

    def answer(self, shown: Tensor | None, embeddings: bool = False, batch_size: int | None = None) -> Tensor:
        output = self.outputs(shown, batch_size)
        return output.embedding if embeddings else self.model.objective.decode(output.raw)

    def predict(self, embeddings: bool, batch_size: int | None) -> Tensor:
        if self.shown is None:
            return self.answer(None, embeddings, batch_size)
        return without_own_label(lambda shown: self.answer(shown, embeddings, batch_size), self.shown)
