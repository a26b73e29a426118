"""A PyG `Data` from the user, checked and brought into the form that the other readers give."""

from dataclasses import replace

import numpy as np
import torch
from torch_geometric.data import Data

from pyg_course.columns import Columns
from pyg_course.data.edges import merge_edges
from pyg_course.data.labels import describe_targets
from pyg_course.data.numbers import Notation
from pyg_course.data.schema import Schema
from pyg_course.data.weights import Weighting, usable_weights
from pyg_course.errors import InputError
from pyg_course.splits import MASKS
from pyg_course.targets import Target


def read_data(
    given: Data, columns: Columns, schema: Schema | None, lists_links: bool = False
) -> tuple[Data, Schema, list[str]]:
    """A new `Data` on the CPU, its schema and the summary. `given` is left as it is."""
    size, edge_index = given.num_nodes, given.edge_index
    if not size or edge_index is None or edge_index.dim() != 2 or len(edge_index) != 2:
        raise InputError("The Data needs nodes and an edge_index of shape [2, E].")
    ends = edge_index.cpu().numpy()
    if ends.size and not 0 <= ends.min() <= ends.max() < size:
        raise InputError(f"edge_index names nodes outside 0 to {size - 1}. Correct it, or set num_nodes.")
    x = torch.empty(size, 0) if given.x is None else _per_node(given.x, "x", size).float()
    for row in (~x.isfinite().all(dim=1)).nonzero()[:1]:
        raise InputError(f"x[{int(row)}] holds NaN or an infinite value. Replace it with a number.")
    if schema and x.size(1) != schema.width:
        raise InputError(f"x has {x.size(1)} columns, but the model was trained with {schema.width}.")
    directed = (schema.columns if schema else columns).directed
    edge_index, edge_weight, note = merge_edges(ends, _weights(given, schema), directed)
    data = Data(x=x, edge_index=edge_index, edge_weight=edge_weight, num_nodes=size)
    notes = [f"{size:,} nodes with {x.size(1):,} features; {note}."]
    two_sided = bool(schema.columns.two_sided) if schema else columns.two_sided
    if two_sided or (two_sided is None and lists_links and looks_two_sided(given)):
        data.is_target = target_side(given).cpu()
        notes.append("Two-sided: each edge joins a source and a target. If not, pass two_sided=False.")

    targets = schema.targets if schema else []
    labelled = torch.ones(size, dtype=torch.bool)
    if given.y is not None and (targets or not schema):
        targets, data.y = _labels(_per_node(given.y, "y", size), columns, targets)
        labelled = ~data.y.isnan().all(dim=1)
        notes += describe_targets(targets, data.y.numpy())
    elif targets:
        data.y = torch.full((size, len(targets)), torch.nan)
    if any(name in given for name in MASKS.values()):
        for name in MASKS.values():
            mask = _per_node(given[name], name, size) if name in given else torch.zeros(size, 1)
            data[name] = mask[:, 0].bool() & labelled
            notes += [f"{name} holds {mask.size(1)} splits; the first is used."] if mask.size(1) > 1 else []
    columns = replace(columns, target=[target.name for target in targets], two_sided="is_target" in data)
    weighting = None if edge_weight is None else Weighting.of(edge_weight.numpy(), Notation())
    if schema and schema.weighting:
        schema.weighting.check(data.edge_weight.numpy(), ends.shape[1], "edge_weight")
    return data, schema or Schema(columns, targets, [], weighting, x.size(1)), notes


def looks_two_sided(data: Data) -> bool:
    """Whether it has `is_target`, or else no node in both rows of `edge_index` and several in each."""
    first, second = (torch.bincount(ends, minlength=data.num_nodes) > 0 for ends in data.edge_index)
    return "is_target" in data or bool(not (first & second).any() and min(first.sum(), second.sum()) > 1)


def target_side(data: Data) -> torch.Tensor:
    """Of a two-sided graph: its `is_target`, or else the nodes in the second row of `edge_index`."""
    is_target = data.get("is_target")
    if is_target is None:
        is_target = torch.bincount(data.edge_index[1], minlength=data.num_nodes) > 0
    is_mask = is_target.dtype == torch.bool and is_target.shape == (data.num_nodes,)
    if not is_mask or torch.eq(*is_target[data.edge_index]).any():
        raise InputError(
            "In a two-sided graph each edge joins a source and a target. List the edges from source to target, "
            "or set data.is_target, one boolean for each node."
        )
    return is_target


def _per_node(values: torch.Tensor, name: str, size: int) -> torch.Tensor:
    if values.dim() not in (1, 2) or len(values) != size:
        raise InputError(f"{name} has shape {list(values.shape)}. It needs one row for each of {size} nodes.")
    values = values.detach().cpu().to_dense()
    return values[:, None] if values.dim() == 1 else values


def _weights(given: Data, schema: Schema | None) -> np.ndarray | None:
    if schema and schema.weighting and given.edge_weight is None:
        raise InputError("The model was trained with edge weights. Give the Data an edge_weight.")
    if given.edge_weight is None or (schema and not schema.weighting):
        return None
    weights = given.edge_weight.detach().cpu().float().numpy().ravel()
    if len(weights) != given.edge_index.size(1):
        raise InputError(f"edge_weight has {len(weights)} values for {given.edge_index.size(1)} edges.")
    for edge in np.flatnonzero(~usable_weights(weights))[:1]:
        raise InputError(f"edge_weight[{edge}] is {weights[edge]}. Weights are finite numbers from 0 up.")
    return weights


def _labels(y: torch.Tensor, columns: Columns, targets: list[Target]) -> tuple[list[Target], torch.Tensor]:
    """Integers, and floats that are all 0 or 1, are classes."""
    labels = y.to(torch.float32, copy=True)
    for row in labels.isinf().any(dim=1).nonzero()[:1]:
        raise InputError(f"y[{int(row)}] is infinite. Use NaN for an unknown value.")
    if targets and len(targets) != y.size(1):
        raise InputError(f"y has {y.size(1)} columns, but the model predicts {len(targets)}.")
    if not targets:
        names = ["y"] if y.size(1) == 1 else [f"y{i}" for i in range(y.size(1))]
        names = columns.target if len(columns.target) == len(names) else names
        targets = [_target(name, values, columns.task) for name, values in zip(names, y.T, strict=True)]
    for target, values in zip(targets, labels.T, strict=True):
        if target.classes:
            values[(values < 0) | (values >= len(target.classes))] = torch.nan
    return targets, labels


def _target(name: str, values: torch.Tensor, task: str | None) -> Target:
    known = values[~values.isnan()].double().unique()
    binary = bool(((known == 0) | (known == 1)).all())
    is_class = task == "classification" or (task is None and (binary or not values.is_floating_point()))
    known = known[known >= 0] if is_class else known
    if len(known) < 2:
        raise InputError(f"{name} has one class or none. Label nodes with at least two values.")
    if is_class and ((known != known.round()).any() or known[-1] >= max(len(values), 1000)):
        raise InputError(
            f"{name} does not hold class numbers 0, 1, 2, ... Renumber it, or use --task regression."
        )
    return Target(name, tuple(map(str, range(int(known[-1]) + 1))) if is_class else None)
