"""Which nodes belong together?"""

from typing import Any

from pyg_course import InputError, cluster_scores, runs
from pyg_course.analysis import recipes, steps
from pyg_course.analysis.contest import hold_contest
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.analysis.requests import ClustersRequest
from pyg_course.data.graphs import NamedGraph
from pyg_course.runs.memory import remembering
from pyg_course.runs.metrics import Scores
from pyg_course.runs.model_folder import Stored
from pyg_course.runs.result import Result


def run_clustering(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """Group the nodes into `clusters` groups, or into as many as suit the graph."""
    request = ClustersRequest.of(edges=edges, nodes=nodes, **options)
    folder = steps.claim_folder(request)
    problem = _ClustersProblem(steps.read(request.files, request.columns))
    graph, named, count = problem.graph, problem.graph.named, request.clustering.clusters
    if count is not None and not 1 <= count <= len(graph):
        raise InputError(f"--clusters must be between 1 and the {len(graph):,} nodes, not {count}")

    candidates = recipes.for_clusters(named, request.settings, count)
    steps.announce(candidates, request, folder)
    winner, _, metrics = hold_contest(problem, candidates, request, folder)

    table = runs.cluster_table(named, winner.predict(graph).numpy())
    stored = Stored("cluster", named.schema, remembering(winner.state(), named))
    result = Result(
        metrics, table, stored, named.notes, named.ids, winner.embed(graph).numpy(), winner.history
    )
    return steps.present(
        folder, result, ("cluster " + table["prediction"].astype(str)).to_numpy(dtype=object)
    )


class _ClustersProblem:
    """If the graph has classes, they score the finished clusters and nothing else."""

    judge = None

    def __init__(self, named: NamedGraph) -> None:
        self.graph, targets = PreparedGraph(steps.without_labels(named)), named.schema.targets
        self.classes = named.data.y[:, 0] if targets and targets[0].classes else None

    def data(self, seed: int) -> PreparedGraph:
        return self.graph

    def validate(self, fitted: Any, seed: int) -> tuple[float, dict[str, float]]:
        return 0.0, {}

    def test(self, fitted: Any, seed: int) -> Scores:
        points, centres = fitted.embed(self.graph), fitted.added.constants["centres"].numpy()
        return {"test": cluster_scores(points, centres, self.graph.data.edge_index, self.classes)}
