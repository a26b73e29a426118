"""Atom and bond features of RDKit molecules.

Calls from Python into RDKit are the cost, so each atom and bond is read once into a tuple of
integers, and the one-hot encoding is done for all molecules together.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

# A value that is not listed gives zeros, except for the element, which has a column for "other".
ELEMENTS = (1, 3, 5, 6, 7, 8, 9, 11, 12, 13, 14, 15, 16, 17, 19, 20, 26, 29, 30, 33, 34, 35, 50, 53, 80)
DEGREES = (0, 1, 2, 3, 4, 5, 6)
CHARGES = (-2, -1, 0, 1, 2)
HYDROGENS = (0, 1, 2, 3, 4)
RING_SIZES = (3, 4, 5, 6, 7, 8)
HYBRIDISATIONS = ("S", "SP", "SP2", "SP3", "SP3D", "SP3D2")
CHIRALITIES = ("CHI_TETRAHEDRAL_CW", "CHI_TETRAHEDRAL_CCW")
CIP_LABELS = {"R": 1, "r": 1, "S": 2, "s": 2}  # in the places of those two
_MAX_CIP_STEPS = 1_250_000  # about a second
BOND_TYPES = ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC")
STEREO = ("STEREOANY", "STEREOZ", "STEREOE", "STEREOCIS", "STEREOTRANS")


class GraphBuilder:
    """Collects molecules, which need not be kept, and turns them into graphs."""

    def __init__(self, rich: bool, by_cip: bool) -> None:
        self.rich, self.by_cip = rich, by_cip
        self.atoms: list[tuple[float, ...]] = []
        self.bonds: list[tuple[int, ...]] = []
        self.sizes: list[tuple[int, int]] = []

    def add(self, molecule: Any) -> None:
        num_atoms, num_bonds = molecule.GetNumAtoms(), molecule.GetNumBonds()
        self.sizes.append((num_atoms, num_bonds))
        if self.rich and self.by_cip:
            _label_stereo(molecule)
        rings = [0] * num_atoms  # bit n is set if the atom is in a ring of n atoms
        for ring in molecule.GetRingInfo().AtomRings():
            for atom in ring:
                rings[atom] |= 1 << min(len(ring), RING_SIZES[-1] + 1)
        # Indexing is several times faster than RDKit's GetAtoms() and GetBonds() iterators.
        self.atoms += [
            (a.GetAtomicNum(), a.GetTotalDegree(), a.GetFormalCharge(), a.GetTotalNumHs(),
             a.GetHybridization(), a.GetChiralTag(), a.GetIsAromatic(), a.GetMass(), in_rings)
            for a, in_rings in zip(map(molecule.GetAtomWithIdx, range(num_atoms)), rings, strict=True)
        ]  # fmt: skip
        self.bonds += [
            (
                b.GetBeginAtomIdx(),
                b.GetEndAtomIdx(),
                b.GetBondType(),
                b.GetStereo(),
                b.GetIsConjugated(),
                b.IsInRing(),
            )
            for b in map(molecule.GetBondWithIdx, range(num_bonds))
        ]

    def graphs(self) -> list[Data]:
        """Bond k of a molecule is its edges 2k and 2k + 1."""
        num_atoms, num_bonds = np.array(self.sizes).T
        bonds = np.array(self.bonds, dtype=np.int64).reshape(-1, 6)
        edge_index = np.stack([bonds[:, [0, 1]].ravel(), bonds[:, [1, 0]].ravel()])
        atom_cuts, edge_cuts = num_atoms.cumsum()[:-1], 2 * num_bonds.cumsum()[:-1]
        parts = zip(
            np.split(self._atom_features(), atom_cuts),
            np.split(edge_index, edge_cuts, axis=1),
            np.split(self._bond_features(bonds).repeat(2, axis=0), edge_cuts),
            strict=True,
        )
        return [Data(*(torch.from_numpy(array.copy()) for array in part)) for part in parts]

    def _atom_features(self) -> np.ndarray:
        from rdkit import Chem

        element, degree, charge, hydrogens, hybridisation, chirality, aromatic, mass, rings = np.array(
            self.atoms
        ).T
        blocks = [_one_hot(element, ELEMENTS), ~np.isin(element, ELEMENTS)]
        if self.rich:
            blocks += [
                _one_hot(degree, DEGREES),
                _one_hot(charge, CHARGES),
                _one_hot(hydrogens, HYDROGENS),
                _one_hot(hybridisation, _codes(Chem.HybridizationType, HYBRIDISATIONS)),
                _one_hot(chirality, _codes(Chem.ChiralType, CHIRALITIES)),
                aromatic > 0,
                rings > 0,
                (rings.astype(int)[:, None] >> np.array(RING_SIZES)) % 2 > 0,
                (mass / 100).astype(np.float32),
            ]
        return np.column_stack(blocks).astype(np.float32, copy=False)

    def _bond_features(self, bonds: np.ndarray) -> np.ndarray:
        from rdkit import Chem

        blocks = [_one_hot(bonds[:, 2], _codes(Chem.BondType, BOND_TYPES))]
        if self.rich:
            blocks += [bonds[:, 4:] > 0, _one_hot(bonds[:, 3], _codes(Chem.BondStereo, STEREO))]
        return np.column_stack(blocks).astype(np.float32)


def _label_stereo(molecule: Any) -> None:
    """Replace each chiral tag, which is relative to the order of bonds in the SMILES, by its CIP label."""
    from rdkit import Chem
    from rdkit.Chem.rdCIPLabeler import AssignCIPLabels

    atoms = [a for a in map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())) if a.GetChiralTag()]
    if not atoms:
        return
    try:
        AssignCIPLabels(molecule, [atom.GetIdx() for atom in atoms], [], _MAX_CIP_STEPS)
        labels = [atom.GetProp("_CIPCode") if atom.HasProp("_CIPCode") else "" for atom in atoms]
    except RuntimeError:  # a highly symmetric cage
        labels = [""] * len(atoms)
    for atom, label in zip(atoms, labels, strict=True):
        atom.SetChiralTag(Chem.ChiralType.values[CIP_LABELS.get(label, 0)])


def without_stereo(x: Tensor, edge_attr: Tensor) -> tuple[Tensor, Tensor]:
    """Atom and bond features that are the same for stereoisomers."""
    start = 1 + sum(map(len, (ELEMENTS, DEGREES, CHARGES, HYDROGENS, HYBRIDISATIONS)))
    return torch.cat([x[:, :start], x[:, start + len(CHIRALITIES) :]], dim=1), edge_attr[:, : len(BOND_TYPES)]


def _codes(enumeration: Any, names: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(int(getattr(enumeration, name)) for name in names)


def _one_hot(values: np.ndarray, choices: tuple[int, ...]) -> np.ndarray:
    return values[:, None] == np.array(choices)
