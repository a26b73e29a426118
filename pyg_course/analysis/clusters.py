"""Which nodes belong together?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyg_course import InputError, runs
from pyg_course.analysis import communities, recipes, steps
from pyg_course.analysis.calls import serves
from pyg_course.analysis.contest import hold_contest
from pyg_course.analysis.predictors import Predictor
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.analysis.requests import ClustersRequest
from pyg_course.data.named_graph import NamedGraph
from pyg_course.runs.memory import remembering
from pyg_course.runs.metrics import Scores
from pyg_course.runs.model_folder import Stored
from pyg_course.runs.result import Grounds, Result
from pyg_course.tasks.clustering import group_scores

_MODULARITY_KEPT = 0.8


@serves(ClustersRequest)
def run_clustering(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """Group the nodes into `clusters` groups, or into as many as suit the graph."""
    request = ClustersRequest.of(edges=edges, nodes=nodes, **options)
    folder = steps.claim_folder(request)
    problem = _ClustersProblem(given := steps.read(request.files, request.columns))
    graph, named, count = problem.graph, problem.graph.named, request.clustering.clusters
    if count is not None and not 1 <= count <= len(graph):
        raise InputError(f"--clusters must be between 1 and the {len(graph):,} nodes, not {count}")

    entries, rival = recipes.for_clusters(graph, request.settings, count)
    steps.announce(entries, request, folder)
    winner, _, metrics, _ = hold_contest(problem, entries, rival.name, request, folder)

    table = runs.cluster_table(named, winner.predict(graph).numpy())
    stored = Stored("cluster", named.schema, remembering(winner.state(), named))
    useful, columns = np.count_nonzero(graph.correlations), len(graph.correlations)
    notes = named.notes + [
        f"{useful:,} of the {columns:,} features are more alike in neighbours than by chance."
    ] * bool(columns)
    notes += [
        f"The weights are so uneven that they hid the groups, so Leiden took them to the power {graph.power}."
    ] * (graph.power < 1)
    leiden, chance = communities.against_chance(graph.tempered, request.seeds[0])
    metrics["modularity"] = {"chosen": problem.modularity(winner), "Leiden": leiden, "rewired": chance}
    embedding = problem.points(winner, request.seeds[0])
    result = Result(metrics, table, stored, notes, named.ids, embedding, winner.history, Grounds(given))
    runs.save(folder, result)
    return steps.present(folder, result, ("group " + table["prediction"].astype(str)).to_numpy(dtype=object))


class _ClustersProblem:
    """If the graph has classes, they score the finished clusters and nothing else."""

    lesson = None

    def __init__(self, named: NamedGraph) -> None:
        self.graph, targets = PreparedGraph(steps.without_labels(named)), named.schema.targets
        self.classes = named.data.y[:, 0] if targets and targets[0].classes else None

    def data(self, seed: int) -> PreparedGraph:
        return self.graph

    def combine(self, fitted: Sequence[Predictor], seed: int) -> Predictor:
        """A network, which draws on the features, unless its groups cut many more edges than Leiden's."""
        *others, last = [each for each in fitted if not each.is_baseline] or fitted
        is_sound = not others or self.modularity(last) >= _MODULARITY_KEPT * self.modularity(others[0])
        return last if is_sound else others[0]

    def validate(self, combined: Predictor, seed: int) -> tuple[float, dict[str, float]]:
        return 0.0, {}

    def test(self, combined: Predictor, seed: int) -> Scores:
        groups, edges = combined.predict(self.graph).numpy(), self.graph.data.edge_index
        return {"test": group_scores(self.points(combined, seed), groups, edges, self.classes)}

    def points(self, fitted: Predictor, seed: int) -> np.ndarray:
        if (own := fitted.embed(self.graph)) is None:
            self._added = self.graph.fit_features("positions", seed)  # held, so that the graph keeps it
            own = self._added.memory["positions"]
        return own.numpy()

    def modularity(self, fitted: Predictor) -> float:
        return communities.modularity(
            self.graph.tempered, fitted.predict(self.graph)[self.graph.order].numpy()
        )
