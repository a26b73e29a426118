"""Runs that learn from labels, on nodes or on whole graphs."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_course.data.graph_set import TRAIN, GraphSet
from pyg_course.data.graphs import NamedGraph
from pyg_course.data.molecules import NamedGraphs, scaffold_split
from pyg_course.data.splits import stratified_split
from pyg_course.errors import InputError
from pyg_course.graph import Adjacency
from pyg_course.models import GraphModel, NodeModel, Objective
from pyg_course.models.baselines import LabelPropagation
from pyg_course.plots.canvas import UNLABELLED
from pyg_course.saving import Trained
from pyg_course.targets import Target
from pyg_course.tasks.clustering import separation
from pyg_course.tasks.nodes import SPLITS, only, split_rows
from pyg_course.tasks.scores import by_target, prediction_scores, selection_score
from pyg_course.training import History, predict
from pyg_course.workflows import applying
from pyg_course.workflows.contest import Attempt, Candidate, hold_contest
from pyg_course.workflows.recognising import remember_graph
from pyg_course.workflows.run import Result, Run

log = logging.getLogger(__name__)
CONSTANT = Candidate("majority class or mean", is_baseline=True)
PROPAGATION = Candidate("label propagation", is_baseline=True)
MAX_CLASSES = 1000  # each takes a column of every network's output, and of predictions.csv
_MAX_CLUSTERED_CLASSES = 50  # k-means on the logits takes time cubic in them
_ALPHAS = (0.9, 0.5, 0.99)


class _Judge:
    """Scores predictions against the labels of each split."""

    def __init__(self, targets: Sequence[Target], y: Tensor | None, masks: Any) -> None:
        if (
            classes := sum(len(target.classes or ()) for target in targets if target.multiclass)
        ) > MAX_CLASSES:
            raise InputError(
                f"there are {classes:,} classes to predict, and the limit is {MAX_CLASSES:,}; "
                "merge the rare ones, or pass --task regression if they are numbers"
            )
        self.targets, self.objective = targets, Objective(targets)
        self.y = self.objective.labels(y)
        self.rows = split_rows(masks, self.y)
        self.training = self.y[self.rows["train"]]
        self.objective.standardise(self.training)
        self.splits = [split for split in self.rows if split != "train"] or ["train"]

    def merit(self, predictions: Tensor) -> float:
        if (rows := self.rows.get("validation")) is None:
            return math.nan
        return float(selection_score(self.objective, predictions[rows], self.y[rows]))

    def attempt(
        self,
        trained: Trained,
        predictions: Tensor,
        history: History,
        embed: Callable[[], Tensor] | None = None,
    ) -> Attempt:
        def score(split: str) -> dict[str, float]:
            rows = self.rows[split]
            scores = prediction_scores(self.targets, predictions[rows], self.y[rows])
            classes = len(self.targets[0].classes or ()) if len(self.targets) == 1 else 0
            if embed is not None and split == "test" and 0 < classes <= _MAX_CLUSTERED_CLASSES:
                scores |= separation(embed()[rows], self.y[rows, 0])
            return scores

        return Attempt(trained, self.merit(predictions), score, self.splits, history)

    def groups(self) -> np.ndarray:
        """The first target's labels, to colour pictures by."""
        values, classes = self.y[:, 0].numpy(), self.targets[0].classes
        if classes is None:
            return values
        return np.array([*classes, UNLABELLED], dtype=object)[np.nan_to_num(values, nan=-1).astype(int)]

    def held_out(self, predictions: Tensor) -> list[tuple[Any, np.ndarray, np.ndarray]]:
        rows = self.rows[self.splits[-1]]
        found = zip(by_target(self.targets, predictions[rows]), self.y[rows].numpy().T, strict=True)
        return [
            (target, truth[known], part[known])
            for (target, part), truth in found
            if (known := ~np.isnan(truth)).any()
        ]

    def note(self) -> str:
        sizes = ", ".join(f"{len(rows):,} {split}" for split, rows in self.rows.items())
        unchecked = (
            ""
            if "validation" in self.rows
            else " With no validation set, the schedule is fixed and nothing is selected."
        )
        return f"Labelled rows: {sizes}.{unchecked}"


def split_nodes(graph: NamedGraph, seed: int) -> NamedGraph:
    """The graph with all three masks."""
    data, given = copy.copy(graph.data), None
    if data.y is None or not graph.schema.targets:
        raise InputError("there is nothing to predict; name a column of the node table with --target")
    for part, name in enumerate(SPLITS.values()):
        if name in data:
            given = np.where(data[name].numpy(), part, -1 if given is None else given)
    split = torch.from_numpy(stratified_split(data.y.numpy(), graph.schema.targets, given, seed))
    for part, name in enumerate(SPLITS.values()):
        data[name] = split == part
    return replace(graph, data=data)


def study_nodes(
    run: Run, graph: NamedGraph, candidates: Sequence[Candidate], watch: Callable[[Any], Any] | None = None
) -> Result:
    """`graph` has its masks. `watch(model)` is called after each epoch of the first seed."""
    targets = graph.schema.targets
    judge = _Judge(targets, graph.data.y, graph.data)
    shown = only(judge.y, judge.rows["train"])

    def attempt(candidate: Candidate, seed: int) -> Attempt:
        trained = Trained("nodes", None, graph.schema, candidate.structure)
        if candidate.settings is None:
            alphas = _ALPHAS if candidate == PROPAGATION else (0.0,)
            models = [LabelPropagation(targets, alpha).remember(judge.training) for alpha in alphas]
            edges = Adjacency.from_data(graph.data, copy=False)
            answers = [(model, model(edges, shown if model.reads_labels else None)) for model in models]
            trained.model, predictions = max(answers, key=lambda answer: judge.merit(answer[1]))
            return judge.attempt(trained, predictions, History())
        applying.learn_structure(trained, graph, seed)
        data = applying.with_structure(trained, graph)

        def build(settings: Any) -> NodeModel:
            trained.model = NodeModel(data.x.size(1), targets, settings)
            return trained.model

        hook = (lambda: watch(trained.model)) if watch and seed == run.seed else None
        model, history = run.train(candidate.name, build, data, candidate.settings, seed, after_epoch=hook)
        return judge.attempt(trained, predict(model, data), history, lambda: embedding_of(trained))

    def embedding_of(trained: Trained) -> Tensor:
        return predict(trained.model, applying.with_structure(trained, graph), embeddings=True)

    winner, network, metrics = hold_contest(run, candidates, attempt)
    trained = winner.trained
    if trained.model.reads_labels:
        trained.ids = graph.ids.tolist()
        trained.memory |= {"labels": judge.y, "is_training": graph.data.train_mask}
    if trained.ids:
        remember_graph(trained, graph.data)
    predictions = applying.node_predictions(trained, graph)
    table, embedding = (
        applying.prediction_table(targets, predictions, graph.ids),
        embedding_of(network.trained).numpy(),
    )
    notes = [*graph.notes, judge.note()]
    return Result(
        metrics,
        table,
        trained,
        notes,
        graph.ids,
        embedding,
        network.history,
        judge.groups(),
        judge.held_out(predictions),
    )


def _on_twins(twins: np.ndarray, split: np.ndarray) -> list[str]:
    if not (copies := int((twins != np.arange(len(twins))).sum())):
        return []
    note = f"{copies:,} rows repeat the graph of an earlier one"
    if seen := int(np.isin(twins[split > TRAIN], twins[split == TRAIN]).sum()):
        note += f". The given split holds out {seen:,} that are also in training, which flatters the scores."
        log.warning(note)
        return [note]
    return [f"{note}; no copy of a training graph is held out."]


def study_graphs(run: Run, named: NamedGraphs, candidates: Sequence[Candidate], scaffolds: bool) -> Result:
    schema, graphs, given = named.schema, GraphSet(named.graphs), named.split
    if graphs.y is None or not schema.targets:
        raise InputError("there is nothing to predict; name a column with --target")
    if scaffolds and given is None:
        if named.smiles is None:
            raise InputError("a scaffold split needs SMILES; use --split random")
        given = scaffold_split(named.smiles)
    twins = named.twins(graphs.union)
    split = stratified_split(graphs.y.numpy(), schema.targets, given, run.seed, twins)
    graphs, named = graphs.with_split(split), replace(named, notes=named.notes + _on_twins(twins, split))
    judge = _Judge(schema.targets, graphs.y, graphs.masks)

    def attempt(candidate: Candidate, seed: int) -> Attempt:
        if candidate.settings is None:
            model, history = LabelPropagation(schema.targets, 0.0).remember(judge.training), History()
        else:
            edge_dim = schema.num_edge_features * (candidate.settings.conv == "node-edge")
            build = partial(GraphModel, schema.num_features, schema.targets, edge_dim=edge_dim)
            model, history = run.train(candidate.name, build, graphs, candidate.settings, seed)
        trained = Trained("graphs", model, schema)
        return judge.attempt(trained, applying.graph_predictions(trained, graphs), history)

    winner, network, metrics = hold_contest(run, candidates, attempt)
    predictions = applying.graph_predictions(winner.trained, graphs)
    table, notes = applying.graph_table(winner.trained, named, predictions), [*named.notes, judge.note()]
    embedding = predict(network.trained.model, graphs, embeddings=True).numpy()
    ids = named.ids[named.rows]
    return Result(
        metrics,
        table,
        winner.trained,
        notes,
        ids,
        embedding,
        network.history,
        judge.groups(),
        judge.held_out(predictions),
    )
