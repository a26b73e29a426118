"""Which links are missing?"""

from typing import Any

import pandas as pd
import torch

from pyg_course import runs, split_links
from pyg_course.analysis import recipes, steps
from pyg_course.analysis.contest import hold_contest
from pyg_course.analysis.predictors import Predictor
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.analysis.requests import LinksRequest
from pyg_course.runs.memory import remembering
from pyg_course.runs.metrics import Scores
from pyg_course.runs.model_folder import Stored
from pyg_course.runs.result import Result
from pyg_course.tasks.scores import link_scores


def run_links(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """List each node's `top` likeliest new links."""
    request = LinksRequest.of(edges=edges, nodes=nodes, **options)
    folder = steps.claim_folder(request)
    named = steps.without_labels(steps.read(request.files, request.columns))
    graph = PreparedGraph(named)
    problem = _LinksProblem(graph)

    candidates = recipes.for_links(named, request.settings)
    steps.announce(candidates, request, folder)
    winner, network, metrics = hold_contest(problem, candidates, request, folder)

    table = best_links(winner, graph, request.links.top)  # from the whole graph, held-out edges included
    stored = Stored("links", named.schema, remembering(winner.state(), named), request.links.top)
    _, *held_out = problem.data(request.seeds[0]).links
    note = "Held out: {:,} edges for validation and {:,} for the test.".format(
        *(pairs.positive.size(1) for pairs in held_out)
    )
    notes = [*named.notes, note, *winner.notes(graph)]
    return steps.present(
        folder,
        Result(metrics, table, stored, notes, named.ids, network.embed(graph).numpy(), network.history),
    )


def best_links(predictor: Any, graph: PreparedGraph, top: int) -> pd.DataFrame:
    order = torch.from_numpy(graph.named.ids.argsort())  # so that ties fall alike whatever the rows' order
    pairs, scores = predictor.best_links(graph, order, top)
    by_source = order[pairs[0]].argsort(stable=True)
    return runs.link_table(graph.named, order[pairs[:, by_source]], scores[by_source])


class _LinksProblem:
    """Each seed has its own split, and all features come from its training edges alone."""

    judge = None

    def __init__(self, graph: PreparedGraph) -> None:
        self.graph, self.splits = graph, dict[int, PreparedGraph]()

    def data(self, seed: int) -> Any:
        if seed not in self.splits:
            self.splits[seed] = PreparedGraph(self.graph.named, split_links(self.graph.data, seed=seed))
        return self.splits[seed]

    def validate(self, fitted: Predictor, seed: int) -> tuple[float, dict[str, float]]:
        scores = self._scores(fitted, seed, "validation")
        return scores["roc_auc"], scores

    def test(self, fitted: Predictor, seed: int) -> Scores:
        return {split: self._scores(fitted, seed, split) for split in ("validation", "test")}

    def _scores(self, fitted: Predictor, seed: int, split: str) -> dict[str, float]:
        positive, negative = getattr(self.data(seed).links, split)
        found = fitted.predict(self.data(seed), torch.cat([positive, negative], dim=1))
        return link_scores(*found.split([positive.size(1), negative.size(1)]))
