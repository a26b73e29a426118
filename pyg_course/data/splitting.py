"""Splitting labelled rows into training, validation and test."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pyg_course.data.graph_set import GraphSet
from pyg_course.data.molecules import NamedGraphs, scaffold_split
from pyg_course.data.named_graph import NamedGraph
from pyg_course.errors import InputError, Worry
from pyg_course.splits import MASKS, TEST, TRAIN, VALIDATION, held_out_share
from pyg_course.targets import Target

log = logging.getLogger(__name__)
MIN_TO_SPLIT = 10


def split_nodes(graph: NamedGraph, seed: int = 0) -> NamedGraph:
    """The graph with all three masks."""
    data, given = copy.copy(graph.data), None
    if data.y is None or not graph.schema.targets:
        raise InputError("there is nothing to predict; name a column of the node table with --target")
    for part, name in enumerate(MASKS.values()):
        if name in data:
            given = np.where(data[name].numpy(), part, -1 if given is None else given)
    split = torch.from_numpy(stratified_split(data.y.numpy(), graph.schema.targets, given, seed))
    data.update({name: split == part for part, name in enumerate(MASKS.values())})
    return replace(graph, data=data)


def split_graphs(named: NamedGraphs, scaffolds: bool = False, seed: int = 0) -> GraphSet:
    """The graphs with their split: the table's own, else by scaffold or at random. Adds a note on copies."""
    graphs, given = GraphSet(named.graphs), named.split
    if graphs.y is None or not named.schema.targets:
        raise InputError("there is nothing to predict; name a column with --target")
    if scaffolds and named.schema.columns.time_column:
        raise InputError(
            "--time-column and --split scaffold are two ways to split; pass --split random, or no time"
        )
    if scaffolds and given is None:
        if named.smiles is None:
            raise InputError("a scaffold split needs SMILES; use --split random")
        given = scaffold_split(named.smiles)
        note = "Split by scaffold, so held-out molecules have ring systems that training has not."
        is_short = len(set(given)) < 3
        named.notes.append(
            Worry(f"{note} There are too few scaffolds to fill every part.") if is_short else note
        )
    twins = named.twins(graphs.union)
    split = stratified_split(graphs.y.numpy(), named.schema.targets, given, seed, twins)
    note = f"{(twins != np.arange(len(twins))).sum():,} rows repeat the graph of an earlier one"
    if seen := np.isin(twins[split > TRAIN], twins[split == TRAIN]).sum():
        named.notes.append(
            Worry(
                f"{note}. The split holds out {seen:,} that are also in training, which flatters the scores."
            )
        )
        log.warning(named.notes[-1])
    elif len(set(twins)) < len(twins):
        named.notes.append(f"{note}; no copy of a training graph is held out.")
    return graphs.with_split(split)


def stratified_split(
    y: np.ndarray,
    targets: Sequence[Target],
    given: np.ndarray | None,
    seed: int,
    twins: np.ndarray | None = None,
) -> np.ndarray:
    """TRAIN, VALIDATION, TEST or -1 for each row; unlabelled rows get -1.

    The shares are 80/10/10, or 60/20/20 below 1,000 labels; below 10, all are for training. Each class
    keeps a member in training. A `given` split stands, but a missing validation set is cut from training.
    Rows with the same number in `twins` count as one, and go to the same part.
    """
    labelled = ~np.isnan(y).all(axis=1)
    split = np.where(labelled, TRAIN if given is None else given, -1)
    if not (split == TRAIN).any():
        split[labelled & (split < 0)] = TRAIN
    rows = np.flatnonzero(split == TRAIN)
    if not len(rows):
        raise InputError("no labelled row is for training; check --target and --split-column")
    twins = np.arange(len(y)) if twins is None else twins
    _, firsts, first_of = np.unique(twins[rows], return_index=True, return_inverse=True)
    all_rows, rows = rows, rows[firsts]
    if (split == VALIDATION).any() or len(rows) < MIN_TO_SPLIT:
        return split
    random, values = np.random.default_rng(seed), np.nan_to_num(y[rows, 0], nan=-1)
    strata = (
        values
        if targets[0].classes
        else values.argsort().argsort() * min(10, len(rows) // MIN_TO_SPLIT) // len(rows)
    )
    order = np.lexsort((random.random(len(rows)), strata))
    spare = rows[order[np.flatnonzero(np.diff(strata[order]) == 0) + 1]]  # all but the first of each stratum
    every = round(1 / held_out_share(len(rows)))
    split[spare[::every]] = VALIDATION
    if given is None:
        split[spare[every // 2 :: every]] = TEST
    split[all_rows] = split[rows][first_of]
    return split
