"""What is the class or number of each molecule, or other small graph?"""

import logging
from typing import Any

from pyg_course import Columns, InputError, runs
from pyg_course.analysis import recipes, steps
from pyg_course.analysis.calls import serves
from pyg_course.analysis.contest import hold_contest
from pyg_course.analysis.graph_table import PreparedGraphs
from pyg_course.analysis.labels_problem import LabelsProblem
from pyg_course.analysis.requests import GraphSetFiles, GraphsRequest
from pyg_course.data.molecules import NamedGraphs, read_molecules
from pyg_course.data.schema import Schema
from pyg_course.data.splitting import split_graphs
from pyg_course.data.tu import read_tu
from pyg_course.runs.result import Result, labelled_result

log = logging.getLogger(__name__)
_STILL_SEEN = (
    "The scored model learned from the earliest molecules alone. The validation period chose its settings."
)


@serves(GraphsRequest)
def run_graphs(molecules: Any = None, tu: Any = None, **options: Any) -> Result:
    """Predict `target` for each row of a table of SMILES, or the labels of a TU folder."""
    request = GraphsRequest.of(molecules=molecules, tu=tu, **options)
    folder = steps.claim_folder(request)
    named = read_graphs(request.files, request.columns, features=request.chemistry.features)
    seed = request.seeds[0]
    graphs = split_graphs(named, request.chemistry.split == "scaffold", seed)
    data = PreparedGraphs(graphs, named.smiles)
    problem = LabelsProblem(
        data, named.schema.targets, graphs.y, graphs.masks, request.labels.positive, False
    )

    entries, rival = recipes.for_graphs(graphs, named.schema.targets, request.settings)
    steps.announce(entries, request, folder)
    problem.try_squashing(rival, seed)
    outcome = hold_contest(problem, entries, rival.name, request, folder)

    is_by_time = named.schema.columns.time_column is not None
    final, judge = problem.refit(outcome.winner, named.split is not None and not is_by_time, seed, folder)
    result = labelled_result(
        problem.grounds(named, outcome),
        final.state(),
        final.predict(data),
        problem.notes(final, judge) + [_STILL_SEEN] * is_by_time,
        metrics=outcome.metrics,
        embedding=outcome.network.embed(data).numpy(),
        history=outcome.network.history,
    )
    runs.save(folder, result)
    return steps.present(folder, result, problem.colours())


def read_graphs(
    files: GraphSetFiles, columns: Columns, schema: Schema | None = None, features: Any = "rich"
) -> NamedGraphs:
    if files.molecules is not None and files.tu is None:
        named = read_molecules(files.molecules, columns, schema, features)
    elif files.molecules is None and files.tu is not None:
        named = read_tu(files.tu, columns, schema)
    else:
        raise InputError("give either --molecules, a table of SMILES, or --tu, a folder in the TU format")
    log.info("\n".join(named.notes))
    return named
