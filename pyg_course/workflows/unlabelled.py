"""Runs that learn from the edges: link prediction and clustering."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_course.data.graphs import NamedGraph
from pyg_course.errors import InputError
from pyg_course.models import EmbeddingModel, LinkModel
from pyg_course.models.baselines import CommonNeighbors
from pyg_course.saving import Trained
from pyg_course.tasks import clustering
from pyg_course.tasks.links import common_neighbors, neighbor_matrix, split_links
from pyg_course.tasks.scores import link_scores, silhouette
from pyg_course.tasks.top_links import EXACT_NODES
from pyg_course.training import History, predict
from pyg_course.workflows import applying
from pyg_course.workflows.contest import Attempt, Candidate, hold_contest
from pyg_course.workflows.recognising import remember_graph
from pyg_course.workflows.run import Result, Run

COMMON_NEIGHBORS = Candidate("common neighbours", is_baseline=True)


def _without_labels(graph: NamedGraph) -> NamedGraph:
    data = graph.data
    return replace(
        graph,
        data=Data(
            x=data.x, edge_index=data.edge_index, edge_weight=data.edge_weight, num_nodes=data.num_nodes
        ),
    )


def study_links(run: Run, graph: NamedGraph, candidates: Sequence[Candidate], top: int) -> Result:
    """Each seed has its own split. The links that are listed come from the whole graph."""
    graph = _without_labels(graph)
    split_for = cache(lambda seed: split_links(graph.data, seed=seed))

    def attempt(candidate: Candidate, seed: int) -> Attempt:
        split, history = split_for(seed), History()
        trained = Trained("links", CommonNeighbors(), graph.schema, candidate.structure, top=top)
        if candidate.settings is None:
            rate = partial(common_neighbors, neighbor_matrix(split.graph.edge_index, graph.data.num_nodes))
        else:
            seen = replace(graph, data=split.graph)  # structure too comes from the training edges alone
            applying.learn_structure(trained, seen, seed)
            data = applying.with_structure(trained, seen)
            build = partial(LinkModel, data.x.size(1))
            trained.model, history = run.train(
                candidate.name, build, split._replace(graph=data), candidate.settings, seed
            )
            rate = partial(LinkModel.logits, predict(trained.model, data))
        score = cache(lambda name: link_scores(*map(rate, getattr(split, name))))
        return Attempt(trained, score("validation")["roc_auc"], score, ["validation", "test"], history)

    winner, network, metrics = hold_contest(run, candidates, attempt)
    if winner.trained.ids:
        remember_graph(winner.trained, graph.data)
    held = split_for(run.seed)
    notes = [
        *graph.notes,
        f"Held out: {held.validation.positive.size(1):,} edges for validation "
        f"and {held.test.positive.size(1):,} for the test.",
    ]
    if winner is not network:
        notes.append("Scores are counts of common neighbours, not probabilities.")
    elif graph.data.num_nodes > EXACT_NODES:
        notes.append(
            "At this size, each node's best links are sought only among the nodes with similar embeddings."
        )
    embedding = predict(network.trained.model, applying.with_structure(network.trained, graph)).numpy()
    return Result(
        metrics,
        applying.link_table(winner.trained, graph),
        winner.trained,
        notes,
        graph.ids,
        embedding,
        network.history,
    )


def study_clusters(run: Run, graph: NamedGraph, candidate: Candidate, clusters: int | None) -> Result:
    """If the graph has classes, they score the finished clusters and nothing else."""
    targets, nodes = graph.schema.targets, graph.data.num_nodes
    classes = graph.data.y[:, 0].numpy() if targets and targets[0].classes else np.full(nodes, np.nan)
    known, graph = ~np.isnan(classes), _without_labels(graph)
    if clusters is not None and not 1 <= clusters <= nodes:
        raise InputError(f"--clusters must be between 1 and the {nodes:,} nodes, not {clusters}")

    def attempt(candidate: Candidate, seed: int) -> Attempt:
        assert candidate.settings is not None
        trained = Trained("cluster", None, graph.schema, candidate.structure)
        applying.learn_structure(trained, graph, seed)
        data = applying.with_structure(trained, graph)
        trained.model, history = run.train(
            candidate.name, partial(EmbeddingModel, data.x.size(1)), data, candidate.settings, seed
        )
        points = predict(trained.model, data).numpy()
        count = clusters or clustering.choose_cluster_count(points, data.edge_index, seed)
        centres = clustering.cluster_centres(points, count, seed)
        trained.constants["centres"], groups = (
            torch.from_numpy(centres),
            clustering.nearest_centre(points, centres),
        )
        scores = clustering.agreement(groups[known], classes[known]) if known.any() else {}
        scores |= silhouette(points, groups) | {
            "modularity": clustering.modularity(data.edge_index, groups),
            "clusters": count,
        }
        return Attempt(trained, 0.0, lambda _: scores, ["test"], history)

    winner, _, metrics = hold_contest(run, [candidate], attempt)
    if winner.trained.ids:
        remember_graph(winner.trained, graph.data)
    embedding = predict(winner.trained.model, applying.with_structure(winner.trained, graph))
    table = applying.cluster_table(winner.trained, graph, embedding)
    groups = ("cluster " + table["prediction"].astype(str)).to_numpy(dtype=object)
    return Result(
        metrics, table, winner.trained, graph.notes, graph.ids, embedding.numpy(), winner.history, groups
    )
