"""`pyg-course demo`: the karate club as two tables, through three commands."""

import logging
from typing import Any

import pandas as pd

from pyg_course import InputError, run_clustering, run_links, run_nodes, runs
from pyg_course.data.karate import load_karate

log = logging.getLogger(__name__)


def run_demo(**options: Any) -> None:
    """The node run goes into `out`, its two tables into `out/tables`, and the others into `links` and `cluster`."""
    options = {"plots": True} | options
    folder = runs.open_folder("demo", "", options).path
    data, target = load_karate()
    clubs = [(target.classes or ())[club] if node % 4 != 3 else "" for node, club in enumerate(data.y)]
    ends = data.edge_index[:, data.edge_index[0] < data.edge_index[1]].t().numpy()
    edges, nodes = folder / "tables" / "edges.csv", folder / "tables" / "nodes.csv"
    tables = {
        edges: pd.DataFrame(ends, columns=["source", "target"]),
        nodes: pd.DataFrame({"id": range(len(clubs)), "club": clubs}),
    }
    for path, table in tables.items():
        if path.exists() and path.read_bytes() != table.to_csv(index=False).encode():
            raise InputError(f"{path} is not the demo's own table; move it, or choose another --out")
    for name in ("links", "cluster"):
        runs.open_folder(name, "", options | {"out": folder / name, "overwrite": True})
    edges.parent.mkdir(exist_ok=True)
    for path, table in tables.items():
        table.to_csv(path, index=False)

    options |= {"overwrite": True, "out": str(folder)}  # the tables are in it now
    log.info("pyg-course nodes --edges %s --nodes %s --target club", edges, nodes)
    run_nodes(edges, nodes, **options | {"target": "club"})
    for name, command in (("links", run_links), ("cluster", run_clustering)):
        log.info("\npyg-course %s --edges %s", name, edges)
        command(edges, **options | {"out": str(folder / name)})
    log.info("\nOpen %s", folder / "report.html")
