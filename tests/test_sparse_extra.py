"""With torch_scatter and torch_sparse installed."""

import pytest
import torch
from equations import GRAPHS, LAYERS, NODES, assert_same_with_gradients, build, dense
from torch_geometric.loader import ClusterData, ClusterLoader, NeighborLoader

import pyg_course as pc

torch_sparse = pytest.importorskip("torch_sparse", reason="needs the `sparse` extra")


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", LAYERS)
def test_layers_take_a_sparse_tensor(name, graph):
    conv, edges, x = build(name), GRAPHS[graph], torch.randn(NODES, 5).double().requires_grad_()
    weight = torch.rand(edges.size(1)).double().requires_grad_() if conv.takes_weights else None
    matrix = torch_sparse.SparseTensor(row=edges[1], col=edges[0], value=weight, sparse_sizes=(NODES, NODES))
    inputs = [x] if weight is None else [x, weight]
    assert_same_with_gradients(conv(x, matrix), dense(name, conv, x, edges, weight), inputs)


def test_the_stock_neighbor_loader_trains_as_the_whole_graph_does(communities):
    loader, models = NeighborLoader(communities, [-1, -1], communities.train_mask, batch_size=40), []
    for given in (None, loader):
        torch.manual_seed(0)
        models.append(pc.NodeModel(8, 3, dropout=0, epochs=3, select="last"))
        pc.fit(models[-1], communities, given)
    torch.testing.assert_close(*(model.state_dict() for model in models), atol=1e-4, rtol=1e-3)


def test_the_stock_cluster_loader_feeds_fit(communities, monkeypatch):
    # torch_sparse is built without METIS unless told otherwise, so the parts are given.
    monkeypatch.setattr(ClusterData, "_metis", lambda *_: communities.y.clone())
    communities.n_id = torch.arange(120)
    model = pc.NodeModel(8, 3, epochs=20)
    pc.fit(
        model, communities, ClusterLoader(ClusterData(communities, 3, log=False), batch_size=2, shuffle=True)
    )
    assert pc.evaluate(model, communities)["test"]["accuracy"] > 0.9
