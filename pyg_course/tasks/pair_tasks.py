"""Learning from the edges themselves: link prediction, and embeddings without labels."""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader

from pyg_course.data.tensors import target_side
from pyg_course.errors import InputError
from pyg_course.graph import Adjacency, SampledIndex
from pyg_course.graph.unordered import distinct_pairs, key_pairs, pair_keys
from pyg_course.losses import PairLoss
from pyg_course.models import Inputs, LinkModel
from pyg_course.sampling.whole import node_rows
from pyg_course.settings import Settings
from pyg_course.tasks.link_split import LinkSplit, Pairs, count_non_edges, linked_keys
from pyg_course.tasks.one_graph import OneGraphTask
from pyg_course.tasks.scores import link_scores, roc_auc


class _PairBatch(NamedTuple):
    inputs: Inputs
    positive: Tensor
    negative: Tensor


class _PairTask(OneGraphTask):
    """Edges are the positive pairs, and random pairs that are not edges the negative ones."""

    pair_loss: PairLoss
    is_target: Tensor | None = None  # of a two-sided graph, whose random pairs are a source and a target

    def prepare(self, loader: Any) -> None:
        if self.settings.pair_loss or self.settings.consistency or self.settings.label_inputs:
            raise InputError(
                "pair_loss, consistency and label_inputs need labels, so are for node tasks only"
            )
        self.prepare_batches(loader, None)
        nodes = self.data.num_nodes
        self.links = linked_keys(Adjacency.of(self.data).edge_index.cpu(), nodes)
        count_non_edges(self.links, nodes, self.is_target)
        if isinstance(self.loader, NodeLoader) and len(self.loader.dataset) != nodes:
            raise InputError("pairs may hold any node, so build the loader without input_nodes")

    def _non_edges(self, count: int, random: torch.Generator, n_id: Tensor | None = None) -> Tensor:
        """Up to `count` random pairs of all the nodes, or of the places in `n_id`."""
        pairs = torch.randint(
            self.data.num_nodes if n_id is None else len(n_id), (2, count), generator=random
        )
        if self.is_target is not None:
            is_target = self.is_target if n_id is None else self.is_target[n_id]
            sides = [side.nonzero()[:, 0] for side in (~is_target, is_target)]
            count *= all(map(len, sides))
            pairs = torch.stack([s[torch.randint(max(len(s), 1), (count,), generator=random)] for s in sides])
        keys = pair_keys(pairs if n_id is None else n_id[pairs], self.data.num_nodes)
        is_edge = self.links[torch.searchsorted(self.links, keys).clamp(max=len(self.links) - 1)] == keys
        return pairs[:, ~is_edge & (pairs[0] != pairs[1])]

    @cached_property
    def _whole_links(self) -> tuple[Tensor, Tensor]:
        return distinct_pairs(self.data.edge_index.cpu().long(), self.data.num_nodes)

    def fetch(self, key: Any, seed: int) -> _PairBatch:
        random = torch.Generator().manual_seed(seed)
        if isinstance(self.loader, NodeLoader):
            return self._around_pairs(len(key), seed, random)
        batch = self.data if key is None else self.cut(key, seed)
        positive, link_of_edge = (
            self._whole_links if key is None else distinct_pairs(batch.edge_index.cpu(), batch.num_nodes)
        )
        inputs = self.whole if key is None else self.to_inputs(batch)
        hidden = positive[0] != positive[1]
        if self.settings.hidden_edges:
            hidden &= torch.rand(len(hidden), generator=random) < self.settings.hidden_edges
            inputs = _keeping(inputs, ~hidden[link_of_edge].to(self.device))
        positive = positive[:, hidden]
        n_id = None if key is None else node_rows(batch).cpu()
        negative = self._non_edges(max(positive.size(1), batch.num_nodes), random, n_id)
        return _PairBatch(inputs, positive.to(self.device), negative.to(self.device))

    def _around_pairs(self, count: int, seed: int, random: torch.Generator) -> _PairBatch:
        """`count` random edges, as many random pairs, and the sampled neighbourhoods of their ends."""
        nodes = self.data.num_nodes
        links = self.links[torch.randint(len(self.links), (count,), generator=random)]
        negative = self._non_edges(count, random)
        seeds, pairs = torch.cat([key_pairs(links, nodes), negative], dim=1).unique(return_inverse=True)
        batch = self.cut(seeds, seed)
        if self.settings.hidden_edges:
            kept = ~torch.isin(pair_keys(node_rows(batch)[batch.edge_index.cpu()], nodes), links)
            if batch.get("num_sampled_edges"):
                batch.num_sampled_edges = [int(hop.sum()) for hop in kept.split(batch.num_sampled_edges)]
            batch.edge_weight = None if batch.edge_weight is None else batch.edge_weight[kept]
            whole = batch.edge_index.whole._replace(weight=batch.edge_weight)
            batch.edge_index = SampledIndex(batch.edge_index[:, kept], whole)
        return _PairBatch(self.to_inputs(batch), *pairs.to(self.device).tensor_split([count], dim=1))

    def _embed(self, inputs: Inputs) -> Tensor:
        return self.model.finish(self.model.encode(inputs)).embedding

    def embed(self, batch: _PairBatch) -> Tensor:
        return self._embed(batch.inputs)

    def predict(self, embeddings: bool, batch_size: int | None) -> Tensor:
        return self.outputs(None, batch_size).embedding


def _keeping(inputs: Inputs, kept: Tensor) -> Inputs:
    graph, edges = inputs.graph, kept.nonzero()[:, 0]
    weight, edge_attr = (
        None if part is None else part[edges] for part in (graph.edge_weight, inputs.edge_attr)
    )
    whole = None if graph.whole is None else graph.whole._replace(weight=weight)
    graph = Adjacency(graph.edge_index[:, edges], weight, (graph.num_senders, graph.num_receivers), whole)
    return inputs._replace(graph=graph, edge_attr=edge_attr)


class LinkTask(_PairTask):
    """Takes a `LinkSplit`, or a plain graph, all of whose edges are then for training."""

    def __init__(
        self, model: LinkModel, data: LinkSplit | Data, settings: Settings, device: torch.device
    ) -> None:
        graph = data.graph if isinstance(data, LinkSplit) else data
        super().__init__(model, graph, settings, device)
        self.is_target = target_side(graph).cpu() if "is_target" in graph else None
        self.held_out = (
            {"validation": data.validation, "test": data.test} if isinstance(data, LinkSplit) else {}
        )
        self.pair_loss = PairLoss()

    def loss(self, batch: _PairBatch) -> Tensor:
        return self.pair_loss(self._embed(batch.inputs), positive=batch.positive, negative=batch.negative)

    @property
    def has_validation(self) -> bool:
        return bool(self.held_out)

    def _logits(self, h: Tensor, pairs: Pairs) -> list[Tensor]:
        return [LinkModel.logits(h, kind) for kind in pairs]

    def validate(self) -> Tensor:
        positive, negative = self._logits(self.predict(True, None), self.held_out["validation"])
        logits, y = (
            torch.cat([positive, negative]),
            torch.cat([torch.ones_like(positive), torch.zeros_like(negative)]),
        )
        return torch.stack(
            [roc_auc(logits, y), torch.nn.functional.binary_cross_entropy_with_logits(logits, y)]
        )

    def evaluate(self) -> dict[str, dict[str, float]]:
        if not self.held_out:
            raise InputError("scoring links needs held-out pairs: pass the result of split_links")
        h = self.predict(True, None)
        return {split: link_scores(*self._logits(h, pairs)) for split, pairs in self.held_out.items()}


class EmbeddingTask(_PairTask):
    """A pair's logit is (cosine − margin) / temperature. There is no validation, so the schedule is fixed."""

    has_validation = False

    def __init__(self, model: Any, data: Data, settings: Settings, device: torch.device) -> None:
        super().__init__(model, data, settings, device)
        self.pair_loss = PairLoss(offset=settings.margin / settings.temperature)

    def loss(self, batch: _PairBatch) -> Tensor:
        z = self._embed(batch.inputs) / self.settings.temperature**0.5
        return self.pair_loss(z, positive=batch.positive, negative=batch.negative)

    def validate(self) -> Tensor:
        raise InputError("embeddings are learned without labels, so nothing validates them")

    def evaluate(self) -> dict[str, dict[str, float]]:
        raise InputError("embeddings have no score of their own; cluster what `predict` returns")
