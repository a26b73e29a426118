"""A graph sorted once, and the features that its edges add, made once for all the networks that want them."""

import copy
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course import Adjacency, positions
from pyg_course.analysis import communities
from pyg_course.analysis.evidence import Evidence
from pyg_course.data.named_graph import NamedGraph
from pyg_course.models.structure import DEGREE_WIDTH, degree_features, neighbor_mean
from pyg_course.runs.memory import remembered_rows
from pyg_course.runs.model_folder import Structure
from pyg_course.tasks.link_split import LinkSplit

T = TypeVar("T")


@dataclass(eq=False)
class AddedFeatures:
    """As they were fitted on the training graph. The fields are those of a `State`."""

    structure: Structure = "none"
    ids: list[str] = field(default_factory=list)
    memory: dict[str, Tensor] = field(default_factory=dict)
    constants: dict[str, Tensor] = field(default_factory=dict)

    @property
    def width(self) -> int:
        known = self.memory["positions"].size(1) if self.structure == "positions" else 0
        return DEGREE_WIDTH * (self.structure != "none") + known


class PreparedGraph:
    """With `links`, the graph is their training edges, and the held-out pairs choose a network's epoch."""

    def __init__(self, named: NamedGraph, links: LinkSplit | None = None) -> None:
        self.named, self.links, self.answers_labelled = named, links, True
        self.data = copy.copy(named.data if links is None else links.graph)
        self.data.adjacency = self.adjacency = Adjacency.of(self.data)
        self._kept: dict[str, tuple[list[int], Any]] = {}
        # Each lives as long as a network holds it.
        self._fitted: WeakValueDictionary[tuple[Structure, int], AddedFeatures] = WeakValueDictionary()
        self._extended: WeakKeyDictionary[AddedFeatures, Data] = WeakKeyDictionary()

    def kept(self, name: str, key: Sequence[Tensor], compute: Callable[[], T]) -> T:
        """`compute()`, or what it gave the last time if the tensors in `key` have the same values."""
        values = [zlib.crc32(tensor.numpy().tobytes()) for tensor in key]
        if name not in self._kept or self._kept[name][0] != values:
            self._kept[name] = values, compute()
        return self._kept[name][1]

    @contextmanager
    def with_features(self, x: Tensor) -> Iterator["PreparedGraph"]:
        """For asking what would be predicted for the unlabelled nodes, and for those alone."""
        other = copy.copy(self)
        other.data, other.answers_labelled = copy.copy(self.data).update({"x": x}), False
        other._kept, other._extended = {}, WeakKeyDictionary()
        yield other
        other._kept.clear()  # its tables refer back to it, and would wait for the garbage collector

    def __len__(self) -> int:
        return len(self.named.ids)

    def fit_features(self, structure: Structure, seed: int) -> AddedFeatures:
        if (added := self._fitted.get((structure, seed))) is None:
            added = self._fitted[structure, seed] = AddedFeatures(structure)
            if structure != "none":
                spread = self._degrees.std(0, correction=0).clamp(min=0.1)
                added.constants = {"degree_mean": self._degrees.mean(0), "degree_scale": spread}
            if structure == "positions":
                added.ids = self.named.ids.tolist()
                added.memory = {"positions": positions(self.data.edge_index, self.data.num_nodes, seed)}
        return added

    def inputs(self, added: AddedFeatures) -> Data:
        if added.structure == "none":
            return self.data
        if added not in self._extended:
            degrees = (self._degrees - added.constants["degree_mean"]) / added.constants["degree_scale"]
            placed = [self._positions(added)] if added.structure == "positions" else []
            x = self.data.x * added.constants["used"] if "used" in added.constants else self.data.x
            self._extended[added] = copy.copy(self.data).update(
                {"x": torch.cat([x, degrees, *placed], dim=1)}
            )
        return self._extended[added]

    @cached_property
    def order(self) -> Tensor:
        """The nodes by id, so that chance and ties fall alike whatever the order of the rows."""
        return torch.from_numpy(self.named.ids.argsort())

    @cached_property
    def evidence(self) -> Evidence:
        """For links, with the nodes in `order`."""
        return Evidence.of(self.matrix, self.data, self.order)

    @cached_property
    def matrix(self) -> Any:
        """The weights in scipy's form: symmetric, without loops, and with the nodes in `order`."""
        ends, weights = self.order.argsort()[self.data.edge_index].numpy(), self.data.edge_weight
        weights = np.ones(ends.shape[1], np.float32) if weights is None else weights.numpy().clip(1e-6)
        kept = ends[0] != ends[1]
        matrix = scipy.sparse.csr_array((weights[kept], ends[:, kept]), shape=(len(self),) * 2)
        return matrix.maximum(matrix.T).tocsr()

    @cached_property
    def power(self) -> float:
        return communities.best_power(self.matrix, 0)

    @cached_property
    def tempered(self) -> Any:
        """The `matrix` for finding groups."""
        return self.matrix if self.power == 1 else self.matrix.power(self.power)

    @cached_property
    def correlations(self) -> np.ndarray:
        return communities.edge_correlations(self.matrix, self.data.x[self.order].numpy())

    def partition(self, seed: int) -> communities.Partition:
        """With the nodes in `order`."""

        def find() -> communities.Partition:
            return communities.steadiest(
                communities.reweighted(self.tempered, self.data.x[self.order].numpy(), self.correlations),
                seed,
            )

        return self.kept("partition", [torch.tensor(seed)], find)

    @cached_property
    def _degrees(self) -> Tensor:
        return degree_features(self.adjacency)

    def _positions(self, added: AddedFeatures) -> Tensor:
        """A new node stands where its known neighbours do."""
        rows = remembered_rows(added.ids, self.named)[:, None]
        known = added.memory["positions"][rows[:, 0]] * (rows >= 0)
        if (rows >= 0).all():
            return known
        share = neighbor_mean(self.adjacency, (rows >= 0).float())
        return known.where(rows >= 0, neighbor_mean(self.adjacency, known) / share.clamp(min=1e-9))
