"""Links, and clustering without labels."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_adj

import pyg_course as pc
from pyg_course.data.splitting import stratified_split
from pyg_course.tasks import clustering, task_for
from pyg_course.tasks.top_links import top_common_neighbors

LOADERS = [
    {},
    {"loader": "neighbor", "batch_size": 40},
    {"loader": "cluster", "parts": 6, "parts_per_batch": 4},
]


def unordered(pairs):
    return [frozenset(pair) for pair in pairs.t().tolist()]


@given(st.integers(0, 1000), st.sampled_from([12, 60, 150]))
def test_a_link_split_leaks_nothing(seed, edges):
    edge_index = torch.randint(14, (2, edges), generator=torch.Generator().manual_seed(seed))
    data = Data(edge_index=edge_index, edge_weight=edge_index.sum(0).float(), num_nodes=14)
    graph, validation, test = split = pc.split_links(data, 0.2, 0.2, seed)
    linked, held = set(unordered(edge_index)), unordered(validation.positive) + unordered(test.positive)
    negatives = unordered(validation.negative) + unordered(test.negative)
    assert set(unordered(graph.edge_index)) == linked - set(held) and set(held) <= linked
    assert (
        len(set(held)) == len(held) and len(set(negatives)) == len(negatives) and not linked & set(negatives)
    )
    assert all(len(pair) == 2 for pair in held + negatives)
    assert len(negatives) == min(len(held), 91 - sum(len(pair) == 2 for pair in linked))
    assert torch.equal(graph.edge_weight, graph.edge_index.sum(0).float())
    torch.testing.assert_close(pc.split_links(data, 0.2, 0.2, seed)[1:], split[1:])


def test_a_complete_graph_is_refused():
    data = Data(x=torch.ones(6, 1), edge_index=torch.tensor(list(combinations(range(6), 2))).t())
    for call in (pc.split_links, lambda data: pc.fit(pc.LinkModel(1), data)):
        with pytest.raises(pc.InputError, match="already linked"):
            call(data)


@pytest.mark.parametrize("loader", LOADERS)
def test_target_edges_are_hidden_and_negatives_are_not_edges(communities, loader):
    communities.x[:, 0] = torch.arange(120)
    model = pc.LinkModel(8, hidden_edges=0.3, **loader)
    task = task_for(model, communities, model.settings, torch.device("cpu"))
    task.prepare(None)
    inputs, positive, negative = task.fetch(task.plan(1)[0], 0)
    node, linked = inputs.x[:, 0].long(), set(unordered(communities.edge_index))
    assert positive.numel() and set(unordered(node[positive])) <= linked - set(
        unordered(node[inputs.graph.edge_index])
    )
    assert negative.numel() and not linked & set(unordered(node[negative]))


@pytest.mark.parametrize("loader", LOADERS)
def test_links_and_clusters_are_learned(communities, loader, device):
    settings = pc.Settings(
        conv="none", layers=1, hops=2, hidden=16, epochs=30, hidden_edges=0.2, device=str(device), **loader
    )
    split, model = pc.split_links(communities, test=0.2), pc.LinkModel(8, settings, unit_length=2)
    pc.fit(model, split)
    assert pc.evaluate(model, split)["test"]["roc_auc"] > 0.75
    model, truth = pc.EmbeddingModel(8, settings), communities.y.numpy()
    pc.fit(model, Data(x=communities.x, edge_index=communities.edge_index))
    points = pc.predict(model, communities).numpy()
    assert clustering.choose_cluster_count(points, communities.edge_index) == 3
    assert (
        clustering.agreement(clustering.nearest_centre(points, clustering.cluster_centres(points, 3)), truth)[
            "nmi"
        ]
        > 0.85
    )


@pytest.mark.parametrize("k", [3, 500])
def test_top_links_equal_the_dense_answer(k):
    h, edges = torch.randn(60, 5), torch.randint(60, (2, 300))
    a = to_dense_adj(edges, max_num_nodes=60)[0]
    a = (a + a.t()).fill_diagonal_(0).bool().float()
    taken, counts = (a + torch.eye(60)).bool(), a @ a
    for (pairs, scores), dense in [
        (pc.top_links(h, edges, k), (h @ h.t()).sigmoid().masked_fill(taken, -1)),
        (top_common_neighbors(edges, 60, k), counts.masked_fill(taken | (counts == 0), -1)),
    ]:
        best = dense.topk(min(k, 60)).values
        torch.testing.assert_close(scores.float(), best[best >= 0])
        torch.testing.assert_close(scores.float(), dense[pairs[0], pairs[1]])


def test_the_search_by_cells_finds_most_of_the_best_links():
    h = torch.nn.functional.normalize(
        torch.randn(40, 16)[torch.arange(4000) % 40] + 0.5 * torch.randn(4000, 16)
    )
    exact, near = (
        set(unordered(pc.top_links(h, torch.tensor([[0], [1]]), 5, how)[0])) for how in (True, False)
    )
    assert len(exact & near) > 0.95 * len(exact)


@given(st.lists(st.sampled_from([0, 0, 0, 1, 1, np.nan]), min_size=40, max_size=200), st.integers(0, 99))
def test_a_stratified_split_survives_a_class_of_one(labels, seed):
    y = np.array([*labels, 2], dtype=float)[:, None]
    split = stratified_split(y, [pc.Target("y", ("a", "b", "c"))], None, seed)
    assert ((split == -1) == np.isnan(y[:, 0])).all() and split[-1] == 0
    for label in (0, 1) if (split >= 0).sum() >= 10 else ():
        members = split[y[:, 0] == label]
        assert all(abs((members == part).sum() - len(members) / 5) < 1.5 for part in (1, 2))
