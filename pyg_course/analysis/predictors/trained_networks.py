"""The library's models as predictors."""

import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import index_to_mask

from pyg_course import (
    EmbeddingModel,
    GraphModel,
    LinkModel,
    NodeModel,
    Settings,
    cluster_nodes,
    fit,
    predict,
    top_links,
)
from pyg_course.analysis.predictors.interface import Predictor
from pyg_course.analysis.predictors.linking import Linker
from pyg_course.analysis.prepared import AddedFeatures, PreparedGraph
from pyg_course.data.schema import Schema
from pyg_course.runs.model_folder import State, Structure, checked, require
from pyg_course.tasks.clustering import nearest_centre
from pyg_course.training import History, bind

_REFIT_DIVISOR = 3
_CLEAR_AGREEMENT = 0.97  # between Leiden's runs; its count of groups is then taken


@dataclass(eq=False)
class Network(Predictor):
    kind: ClassVar[Any]
    name: str
    settings: Settings
    structure: Structure = "none"
    is_baseline: bool = False
    model: Any = None
    history: History | None = None
    added: AddedFeatures = field(default_factory=AddedFeatures)
    bound: tuple[Any, Any] = (None, None)  # what it was fitted on, and the model's task there

    @property
    def reads_labels(self) -> bool:  # type: ignore[override]
        return self.settings.label_inputs > 0

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        added = self._features(data, seed) if self.history is None else self.added
        examples = data.inputs(added)
        sizes = examples.x.size(1), 0
        if judge is not None:
            examples = copy.copy(examples).update({"y": judge.y, **judge.masks})
        examples = examples if data.links is None else data.links._replace(graph=examples)
        return replace(self, added=added)._trained(data, examples, sizes, judge, seed, checkpoint)

    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        return predict(self.model, self._inputs(data), labels=asked)

    def embed(self, data: Any) -> Tensor:
        return predict(self.model, self._inputs(data), embeddings=True)

    def state(self) -> State:
        return State.of_network(self.model, **vars(self.added))

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        added = AddedFeatures(state.structure, state.ids, state.memory, state.constants)
        # The device that it was trained on need not exist here.
        settings = replace(checked(state.about, "settings", Settings), device="auto")
        sizes = checked(state.about, "in_channels", int), checked(state.about, "edge_dim", int)
        model = state.loaded(lambda: cls._build(sizes, schema.targets, settings))
        require(features=sizes[0] == schema.width + added.width)
        return cls("", settings, state.structure, model=model, added=added)

    def _features(self, data: PreparedGraph, seed: int) -> AddedFeatures:
        return data.fit_features(self.structure, seed)

    @classmethod
    def _build(cls, sizes: tuple[int, int], targets: Any, settings: Settings) -> Any:
        labelled = [targets] if cls.kind in (NodeModel, GraphModel) else []
        return cls.kind(sizes[0], *labelled, settings, sizes[1])

    def _trained(
        self, data: Any, examples: Any, sizes: tuple[int, int], judge: Any, seed: int, checkpoint: Path
    ) -> Self:
        torch.manual_seed(seed)
        settings = replace(self.settings, seed=seed)
        if self.history is not None:  # a refit goes on from the weights that were chosen, and fades out
            settings = replace(
                settings, epochs=max(1, self.history.best_epoch // _REFIT_DIVISOR), anneal=True
            )
        model = self._build(sizes, judge and judge.targets, settings)
        if self.history is not None:
            model.load_state_dict(self.model.state_dict())
        task = bind(model, examples)
        return replace(self, model=model, history=fit(model, task, checkpoint=checkpoint), bound=(data, task))

    def _inputs(self, data: Any) -> Any:
        if data is self.bound[0]:
            return self.bound[1]
        return data.inputs(self.added) if isinstance(data, PreparedGraph) else data.graphs


class NodeNetwork(Network):
    kind = NodeModel


class GraphNetwork(Network):
    kind = GraphModel

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        graphs = copy.copy(data.graphs)
        graphs.y, graphs.masks = judge.y, judge.masks
        sizes = graphs.union.num_node_features, graphs.union.num_edge_features * self.settings.updates_edges
        return self._trained(data, graphs, sizes, judge, seed, checkpoint)


class LinkNetwork(Linker, Network):
    kind = LinkModel

    def propose(self, graph: PreparedGraph, sources: Tensor, top: int) -> Tensor:
        asked, evidence = index_to_mask(sources, len(graph)), graph.evidence
        pairs, _ = top_links(
            self._points(graph), evidence.edges, top, sources=asked, targets=evidence.is_target
        )
        return pairs

    def logits(self, graph: PreparedGraph, pairs: Tensor) -> Tensor:
        return LinkModel.logits(self._points(graph), pairs)

    def _points(self, graph: PreparedGraph) -> Tensor:
        weights = [value.cpu() for value in self.model.state_dict().values()]
        return graph.kept("points", weights, lambda: self.embed(graph)[graph.order])


@dataclass(eq=False)
class Clusterer(Network):
    """An embedding, and the centres of `count` clusters in it; by default, as many as suit the graph."""

    kind = EmbeddingModel
    count: int | None = None

    def _features(self, data: PreparedGraph, seed: int) -> AddedFeatures:
        """Beside positions, a column that does not follow the edges would only pull the groups apart."""
        added = data.fit_features(self.structure, seed)
        used = {"used": torch.from_numpy(data.correlations > 0)} if self.structure != "none" else {}
        return replace(added, constants=added.constants | used)

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        fitted, count = super().fit(data, None, seed, checkpoint), self.count
        if count is None and (clear := data.partition(seed)).agreement >= _CLEAR_AGREEMENT:
            sizes = np.bincount(clear.groups)
            count = int((sizes >= np.median(sizes[clear.groups]) / 10).sum())
        centres = cluster_nodes(fitted.embed(data), data.data.edge_index, count, seed).centres
        return replace(
            fitted,
            added=replace(
                fitted.added, constants=fitted.added.constants | {"centres": torch.from_numpy(centres)}
            ),
        )

    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        return torch.from_numpy(
            nearest_centre(self.embed(data).numpy(), self.added.constants["centres"].numpy())
        )
