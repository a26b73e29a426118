"""Tables of SMILES strings as graphs, and the scaffold split."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Batch, Data

from pyg_course.columns import Columns
from pyg_course.data.atoms import GraphBuilder, without_stereo
from pyg_course.data.graphs import DEFAULT_COLUMNS
from pyg_course.data.labels import read_split, read_targets
from pyg_course.data.layout import name_key
from pyg_course.data.schema import Schema
from pyg_course.data.sources import Source
from pyg_course.data.tables import Table
from pyg_course.data.twins import twin_groups
from pyg_course.errors import InputError, Worry, listed

SMILES_NAMES = ("smiles", "canonical smiles", "isomeric smiles", "smile", "smi")
ID_NAMES = ("id", "mol id", "molecule id", "compound id", "chembl id", "cid", "name", "compound")
MAX_LISTED_ROWS = 50


@dataclass
class NamedGraphs:
    """Many small graphs.

    Args:
        graphs: The valid ones.
        ids: One for each input row, valid or not.
        rows: The input row of each graph.
        split: For each graph 0 (train), 1 (validation), 2 (test) or -1 (none, or no label).
        smiles: For each graph, if it came from one.
        schema: What must travel with a model.
        notes: What reading did.
        given_ids: For `with_given_ids`.
    """

    graphs: list[Data]
    ids: np.ndarray
    rows: np.ndarray
    split: np.ndarray | None
    smiles: list[str] | None
    schema: Schema
    notes: list[str]
    given_ids: dict[str, list[pd.Series]] = field(default_factory=dict)

    def twins(self, union: Batch) -> np.ndarray:
        """For each graph of their union, its first copy. A molecule's stereoisomers count as copies."""
        features = union.x, union.edge_attr
        return twin_groups(union, *(features if self.smiles is None else without_stereo(*features)))


def read_molecules(
    source: Source,
    columns: Columns = DEFAULT_COLUMNS,
    schema: Schema | None = None,
    features: Literal["elements", "rich"] = "rich",
) -> NamedGraphs:
    """Read a table with a molecule in each row. A trained model's `schema` overrides `features`."""
    if schema:
        if schema.molecule_features is None:
            raise InputError(
                "The model was not trained on SMILES. Give data of the kind that it was trained on."
            )
        features = schema.molecule_features
    trained = schema.columns if schema else DEFAULT_COLUMNS
    builder, rows = GraphBuilder(features == "rich", by_cip=not (schema and schema.format_1)), []
    with _chem().rdBase.BlockLogs():
        table, smiles_column = _open(source, columns, trained)
        smiles = table.text(smiles_column)
        targets, notations, labels = read_targets(table, columns, schema)
        for row, text in enumerate(smiles):
            if (molecule := _parse(text)) is not None:
                builder.add(molecule)
                rows.append(row)
    if not rows:
        raise table.error(
            0, smiles_column, f"{smiles[0]!r} is not valid SMILES, nor is any row. Check --smiles-column."
        )
    graphs = builder.graphs()
    if targets:
        for graph, row in zip(graphs, rows, strict=True):
            graph.y = torch.tensor(labels[row : row + 1])

    target_names = [target.name for target in targets]
    split_column, split = read_split(table, columns, schema, labels)
    id_column = _id_column(table, columns, trained)
    found = replace(
        columns, target=target_names, id=id_column, smiles_column=smiles_column, split_column=split_column
    )
    widths = {"num_features": graphs[0].x.size(1), "num_edge_features": graphs[0].edge_attr.size(1)}
    named_by = f", with their ids in {id_column!r}" if id_column else ""
    notes = [f"{len(graphs):,} molecules from column {smiles_column!r} of {table.label}{named_by}."]
    if skipped := np.setdiff1d(np.arange(table.size), rows).tolist():
        numbers = listed([row + 1 for row in skipped], MAX_LISTED_ROWS)
        what = f"{len(skipped):,} invalid or empty SMILES skipped, the first being {smiles[skipped[0]]!r}"
        notes.append(Worry(f"{what}. Data rows: {numbers}."))
    return NamedGraphs(
        graphs,
        ids=table.text(id_column) if id_column else smiles,
        rows=np.array(rows),
        split=None if split is None else split[rows],
        smiles=smiles[rows].tolist(),
        schema=schema
        or Schema(found, targets, molecule_features=features, target_notations=notations, **widths),
        notes=notes + table.notes,
        given_ids={"id": table.given(id_column or smiles_column)},
    )


def scaffold_split(smiles: list[str]) -> np.ndarray:
    """0 (train, 80%), 1 (validation, 10%) or 2 (test) per molecule, keeping Bemis-Murcko scaffolds whole.

    Scaffolds go largest first into the first part with room. Of two equally large, the one whose
    first molecule comes later goes first. Stereoisomers share a scaffold.
    """
    chem = _chem()
    groups: dict[str, list[int]] = {}
    with chem.rdBase.BlockLogs():
        from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

        for i, text in enumerate(smiles):
            if (molecule := _parse(text)) is None:
                raise InputError(f"Molecule {i + 1}, {text!r}, is not valid SMILES. Correct or remove it.")
            groups.setdefault(MurckoScaffoldSmiles(mol=molecule), []).append(i)
    split = np.empty(len(smiles), dtype=np.int64)
    sizes = [0, 0, 0]
    for group in sorted(groups.values(), key=lambda group: (len(group), group[0]), reverse=True):
        fits_train = sizes[0] + len(group) <= 0.8 * len(smiles)
        part = 0 if fits_train else 1 if sizes[0] + sizes[1] + len(group) <= 0.9 * len(smiles) else 2
        split[group] = part
        sizes[part] += len(group)
    return split


def _chem() -> Any:
    try:
        from rdkit import Chem
    except ImportError:
        raise InputError("Reading SMILES needs RDKit: pip install 'pyg_course[molecules]'.") from None
    return Chem


def _parse(text: str) -> Any:
    """The molecule, or None. RDKit would read "C O" as methane named O, and stop at a non-ASCII sign."""
    if not text.isascii() or len(text.split(" |")[0].split()) != 1:
        return None
    molecule = _chem().MolFromSmiles(text)
    return molecule if molecule is not None and molecule.GetNumAtoms() else None


def _open(source: Source, columns: Columns, trained: Columns) -> tuple[Table, str]:
    """The table and its SMILES column: named, usual, or the one that holds molecules."""

    def has_header(rows: list[list[str]], expected: Any) -> bool:
        named = any(name_key(cell) in expected for cell in rows[0])
        return named or not any(_parse(cell) is not None for cell in rows[0])

    expected = [columns.smiles_column, trained.smiles_column, *columns.target, *SMILES_NAMES]
    table = Table(source, "molecule", expected, has_header if columns.header is None else columns.header)
    if name := table.choose(columns.smiles_column, "--smiles-column", trained.smiles_column, *SMILES_NAMES):
        return table, name
    valid = {
        name: {text for text in table.text(name, 20) if _parse(text) is not None} for name in table.names
    }
    likely = [name for name in table.names if len(valid[name]) >= min(table.size, 20) / 2]
    if not likely:
        raise InputError(
            f"{table.label} has no SMILES in {listed(table.names)}. Name the column with --smiles-column."
        )
    if len(likely) > 1:
        raise InputError(f"{table.label} has SMILES in {listed(likely)}. Name one with --smiles-column.")
    return table, likely[0]


def _id_column(table: Table, columns: Columns, trained: Columns) -> str | None:
    """The named column, else the first with a usual name whose cells are all filled and distinct."""
    if columns.id:
        return table.require(columns.id, "Check --id.")
    for name in filter(None, map(table.find, (trained.id, *ID_NAMES))):
        if len(set(table.text(name)) - {""}) == table.size:
            return name
    return None
