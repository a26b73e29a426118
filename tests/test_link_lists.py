"""The `links` command's walks and lists, and graphs with two sides."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from results import QUICK, assert_same_rows, planted
from torch_geometric.data import Data

import pyg_course as pc
from pyg_course.data.graphs import read_graph
from pyg_course.models.structure import spectrum
from pyg_course.tasks import walks


def symmetric(size, chance, seed):
    upper = np.triu(np.random.default_rng(seed).random((size, size)) < chance, 1)
    return (upper | upper.T).astype(np.float32)


@given(st.integers(0, 1000), st.integers(2, 30))
def test_walks_are_the_powers_of_the_matrix(seed, size):
    a = symmetric(size, 0.2, seed)
    d, pairs = a.sum(1).clip(1), torch.cartesian_prod(*[torch.arange(size)] * 2).t()
    counts, place, _ = walks.Walks(scipy.sparse.csr_array(a), None).count(pairs)
    onward = 1 - np.eye(size)  # a walk does not go on from its start
    for kind, expected in {
        walks.COMMON: a @ a,
        walks.ALLOCATED: a / d @ a,
        walks.WALKED: (a / d @ a) * onward / d @ a,
        walks.ITEM_TO_ITEM: (a / d**0.5 @ a) * onward / d @ a,
    }.items():
        np.testing.assert_allclose(counts[place, kind].float().view(size, size), expected, rtol=0.005)


def test_the_spectrum_spans_the_leading_eigenvectors():
    edges = torch.from_numpy(planted(300, 6, 0.9)[0].to_numpy().T)
    edges = torch.cat([edges, edges.flip(0)], dim=1).unique(dim=1)
    a = torch.zeros(300, 300).index_put_(tuple(edges), torch.tensor(1.0))
    exact = torch.linalg.eigh(a / (a.sum(0) * a.sum(1, keepdim=True)).sqrt())[1][:, -6:]
    found = spectrum(pc.Adjacency.from_edges(edges, 300), 24)[:, :6]
    assert torch.linalg.svdvals(exact.t() @ found).min() > 0.99


def test_a_giant_hub_costs_each_leaf_a_bounded_walk():
    leaves = np.arange(1, 30_001)
    star = scipy.sparse.csr_array((np.ones(30_000), (0 * leaves, leaves)), shape=(30_001, 30_001))
    pairs = torch.stack([torch.full((30_001,), 7), torch.arange(30_001)])
    counts = walks.Walks((star + star.T).tocsr(), None).count(pairs)[0]
    assert 100 < (counts[:, walks.COMMON] > 0).sum() <= 1000


def test_the_ranker_learns_what_common_neighbours_miss(tmp_path):
    """Keys fit locks: linked nodes share no neighbour, but are three steps apart many times."""
    random = np.random.default_rng(0)
    key = random.integers(300, size=1500)
    edges = pd.DataFrame({"source": key, "target": (key // 10 ^ 1) * 10 + random.integers(10, size=1500)})
    found = pc.run_links(edges, top=3, out=tmp_path, **QUICK).metrics
    assert found["test"]["recall@3"] > 0.5 > 0.2 > found["baselines"][found["rival"]]["test"]["recall@3"]


def test_listed_pairs_get_the_same_score_when_asked_from_either_end(tmp_path):
    edges = planted()[0]
    listed = pc.run_links(edges, top=2, out=tmp_path, plots=False).predictions
    for pairs in (listed, listed.rename(columns={"source": "target", "target": "source"})):
        np.testing.assert_allclose(
            pc.predict_from(tmp_path, edges, pairs=pairs)["score"], listed["score"], rtol=1e-3
        )


def tastes(first="user_id", second="movieId", prefixes=("", "")):
    random = np.random.default_rng(0)
    user = random.integers(100, size=700)
    item = user % 4 * 15 + random.integers(15, size=700)
    return pd.DataFrame(
        {first: prefixes[0] + pd.Series(user).astype(str), second: prefixes[1] + pd.Series(item).astype(str)}
    )


@pytest.mark.parametrize(
    ("edges", "given", "nodes", "flag"),
    [
        (tastes(), None, 160, "--no-two-sided"),
        (tastes().iloc[:, ::-1], None, 160, "--no-two-sided"),
        (tastes("a", "b", "ui"), None, 160, "--no-two-sided"),
        (tastes("user_id", "friend_id"), None, 100, "pass --two-sided"),
        (tastes("a", "b"), True, 160, ""),
        (tastes(), False, 100, ""),
    ],
)
def test_two_sides_are_told_by_ids_names_or_the_flag(edges, given, nodes, flag):
    graph = read_graph(edges, columns=pc.Columns(two_sided=given), question="links")
    assert graph.data.num_nodes == nodes and flag in " ".join(graph.notes)
    assert int(graph.data.get("is_target", torch.zeros(1)).sum()) == nodes - 100


@pytest.mark.parametrize(
    "options", [{}, {"conv": "kipf", "epochs": 60}, {"conv": "kipf", "loader": "neighbor"}]
)
def test_each_source_is_offered_new_targets_only(tmp_path, options):
    edges = tastes()
    result = pc.run_links(edges, top=3, out=tmp_path, **QUICK | options)
    found = result.predictions
    source, target = found["source"].astype(int), found["target"].astype(int)
    assert len(found) == 300 and target.max() < 60 and (source % 4 == target // 15).mean() > 0.8
    assert found.merge(edges, left_on=["source", "target"], right_on=["user_id", "movieId"]).empty
    assert "popularity" in result.metrics["baselines"]
    assert_same_rows(pc.predict_from(tmp_path, edges[::-1]), found)
    assert_same_rows(pc.predict_from(tmp_path, edges, pairs=found[["source", "target"]]), found)


def test_a_node_table_describes_the_side_that_it_is_named_for(tmp_path):
    users = pd.DataFrame({"user_id": range(100), "y": np.arange(100) % 4})
    result = pc.run_nodes(tastes(), users, target="y", out=tmp_path, **QUICK)
    assert (
        result.metrics["test"]["accuracy"] == 1
        and result.predictions["id"][100:].str.startswith("movieId:").all()
    )
    with pytest.raises(pc.InputError, match="those of 'user_id' or of 'movieId'.*--no-two-sided"):
        read_graph(tastes(), users.rename(columns={"user_id": "id"}))


@given(st.integers(0, 1000), st.booleans())
def test_split_links_draws_negatives_between_the_sides(seed, is_marked):
    random = torch.Generator().manual_seed(seed)
    order = torch.randperm(20, generator=random)
    edges = order[(torch.rand(8, 12, generator=random) < 0.7).nonzero().t() + torch.tensor([[0], [8]])]
    is_target = torch.zeros(20, dtype=torch.bool).index_fill(0, edges[1], True)
    both = Data(edge_index=torch.cat([edges, edges.flip(0)], dim=1), is_target=is_target, num_nodes=20)
    _, *parts = pc.split_links(both if is_marked else Data(edge_index=edges, num_nodes=20), 0.1, 0.2, seed)
    positive, negative = (torch.cat(kind, dim=1) for kind in zip(*parts, strict=True))
    for pairs in (positive, negative):
        assert is_target[pairs[1]].all() and not is_target[pairs[0]].any()
    assert torch.cat([edges, negative], dim=1).unique(dim=1).size(1) == edges.size(1) + negative.size(1)
