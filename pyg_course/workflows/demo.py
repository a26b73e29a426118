"""`pyg-course demo`: the karate club as two tables, through three commands."""

import logging
from typing import Any

import pandas as pd

from pyg_course.data.karate import load_karate
from pyg_course.flags import pick
from pyg_course.options import RunOptions
from pyg_course.workflows.analysis import run_clustering, run_links, run_nodes
from pyg_course.workflows.run import claim_folder

log = logging.getLogger(__name__)


def run_demo(**options: Any) -> None:
    """The node run goes into `out`, its two tables into `out/tables`, and the others into `links` and `cluster`."""
    folder = claim_folder(pick(RunOptions, options), "demo")
    data, target = load_karate()
    clubs = [(target.classes or ())[club] if node % 4 != 3 else "" for node, club in enumerate(data.y)]
    ends = data.edge_index[:, data.edge_index[0] < data.edge_index[1]].t().numpy()
    edges, nodes = folder / "tables" / "edges.csv", folder / "tables" / "nodes.csv"
    edges.parent.mkdir(exist_ok=True)
    pd.DataFrame(ends, columns=["source", "target"]).to_csv(edges, index=False)
    pd.DataFrame({"id": range(len(clubs)), "club": clubs}).to_csv(nodes, index=False)

    options |= {"overwrite": True}  # the folder is ours now
    log.info("pyg-course nodes --edges %s --nodes %s --target club", edges, nodes)
    run_nodes(edges, nodes, **options | {"target": "club"})
    for name, command in (("links", run_links), ("cluster", run_clustering)):
        log.info("\npyg-course %s --edges %s", name, edges)
        command(edges, **options | {"out": str(folder / name)})
    log.info("\nOpen %s", folder / "report.html")
