"""SMILES tables, the scaffold split and TU folders."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_course.columns import Columns
from pyg_course.data.atoms import ELEMENTS
from pyg_course.data.molecules import read_molecules, scaffold_split
from pyg_course.data.schema import Schema
from pyg_course.data.tu import read_tu
from pyg_course.errors import InputError
from pyg_course.targets import Target

pytest.importorskip("rdkit")


def test_invalid_rows_are_skipped_quietly_and_reported(tmp_path, capfd):
    (tmp_path / "m.csv").write_text(
        "Name,SMILES,toxic,split\na,CC=O,1,train\nb,C1CC,0,train\nc,,0,test\n"
        "d,[U],0,test\ne,C C,1,val\nf,O,,val\n"
    )
    read = read_molecules(tmp_path / "m.csv", Columns(target=["toxic"]), features="elements")
    assert (read.ids.tolist(), read.rows.tolist(), read.split.tolist()) == (
        list("abcdef"),
        [0, 3, 5],
        [0, 2, -1],
    )
    assert read.smiles == ["CC=O", "[U]", "O"] and "rows: 2, 3, 5" in " ".join(read.notes)
    aldehyde, uranium, _ = read.graphs
    assert [ELEMENTS[i] for i in aldehyde.x.argmax(dim=1)] == [6, 6, 8] and aldehyde.y.tolist() == [[1]]
    assert aldehyde.edge_index.tolist() == [[0, 1, 1, 2], [1, 0, 2, 1]]
    assert aldehyde.edge_attr.argmax(dim=1).tolist() == [0, 0, 1, 1]
    assert uranium.x[0, -1] == 1 and uranium.edge_index.shape == (2, 0) and uranium.edge_attr.shape == (0, 4)
    assert not capfd.readouterr().err

    (tmp_path / "new.smi").write_text("CC=O\nCCN\n")
    again = read_molecules(tmp_path / "new.smi", schema=Schema.from_json(read.schema.to_json()))
    assert again.ids.tolist() == ["CC=O", "CCN"] and torch.equal(again.graphs[0].x, aldehyde.x)
    assert again.graphs[0].y.isnan().all()


def test_rich_features_tell_close_molecules_apart():
    pairs = ["C[C@H](N)O", "C[C@@H](N)O", "C/C=C/C", "C/C=C\\C", "C1CC1", "C1CCC1", "c1ccccc1", "C1CCCCC1"]
    graphs = read_molecules(pd.DataFrame({"structure": pairs})).graphs
    means = {tuple(torch.cat([g.x.mean(dim=0), g.edge_attr.mean(dim=0)]).tolist()) for g in graphs}
    assert len(means) == len(pairs) and graphs[0].x.shape == (4, 60) and graphs[0].x.dtype == torch.float32
    assert graphs[0].x[:, -1].tolist() == pytest.approx([0.12011, 0.12011, 0.14007, 0.15999])


def test_bad_molecule_tables(monkeypatch):
    with pytest.raises(InputError, match="--smiles-column"):
        read_molecules(pd.DataFrame({"name": ["water", "salt"]}))
    with pytest.raises(InputError, match="nor is any row"):
        read_molecules(pd.DataFrame({"smiles": ["water"]}))
    monkeypatch.setitem(sys.modules, "rdkit", None)
    with pytest.raises(InputError, match=r"pyg_course\[molecules\]"):
        read_molecules(pd.DataFrame({"smiles": ["C"]}))


def test_scaffolds_go_largest_first_and_later_first():
    benzenes = ["C" * n + "c1ccccc1" for n in range(7)]
    assert scaffold_split(["C1CC1", "C1CCC1", *benzenes, "C1CCCC1"]).tolist() == [2, 1] + [0] * 8


def test_tu_folder_without_features_whose_last_graph_has_no_edges(tmp_path):
    folder = tmp_path / "toy [1]"
    folder.mkdir()
    for part, text in {"A": "1, 2\r\n2, 1", "graph_indicator": "1\n1\n2", "graph_labels": "7\n-1"}.items():
        (folder / f"T_{part}.txt").write_text(text)
    read = read_tu(folder)
    assert read.ids.tolist() == ["1", "2"] and read.schema.targets == [Target("y", ("-1", "7"))]
    assert [(g.x.tolist(), g.num_edges, g.y.item()) for g in read.graphs] == [
        ([[1], [1]], 2, 1),
        ([[1]], 0, 0),
    ]
    (folder / "T_A.txt").write_text("1, 3\n3, 1\n")
    with pytest.raises(InputError, match="outside"):
        read_tu(folder)
    with pytest.raises(InputError, match="NAME_A.txt"):
        read_tu(tmp_path)


@pytest.mark.skipif("PYG_COURSE_DATA" not in os.environ, reason="PYG_COURSE_DATA names no data folder")
def test_public_molecules():
    root = Path(os.environ["PYG_COURSE_DATA"])
    mutag = read_tu(root / "MUTAG").graphs
    assert (len(mutag), sum(g.num_nodes for g in mutag), sum(g.y.item() for g in mutag)) == (188, 3371, 125)
    target = "measured log solubility in mols per litre"
    esol = read_molecules(root / "molecules/delaney-processed.csv", Columns(target=[target]))
    assert esol.schema.targets == [Target(target)] and esol.graphs[0].y.item() == pytest.approx(-0.77)
    assert np.bincount(scaffold_split(esol.smiles)).tolist() == [902, 113, 113]
