"""What is each node's class or number?"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pyg_course import runs
from pyg_course.analysis import recipes, steps
from pyg_course.analysis.calls import serves
from pyg_course.analysis.contest import hold_contest
from pyg_course.analysis.importance import column_importance
from pyg_course.analysis.labels_problem import LabelsProblem
from pyg_course.analysis.predictors import Predictor
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.analysis.requests import NodesRequest
from pyg_course.data.splitting import split_nodes
from pyg_course.errors import Worry
from pyg_course.runs.memory import remembered_rows, remembering
from pyg_course.runs.model_folder import State
from pyg_course.runs.reporting.findings import WITHOUT_GRAPH
from pyg_course.runs.result import Result, labelled_result

_STILL_SEEN = Worry(
    "The split by time hides the later labels only. The model still sees every edge and every node's columns, later "
    "ones too, so the score is hopeful if those were not yet known when a prediction was needed."
)


@serves(NodesRequest)
def run_nodes(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """Predict `target` for every node. `edges` is a path, a DataFrame, a networkx graph or a `Data`."""
    request = NodesRequest.of(edges=edges, nodes=nodes, **options)
    folder = steps.claim_folder(request)
    seed, given = request.seeds[0], steps.read(request.files, request.columns, question="nodes")
    graph = PreparedGraph(named := split_nodes(given, seed))
    problem = LabelsProblem(
        graph, named.schema.targets, named.data.y, named.data, request.labels.positive, True
    )

    entries, rival = recipes.for_nodes(named, request.settings)
    steps.announce(entries, request, folder)
    problem.try_squashing(rival, seed)
    alone = recipes.without_graph(entries)
    outcome = hold_contest(
        problem, entries, rival.name, request, folder, {WITHOUT_GRAPH: alone} if alone else {}
    )

    is_by_time = named.schema.columns.time_column is not None
    final, judge = problem.refit(outcome.winner, "test_mask" in given.data and not is_by_time, seed, folder)
    state = remembering(
        final.state(), named, *((judge.y, judge.masks["train_mask"]) if final.reads_labels else ())
    )
    grounds = problem.grounds(named, outcome)
    result = labelled_result(
        grounds,
        state,
        predict_nodes(final, state, graph),
        problem.notes(final, judge) + [_STILL_SEEN] * is_by_time,
        metrics=outcome.metrics,
        embedding=outcome.network.embed(graph).numpy(),
        history=outcome.network.history,
    )
    runs.save(folder, result)
    importance = column_importance(outcome.winner, graph, problem.judge, final.targets, grounds.scored)
    return steps.present(folder, replace(result, importance=importance), problem.colours())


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
    out = predictor.predict_unseen(graph, labels.masked_fill(~is_training[:, None], torch.nan), names)
    blank = labels.isnan().all(1, keepdim=True)
    return (
        out if is_training.all() or not blank.any() else out.where(~blank, predictor.predict(graph, labels))
    )
