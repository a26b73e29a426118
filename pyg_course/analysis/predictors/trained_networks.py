"""The library's models as predictors."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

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
from pyg_course.analysis.prepared import AddedFeatures, PreparedGraph
from pyg_course.data.schema import Schema
from pyg_course.runs.model_folder import State, Structure, checked, require
from pyg_course.tasks.clustering import nearest_centre
from pyg_course.tasks.top_links import EXACT_NODES
from pyg_course.training import History, bind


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
        added = data.fit_features(self.structure, seed)
        examples = data.inputs(added)
        sizes = examples.x.size(1), 0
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
        require(features=sizes[0] == schema.num_features + added.width)
        return cls("", settings, state.structure, model=model, added=added)

    @classmethod
    def _build(cls, sizes: tuple[int, int], targets: Any, settings: Settings) -> Any:
        labelled = [targets] if cls.kind in (NodeModel, GraphModel) else []
        return cls.kind(sizes[0], *labelled, settings, sizes[1])

    def _trained(
        self, data: Any, examples: Any, sizes: tuple[int, int], judge: Any, seed: int, checkpoint: Path
    ) -> Self:
        torch.manual_seed(seed)
        model = self._build(sizes, judge and judge.targets, replace(self.settings, seed=seed))
        task = bind(model, examples)
        return replace(self, model=model, history=fit(model, task, checkpoint=checkpoint), bound=(data, task))

    def _inputs(self, data: Any) -> Any:
        if data is self.bound[0]:
            return self.bound[1]
        return data.inputs(self.added) if isinstance(data, PreparedGraph) else data


class NodeNetwork(Network):
    kind = NodeModel


class GraphNetwork(Network):
    kind = GraphModel

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        sizes = data.union.num_node_features, data.union.num_edge_features * self.settings.updates_edges
        return self._trained(data, data, sizes, judge, seed, checkpoint)


class LinkNetwork(Network):
    kind = LinkModel

    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        return LinkModel.logits(self.embed(data), asked).double().sigmoid()  # type: ignore[arg-type]

    def best_links(self, graph: PreparedGraph, order: Tensor, top: int) -> tuple[Tensor, Tensor]:
        """Each node's, with the nodes numbered as `order` lists them."""
        return top_links(self.embed(graph)[order], order.argsort()[graph.data.edge_index], top)

    def notes(self, graph: PreparedGraph) -> list[str]:
        note = "At this size, each node's best links are sought only among the nodes with similar embeddings."
        return [note] * (graph.data.num_nodes > EXACT_NODES)


@dataclass(eq=False)
class Clusterer(Network):
    """An embedding, and the centres of `count` clusters in it; by default, as many as suit the graph."""

    kind = EmbeddingModel
    count: int | None = None

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        fitted = super().fit(data, None, seed, checkpoint)
        centres = cluster_nodes(fitted.embed(data), data.data.edge_index, self.count, seed).centres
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
