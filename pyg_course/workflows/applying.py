"""From a trained model and a graph to tables under the user's ids. A run and `predict` share all of it."""

import copy
import zlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course.data.graph_set import GraphSet
from pyg_course.data.graphs import NamedGraph
from pyg_course.data.ids import find_ids
from pyg_course.data.molecules import NamedGraphs
from pyg_course.graph import Adjacency
from pyg_course.models import LinkModel
from pyg_course.models.baselines import CommonNeighbors, LabelPropagation
from pyg_course.models.structure import degree_features, neighbor_mean, positions
from pyg_course.saving import Trained
from pyg_course.targets import Target
from pyg_course.tasks.clustering import nearest_centre
from pyg_course.tasks.links import common_neighbors, neighbor_matrix
from pyg_course.tasks.nodes import FOLDS, without_own_label
from pyg_course.tasks.scores import by_target, class_probabilities
from pyg_course.tasks.top_links import top_common_neighbors, top_links
from pyg_course.training import predict
from pyg_course.training.inference import answering


def learn_structure(trained: Trained, graph: NamedGraph, seed: int) -> None:
    """Fit the features that `trained.structure` asks for."""
    if trained.structure != "none":
        degrees = degree_features(Adjacency.from_data(graph.data, copy=False))
        trained.constants |= {
            "degree_mean": degrees.mean(0),
            "degree_scale": degrees.std(0, correction=0).clamp(min=0.1),
        }
    if trained.structure == "positions":
        trained.ids = graph.ids.tolist()
        trained.memory["positions"] = positions(graph.data.edge_index, graph.data.num_nodes, seed)


def remembered_rows(trained: Trained, ids: np.ndarray) -> Tensor:
    """Each node's row in the model's memory, or -1."""
    return torch.from_numpy(find_ids(np.array(trained.ids, dtype=object), ids, trained.schema.format_1))


def with_structure(trained: Trained, graph: NamedGraph) -> Data:
    if trained.structure == "none":
        return graph.data
    data, edges = copy.copy(graph.data), Adjacency.from_data(graph.data, copy=False)
    columns = [
        data.x,
        (degree_features(edges) - trained.constants["degree_mean"]) / trained.constants["degree_scale"],
    ]
    if trained.structure == "positions":
        rows = remembered_rows(trained, graph.ids)[:, None]
        known = trained.memory["positions"][rows[:, 0]] * (rows >= 0)
        if (rows < 0).any():  # a new node stands where its known neighbours do
            share = neighbor_mean(edges, (rows >= 0).float())
            known = known.where(rows >= 0, neighbor_mean(edges, known) / share.clamp(min=1e-9))
        columns.append(known)
    data.x = torch.cat(columns, dim=1)
    return data


def node_predictions(trained: Trained, graph: NamedGraph) -> Tensor:
    """A model that reads labels shows no node its own, held-out nodes only training labels, and blank ones all."""
    model, data = trained.model, with_structure(trained, graph)
    if not model.reads_labels:
        return model.constant(data.num_nodes) if isinstance(model, LabelPropagation) else predict(model, data)
    rows = remembered_rows(trained, graph.ids)
    labels = trained.memory["labels"][rows].masked_fill(rows[:, None] < 0, torch.nan)
    is_training = trained.memory["is_training"][rows] | labels.isnan().all(1)
    if data.y is not None:  # the table's own labels come first
        labels = data.y.where(~data.y.isnan(), labels)
    training, blank = labels.masked_fill(~is_training[:, None], torch.nan), labels.isnan().all(1)
    names = (
        trained.ids[row] if row >= 0 else name for row, name in zip(rows.tolist(), graph.ids, strict=True)
    )
    fold = torch.tensor([zlib.crc32(name.encode()) % FOLDS for name in names])  # whatever the rows' order

    def combined(answer: Callable[[Tensor], Tensor]) -> Tensor:
        out = without_own_label(answer, training, fold)
        return out.where(~blank[:, None], answer(labels)) if blank.any() else out

    if isinstance(model, LabelPropagation):
        return combined(partial(model, Adjacency.from_data(data, copy=False)))
    with answering(model, data) as task:
        return combined(lambda shown: task.answer(shown.to(task.device)).cpu())


def prediction_table(targets: Sequence[Target], predictions: Tensor, ids: np.ndarray) -> pd.DataFrame:
    columns: dict[str, np.ndarray] = {"id": ids}
    for target, part in by_target(targets, predictions):
        suffix = f"_{target.name}" if len(targets) > 1 else ""
        if target.classes is None:
            columns[f"prediction{suffix}"] = part[:, 0].astype(np.float32)
            continue
        probabilities = class_probabilities(target, part)
        columns[f"prediction{suffix}"] = np.array(target.classes, dtype=object)[probabilities.argmax(1)]
        for name, column in zip(target.classes, probabilities.T, strict=True):
            columns[f"probability{suffix}_{name}"] = column.astype(np.float32)
    return pd.DataFrame(columns)


def graph_predictions(trained: Trained, graphs: GraphSet) -> Tensor:
    model = trained.model
    return model.constant(len(graphs)) if isinstance(model, LabelPropagation) else predict(model, graphs)


def graph_table(trained: Trained, named: NamedGraphs, predictions: Tensor) -> pd.DataFrame:
    """One row for each input row; an invalid molecule's is blank."""
    table = (
        prediction_table(trained.schema.targets, predictions, named.rows)
        .set_index("id")
        .reindex(range(len(named.ids)))
    )
    table.insert(0, "id", named.ids)
    return table.reset_index(drop=True)


def link_table(trained: Trained, graph: NamedGraph, pairs: Tensor | None = None) -> pd.DataFrame:
    """The scores of `pairs`, or of each node's best new links."""
    nodes, edge_index = graph.data.num_nodes, graph.data.edge_index
    h = (
        None
        if isinstance(trained.model, CommonNeighbors)
        else predict(trained.model, with_structure(trained, graph))
    )
    if pairs is not None and h is None:
        scores = common_neighbors(neighbor_matrix(edge_index, nodes), pairs)
    elif pairs is not None and h is not None:
        scores = LinkModel.logits(h, pairs).double().sigmoid()
    else:
        order = torch.from_numpy(graph.ids.argsort())  # so that ties fall alike whatever the rows' order
        renamed = order.argsort()[edge_index]
        pairs, scores = (
            top_common_neighbors(renamed, nodes, trained.top)
            if h is None
            else top_links(h[order], renamed, trained.top)
        )
        by_source = order[pairs[0]].argsort(stable=True)
        pairs, scores = order[pairs[:, by_source]], scores[by_source]
    source, target = graph.ids[pairs.numpy()]
    return pd.DataFrame({"source": source, "target": target, "score": scores.numpy()})


def cluster_table(trained: Trained, graph: NamedGraph, embedding: Tensor) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "id": graph.ids,
            "prediction": nearest_centre(embedding.numpy(), trained.constants["centres"].numpy()),
        }
    )
