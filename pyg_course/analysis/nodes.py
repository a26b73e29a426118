"""What is each node's class or number?"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_course.analysis import recipes, steps
from pyg_course.analysis.contest import hold_contest
from pyg_course.analysis.labels_problem import LabelsProblem
from pyg_course.analysis.predictors import Predictor
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.analysis.requests import NodesRequest
from pyg_course.data.splitting import split_nodes
from pyg_course.runs.memory import remembered_rows, remembering
from pyg_course.runs.model_folder import State
from pyg_course.runs.result import Result, labelled_result
from pyg_course.tasks.node_task import without_own_label


def run_nodes(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """Predict `target` for every node. `edges` is a path, a DataFrame, a networkx graph or a `Data`."""
    request = NodesRequest.of(edges=edges, nodes=nodes, **options)
    folder = steps.claim_folder(request)
    named = split_nodes(steps.read(request.files, request.columns), request.seeds[0])
    graph = PreparedGraph(named)
    problem = LabelsProblem(graph, named.schema.targets, named.data.y, named.data, separates=True)

    candidates = recipes.for_nodes(named, request.settings)
    steps.announce(candidates, request, folder)
    winner, network, metrics = hold_contest(problem, candidates, request, folder)

    state = remembering(winner.state(), named, problem.judge.y if winner.reads_labels else None)
    predictions = predict_nodes(winner, state, graph) if winner.reads_labels else problem.predictions(winner)
    embedding = network.embed(graph).numpy()
    result = labelled_result(
        named,
        problem.judge,
        predictions,
        state,
        metrics=metrics,
        embedding=embedding,
        history=network.history,
    )
    return steps.present(folder, result, problem.colours())


def predict_nodes(predictor: Predictor, state: State, graph: PreparedGraph) -> Tensor:
    """One that reads labels shows no node its own, held-out nodes only training labels, and blank ones all."""
    if not predictor.reads_labels:
        return predictor.predict(graph)
    rows, y = remembered_rows(state.ids, graph.named), graph.data.y
    labels, is_training = torch.full_like(y, torch.nan), torch.ones_like(rows, dtype=torch.bool)
    labels[rows >= 0], is_training[rows >= 0] = (
        state.memory[name][rows[rows >= 0]] for name in ("labels", "is_training")
    )
    is_training |= labels.isnan().all(1)
    labels = y.where(~y.isnan(), labels)  # the table's own come first
    names = [
        state.ids[row] if row >= 0 else name for row, name in zip(rows.tolist(), graph.named.ids, strict=True)
    ]
    out = without_own_label(
        partial(predictor.predict, graph), labels.masked_fill(~is_training[:, None], torch.nan), names
    )
    blank = labels.isnan().all(1, keepdim=True)
    return out.where(~blank, predictor.predict(graph, labels)) if blank.any() else out
