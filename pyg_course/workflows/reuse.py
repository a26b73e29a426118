"""Apply a saved model to new data."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from pyg_course import saving
from pyg_course.columns import Columns
from pyg_course.data.graph_set import GraphSet
from pyg_course.data.graphs import NamedGraph, read_graph, read_pairs
from pyg_course.data.writing import write_table
from pyg_course.errors import InputError
from pyg_course.files import atomically
from pyg_course.flags import pick
from pyg_course.models import Model
from pyg_course.training import predict
from pyg_course.training.devices import choose_device
from pyg_course.workflows import applying
from pyg_course.workflows.analysis import read_graph_set, refuse_unknown
from pyg_course.workflows.folder import MODEL, RECORD, is_among
from pyg_course.workflows.recognising import difference

log = logging.getLogger(__name__)


def predict_from(
    run: str | Path,
    edges: Any = None,
    nodes: Any = None,
    *,
    pairs: Any = None,
    molecules: Any = None,
    tu: Any = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The table that the run wrote as predictions.csv, for this data. It is also written to `out`, if given."""
    refuse_unknown(options, [Columns])
    if out is not None and (Path(out).is_dir() or (Path(out).exists() and not overwrite)):
        raise InputError(f"{out} exists; choose another --out, or for a file pass --overwrite")
    if out is not None and is_among(
        Path(out), [edges, nodes, pairs, molecules, *_files_behind(Path(run), tu)]
    ):
        raise InputError(f"{out} is an input of this command or of the run; choose another --out")
    trained, columns = saving.load(run), pick(Columns, options)
    if isinstance(trained.model, Model):
        trained.model.to(choose_device("auto"))
    if pairs is not None and trained.task != "links":
        raise InputError(
            f"--pairs needs a model from `pyg-course links`, but {run} is from `pyg-course {trained.task}`"
        )
    if trained.task == "graphs":
        named = read_graph_set(molecules, tu, columns, trained.schema)
        table = applying.graph_table(
            trained, named, applying.graph_predictions(trained, GraphSet(named.graphs))
        )
    elif edges is None:
        raise InputError(f"{run} is from `pyg-course {trained.task}`, so it needs --edges")
    else:
        graph = read_graph(edges, nodes, columns, trained.schema).in_unit_weights()
        log.info("\n".join(graph.notes))
        trained = _recognised(trained, graph)
        table = _on_one_graph(trained, graph, None if pairs is None else read_pairs(pairs, graph, columns))
    if out is not None:
        with atomically(Path(out)) as temporary:
            write_table(table, temporary)
        log.info("Saved %s rows in %s", f"{len(table):,}", out)
    return table


def _files_behind(run: Path, tu: Any) -> list[Any]:
    """Those of the model, the run's records, the tables that it was trained on, and those of a TU folder."""
    files: list[Any] = [
        run / name
        for name in (*MODEL, *(Path(name).name for name in MODEL), RECORD, "config.yaml", "metrics.json")
    ]
    with suppress(OSError, ValueError, yaml.YAMLError, AttributeError):
        config = yaml.safe_load((run / "config.yaml").read_bytes())
        files += map(config.get, ("edges", "nodes", "molecules"))
    return files + (list(Path(tu).rglob("*_*.txt")) if tu else [])


def _on_one_graph(trained: saving.Trained, graph: NamedGraph, pairs: Any) -> pd.DataFrame:
    if trained.task == "links":
        return applying.link_table(trained, graph, pairs)
    if trained.task == "cluster":
        return applying.cluster_table(
            trained, graph, predict(trained.model, applying.with_structure(trained, graph))
        )
    return applying.prediction_table(
        trained.schema.targets, applying.node_predictions(trained, graph), graph.ids
    )


def _recognised(trained: saving.Trained, graph: NamedGraph) -> saving.Trained:
    """The model, without what it remembers by id if these are other nodes and it can do without."""
    if not trained.ids:
        return trained
    rows = applying.remembered_rows(trained, graph.ids)
    what, new = (
        " and ".join(name for name in ("positions", "labels") if name in trained.memory),
        int((rows < 0).sum()),
    )
    unlike = difference(trained, graph.data, rows)
    if unlike or new == len(rows):
        reason = f"the nodes here have the same ids, but {unlike}" if unlike else "none is here"
        if "positions" in trained.memory or graph.data.y is None or graph.data.y.isnan().all():
            raise InputError(
                f"this model relies on the {what} of the nodes that it was trained on, and {reason}. Give that "
                "graph with the new part added, or train anew; `nodes --conv kipf` trains a network for any graph"
            )
        log.warning("The model's stored labels are left out, and only the table's are used: %s.", reason)
        return replace(
            trained,
            memory=trained.memory
            | {
                "labels": trained.memory["labels"] * float("nan"),
                "is_training": trained.memory["is_training"] | True,
            },
        )
    if trained.schema.format_1:
        log.warning(
            "This model applies its stored %s by id, and in format 1 cannot check that the graph is the same.",
            what,
        )
    if new:
        log.warning(
            "%s nodes are new. This model remembers %s by id, so it knows a new node only through its features "
            "and its known neighbours; train anew if they have none or are many.",
            f"{new:,}",
            what,
        )
    return trained
