"""Spellings, copies, units and precision."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from results import QUICK, planted
from torch_geometric.data import Batch, Data

import pyg_course as pc
from pyg_course.data.graphs import read_graph
from pyg_course.data.molecules import read_molecules
from pyg_course.data.splitting import stratified_split
from pyg_course.data.twins import twin_groups

CHIRAL = [
    "C[C@H](N)C(=O)O",
    "C[C@H]1CC[C@@H](O)CC1",
    "C/C=C/[C@@H](F)Cl",
    "CN1[C@H]2CC[C@@H]1C[C@H](O)C2",
    "C[S@](=O)CC",
]


@pytest.mark.parametrize("smiles", CHIRAL)
def test_a_molecule_predicts_the_same_in_any_spelling(smiles):
    chem = pytest.importorskip("rdkit.Chem")
    spellings = chem.MolToRandomSmilesVect(chem.MolFromSmiles(smiles), 20, randomSeed=1)
    graphs = read_molecules(pd.DataFrame({"smiles": [*spellings, smiles.replace("@", "")]})).graphs
    *same, flat = pc.predict(pc.GraphModel(60, 1, conv="node-edge", edge_dim=11), graphs, embeddings=True)
    assert all(torch.allclose(each, same[0], atol=1e-4) for each in same)
    assert not torch.allclose(flat, same[0], atol=1e-3)


def test_copies_of_a_molecule_are_held_out_together(tmp_path):
    pytest.importorskip("rdkit")
    spellings = [("C" * n + "[C@H](N)O", "O[C@H](N)" + "C" * n, "C" * n + "C(N)O") for n in range(1, 31)]
    table = pd.DataFrame({"smiles": np.ravel(spellings), "y": np.repeat(np.arange(30) * 0.5, 3)})
    named = read_molecules(table)
    assert (
        named.twins(Batch.from_data_list(named.graphs)).tolist() == np.repeat(np.arange(30) * 3, 3).tolist()
    )
    result = pc.run_graphs(table, target="y", out=tmp_path, conv="sum", **QUICK)
    assert set(result.held_out_rows.value_counts(["split", "label"])) == {3}
    given = pc.run_graphs(
        table.assign(split=["train", "train", "test"] * 30),
        target="y",
        out=tmp_path / "b",
        conv="sum",
        **QUICK,
    )
    assert any("flatters" in note for note in given.notes)


@given(st.integers(0, 10**6))
def test_renumbered_graphs_are_twins_and_are_not_split(seed):
    torch.manual_seed(seed)
    graphs = [Data(torch.rand(6, 2), torch.randint(6, (2, 9))) for _ in range(20)]
    order = torch.randperm(6)
    union = Batch.from_data_list(
        graphs + [Data(g.x[order], order.argsort()[g.edge_index.flip(1)]) for g in graphs]
    )
    twins = twin_groups(union, union.x, None)
    split = stratified_split(torch.rand(40, 1).numpy(), [pc.Target()], None, seed, twins)
    assert (
        twins.tolist() == list(range(20)) * 2 and (split[:20] == split[20:]).all() and set(split) == {0, 1, 2}
    )


@pytest.mark.parametrize("run", [pc.run_nodes, pc.run_links, pc.run_clustering])
def test_the_unit_of_weights(tmp_path, run):
    edges, group = planted(80)
    nodes, weights = pd.DataFrame({"id": range(80), "y": group}), np.arange(len(edges)) % 5 + 1
    a, b = (
        run(
            edges.assign(weight=weights * unit),
            nodes,
            target="y",
            out=tmp_path / str(unit),
            conv="kipf",
            **QUICK,
        )
        for unit in (1, 0.001)
    )
    np.testing.assert_allclose(a.embedding, b.embedding, atol=1e-3)


@pytest.mark.parametrize("conv", ["kipf", "attention"])
def test_naming_a_layer_trains_the_plain_network(tmp_path, conv):
    edges, group = planted(80)
    nodes = pd.DataFrame({"id": range(80), "y": group})
    state = pc.run_nodes(edges, nodes, target="y", out=tmp_path, conv=conv, **QUICK).stored.state
    assert [member["settings"]["conv"] for member in state.about["members"]] == [conv] and not state.memory


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_keeps_labels_and_checkpoints(tmp_path, dtype):
    y = torch.tensor([300, 301, 2049, 2050])
    data = Data(torch.eye(4), torch.zeros(2, 0).long(), y=y, train_mask=y > 0)
    model = pc.NodeModel(4, 2051, hidden=8, dropout=0, lr=0.05, epochs=60, device="cpu").to(dtype)
    assert model.objective.labels(y).ravel().tolist() == y.tolist()
    if dtype == torch.bfloat16:  # Adam's epsilon is zero in float16
        losses = [pc.fit(model, data, checkpoint=tmp_path / "c").loss for _ in range(2)]
        assert losses[0] == losses[1] and torch.equal(pc.predict(model, data).argmax(1), y)
    model = pc.NodeModel(4, 1, label_inputs=0.5).to(dtype)
    model.objective.standardise(model.objective.labels(y + 100_000.0))
    assert model.objective.decode(torch.zeros(1, 1, dtype=dtype)).item() == 101_175
    assert pc.predict(model, data).isfinite().all()


def test_merged_classes_and_categories_are_named():
    nodes = pd.DataFrame({"id": list("abcd"), "y": ["CO", "Co", "N", "N"], "v": ["x", "X", "z", "z"]})
    notes = " ".join(read_graph(pd.DataFrame({"u": ["a"], "v": ["b"]}), nodes, pc.Columns(["y"])).notes)
    assert "one class: 'CO', 'Co'" in notes and "one category: 'x', 'X'" in notes


def test_too_many_classes_are_refused(tmp_path):
    nodes = pd.DataFrame({"id": range(3003), "y": [f"c{k % 1001}" for k in range(3003)]})
    with pytest.raises(pc.InputError, match="1,001 classes.*limit is 1,000"):
        pc.run_nodes(planted()[0], nodes, target="y", out=tmp_path)
