"""Whole graphs as a table: descriptors, and counts of the patterns around each node."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_course import GraphSet, InputError
from pyg_course.analysis.learners import Table

_BUCKETS = 2048  # for each kind of pattern
_SLOW = ("qed", "BCUT2D", "Ipc", "AvgIpc")  # these would take as long as the 200 others


class PreparedGraphs:
    """A `GraphSet`, and the SMILES that it came from, if it did."""

    def __init__(self, graphs: GraphSet, smiles: list[str] | None) -> None:
        self.graphs, self.smiles = graphs, smiles
        self._tables: dict[tuple[str, ...], Table] = {}

    def __len__(self) -> int:
        return len(self.graphs)

    @cached_property
    def descriptors(self) -> tuple[str, ...]:
        """Those of RDKit's that a new model uses. It stores their names, since RDKit adds to them."""
        if self.smiles is None:
            return ()
        return tuple(name for name in _rdkit_descriptors() if not name.startswith(_SLOW))

    def table(self, descriptors: tuple[str, ...]) -> Table:
        if descriptors not in self._tables:
            union = self.graphs.union
            sizes = torch.stack([union.ptr.diff(), self.graphs.edge_ptr.diff()], dim=1)
            degrees = torch.bincount(union.edge_index[1], minlength=union.num_nodes)
            x = torch.cat([union.x.double(), torch.eye(8)[degrees.clamp(max=7)], degrees[:, None]], dim=1)
            totals = scatter(x, union.batch, 0, len(self), "sum")
            if self.smiles is None:
                described = torch.cat(
                    [totals / sizes[:, :1], scatter(x, union.batch, 0, len(self), "max")], dim=1
                )
                counts = _patterns(union, degrees, len(self))
            else:
                described, counts = _describe(self.smiles, descriptors)
            smooth = torch.cat([sizes, totals, described], dim=1).nan_to_num(0).asinh().round(decimals=5)
            self._tables[descriptors] = Table(
                torch.cat([smooth.float(), counts], dim=1), counts=(_BUCKETS,) * (counts.size(1) // _BUCKETS)
            )
        return self._tables[descriptors]


def _rdkit_descriptors() -> dict[str, Any]:
    from rdkit.Chem import Descriptors

    return dict(Descriptors.descList)


def _describe(smiles: list[str], names: tuple[str, ...]) -> tuple[Tensor, Tensor]:
    """RDKit's descriptors, and counts of Morgan's patterns of radius 3 and of atom pairs."""
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdFingerprintGenerator

    known = _rdkit_descriptors()
    if missing := [name for name in names if name not in known]:
        raise InputError(
            f"The model uses the descriptor {missing[0]}, which this RDKit lacks; upgrade rdkit."
        )
    kinds = [
        rdFingerprintGenerator.GetMorganGenerator(3, fpSize=_BUCKETS, includeChirality=True),
        rdFingerprintGenerator.GetAtomPairGenerator(fpSize=_BUCKETS),
    ]
    described, counts = (
        np.zeros((len(smiles), len(names))),
        np.zeros((len(smiles), len(kinds) * _BUCKETS), np.float32),
    )
    with rdBase.BlockLogs():
        for row, text in enumerate(smiles):
            # Some descriptors depend on the order of the atoms, which the canonical form fixes.
            molecule = Chem.MolFromSmiles(text)
            molecule = Chem.MolFromSmiles(Chem.MolToSmiles(molecule)) or molecule
            counts[row] = np.concatenate([kind.GetCountFingerprintAsNumPy(molecule) for kind in kinds])
            for column, name in enumerate(names):
                try:
                    described[row, column] = known[name](molecule)
                except (ArithmeticError, ValueError, RuntimeError):  # undefined for an odd molecule
                    described[row, column] = 0
    return torch.from_numpy(described), torch.from_numpy(counts)


def _patterns(union: Any, degrees: Tensor, count: int) -> Tensor:
    """Weisfeiler-Lehman counts: a node's colour is a hash of its own and its neighbours' last ones."""
    from pandas.util import hash_array

    kinds = (union.x == 1).long() @ torch.arange(1, union.x.size(1) + 1).pow(3)  # of the one-hot columns
    colours, (sender, receiver) = (
        hash_array((kinds * 64 + degrees.clamp(max=63)).numpy()),
        union.edge_index.numpy(),
    )
    counts = np.zeros((count, _BUCKETS), np.float32)
    for _ in range(3):
        np.add.at(counts, (union.batch.numpy(), colours % _BUCKETS), 1)
        heard = hash_array(colours)
        np.add.at(heard, receiver, colours[sender])
        colours = hash_array(heard)
    return torch.from_numpy(counts)
