"""The classic graph neural network methods on PyTorch Geometric.

Names load on first use, so that `pyg-course --help` does not wait for torch.
"""

import importlib
from typing import Any

_EXPORTS = {
    "conv": [
        "AttentionConv",
        "DiagonalConv",
        "KipfConv",
        "KipfHop",
        "MaxConv",
        "MeanConv",
        "MinConv",
        "NodeEdgeConv",
        "OperatorConv",
        "ResidualConv",
        "SelfWeightConv",
        "SumConv",
    ],
    "graph": ["Adjacency", "line_graph"],
    "losses": ["PairLoss"],
    "models": ["EmbeddingModel", "Encoder", "GraphModel", "LinkModel", "NodeModel"],
    "sampling": ["cluster_loader", "neighbor_loader"],
    "training": ["evaluate", "fit", "predict"],
    "tasks.links": ["split_links"],
    "tasks.top_links": ["top_links"],
    "workflows.analysis": ["run_clustering", "run_graphs", "run_links", "run_nodes"],
    "workflows.reuse": ["predict_from"],
    "data.graph_set": ["GraphSet"],
    "columns": ["Columns"],
    "errors": ["InputError"],
    "settings": ["Settings"],
    "targets": ["Target"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
