"""`fit`, `evaluate` and `predict` on modules and layers that are not ours."""

import copy
import signal
from functools import partial

import pytest
import torch
import torch_geometric.nn as gnn
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

import pyg_course as pc
from pyg_course import InputError, evaluate, fit, predict

LOADERS = [
    {},
    {"loader": "neighbor", "batch_size": 16},
    {"loader": "cluster", "parts": 6, "parts_per_batch": 2},
]


class Net(nn.Module):
    def __init__(self, outputs=3, conv=gnn.GCNConv, last=lambda out: out):
        super().__init__()
        self.first, self.second, self.last = conv(-1, 16), conv(16, outputs), last

    def forward(self, x, edge_index):
        return self.last(self.second(self.first(x, edge_index).relu(), edge_index))


class OnData(Net):
    def forward(self, data):
        assert data.y is None
        return super().forward(data.x, data.edge_index).log_softmax(1)


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(
    "make",
    [
        Net,
        OnData,
        partial(Net, conv=pc.KipfConv),
        partial(gnn.GAT, 8, 8, 2, 3),
        partial(pc.NodeModel, 8, 3, conv=gnn.SAGEConv),
    ],
)
def test_each_loader_trains_a_module_without_other_labels(communities, make, loader, device):
    model = make()
    twin, hidden = copy.deepcopy(model), communities.clone()
    hidden.y[~hidden.train_mask] = 0
    for each, data in ((model, communities), (twin, hidden)):
        fit(each, data, epochs=20, select="last", device=str(device), **loader)
    assert evaluate(model, communities)["test"]["accuracy"] > 0.9 and not model.training
    if device.type == "cpu":  # PyG's layers add up in no fixed order on a GPU
        assert_close(predict(model, communities), predict(twin, communities), atol=1e-3, rtol=0)


def test_fit_takes_the_steps_of_a_plain_loop(communities):
    model = gnn.GCN(8, 8, 2, 3)
    twin, mask = copy.deepcopy(model), communities.train_mask
    communities.edge_weight = torch.rand(communities.num_edges)
    optimizer = torch.optim.Adam(twin.parameters(), 0.02, weight_decay=0.01)
    for _ in range(5):
        optimizer.zero_grad()
        out = twin(communities.x, communities.edge_index, communities.edge_weight)
        nn.functional.cross_entropy(out[mask], communities.y[mask]).backward()
        optimizer.step()
    fit(model, communities, epochs=5, lr=0.02, weight_decay=0.01, select="last", device="cpu")
    assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("label", "outputs", "decode", "score"),
    [
        (lambda y: (y == 1).long(), 2, lambda out: out.softmax(1)[:, 1:], "roc_auc"),
        (lambda y: y == 1, 1, torch.sigmoid, "roc_auc"),
        (lambda y: torch.eye(3)[y], 3, torch.sigmoid, "roc_auc"),
        (
            lambda y: y.float().where(torch.arange(120) % 7 > 0, torch.nan),
            3,
            lambda out: out.softmax(1),
            "accuracy",
        ),
        (lambda y: 2.0 * y + 1, 1, lambda out: out, "r2"),
        (lambda y: torch.stack([y * 1.5, -3.0 * y], 1), 2, lambda out: out, "r2"),
    ],
)
def test_y_says_what_is_predicted_and_the_modules_output_means_it(communities, label, outputs, decode, score):
    communities.y, model = label(communities.y), Net(outputs, gnn.SAGEConv, lambda out: out.squeeze(1))
    fit(model, communities, epochs=100, device="cpu")
    wanted = decode(model(communities.x, communities.edge_index).view(120, -1))
    assert evaluate(model, communities)["test"][score] > 0.8
    assert_close(predict(model, Data(communities.x, communities.edge_index)), wanted, atol=1e-5, rtol=1e-4)
    fresh = Net(outputs, gnn.SAGEConv)
    fresh.load_state_dict(model.state_dict())
    assert_close(predict(fresh, communities), wanted, atol=1e-5, rtol=1e-4)


def test_a_network_without_edges_and_one_that_looks_nodes_up(communities):
    plain = nn.Sequential(nn.Linear(8, 3))
    fit(plain, communities, "neighbor", epochs=60)
    table = gnn.Sequential(
        "x, edge_index", [(nn.Embedding(120, 8), "x -> x"), (gnn.GCNConv(8, 3), "x, edge_index -> x")]
    )
    numbered = communities.clone().update({"x": torch.arange(120)})
    fit(table, numbered, epochs=60)
    assert (
        evaluate(plain, communities)["test"]["accuracy"] > 0.6 < evaluate(table, numbered)["test"]["accuracy"]
    )


@pytest.mark.parametrize(
    "make",
    [
        Net,
        partial(Net, conv=partial(gnn.ChebConv, K=2)),
        partial(pc.NodeModel, 8, 3, conv=gnn.GCNConv, hops=1, label_inputs=0.5),
    ],
)
def test_prediction_in_batches_is_exact(communities, make):
    communities.edge_index, model = communities.edge_index[:, ::4], make()
    fit(model, communities, epochs=2)
    assert_close(predict(model, communities, batch_size=7), predict(model, communities))


class Typed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = gnn.RGCNConv(8, 3, 2)

    def forward(self, pos, edge_index, edge_type, y=None, batch=None):
        assert y is None
        out = self.conv(pos, edge_index, edge_type)
        return out if batch is None else gnn.global_mean_pool(out, batch)


@pytest.mark.parametrize("loader", LOADERS)
def test_other_attributes_are_passed_by_name_but_never_labels(communities, loader):
    data = communities.update({"pos": communities.x, "edge_type": communities.edge_index[0] % 2})
    del data.x
    fit(model := Typed(), data, epochs=100, device="cpu", **loader)
    assert evaluate(model, data)["test"]["accuracy"] > 0.9
    graphs = [data.subgraph(data.y == k).update({"y": torch.tensor([k])}) for k in range(3)]
    assert predict(model, graphs).argmax(1).tolist() == [0, 1, 2]
    del data.edge_type
    with pytest.raises(InputError, match="takes edge_type"):
        predict(model, data)


def test_doubtful_labels_and_a_reversed_flow_are_named(communities, caplog):
    with pytest.raises(InputError, match="flip edge_index"):
        fit(gnn.GCN(8, 4, 2, 3, flow="target_to_source"), communities, "neighbor")
    fit(Net(), communities, "neighbor", fan_out=[3], epochs=1)
    assert "1 hop(s)" in caplog.text
    fit(Net(), communities.clone().update({"y": torch.eye(3)[communities.y]}), epochs=1)
    assert "y.argmax(1)" in caplog.text
    for outputs in (1, 2):
        with pytest.raises(InputError, match="0 and 1"):
            fit(Net(outputs), communities.clone().update({"y": (communities.y == 0) * 2 - 1}))


def test_a_cached_layer_never_answers_for_another_graph(communities):
    model, other = (
        Net(conv=partial(gnn.GCNConv, cached=True)),
        Data(communities.x, communities.edge_index[:, :50]),
    )
    fit(model, communities, epochs=3, device="cpu")
    plain = Net()
    plain.load_state_dict(model.state_dict())
    assert_close(predict(model, other), plain(other.x, other.edge_index).softmax(1))
    with pytest.raises(InputError, match="cached=True"):
        fit(model, communities, "neighbor")


def test_a_checkpoint_resumes_a_module_with_tied_weights(communities, tmp_path):
    def run(**options):
        torch.manual_seed(0)
        model = gnn.GCN(8, 8, 3, 3, dropout=0.5, norm="batch")
        model.convs[1].lin = model.convs[0].lin
        fit(model, communities, "neighbor", epochs=4, batch_size=16, device="cpu", **options)
        return model.state_dict()

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path / "c", after_epoch=partial(signal.raise_signal, signal.SIGINT))
    assert_close(run(checkpoint=tmp_path / "c"), run(), atol=0, rtol=0)
    with pytest.raises(InputError, match="other settings"):
        fit(Net(), communities, "neighbor", epochs=4, batch_size=16, device="cpu", checkpoint=tmp_path / "c")


class Pooled(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.conv, self.head = gnn.GINEConv(nn.Linear(1, 16), edge_dim=1), nn.Linear(16, outputs)

    def forward(self, x, edge_index, edge_attr, batch):
        return self.head(gnn.global_mean_pool(self.conv(x, edge_index, edge_attr).relu(), batch)).squeeze()


@pytest.mark.parametrize(("outputs", "label", "score"), [(3, int, "accuracy"), (1, float, "r2")])
def test_whole_graphs(outputs, label, score):
    ring = torch.tensor([[0, 1, 2], [1, 2, 0]])
    graphs = [
        Data(torch.ones(3, 1), ring, torch.full((3, 1), 2.0 * (k % 3 - 1)), torch.tensor([label(k % 3)]))
        for k in range(31)
    ]
    model, data = Pooled(outputs), pc.GraphSet(graphs, [0] * 21 + [1] * 5 + [2] * 5)
    fit(model, data, epochs=80, batch_size=8, lr=0.03)
    assert evaluate(model, data)["test"][score] > 0.9
    assert_close(
        predict(model, DataLoader(graphs), batch_size=10), predict(model, data), atol=1e-5, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Net(2), {}, "class 2.*only 2 outputs"),
        (Net(1), {}, "make y a float"),
        (Net(last=lambda out: (out, out)), {}, "a row for each of the 120 nodes, not a tuple"),
        (Net(), {"hidden": 3}, "when the model is built"),
        (nn.Linear(8, 3).requires_grad_(False), {}, "no parameter"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(communities, model, options, message):
    with pytest.raises(InputError, match=message):
        fit(model, communities, **options)


def test_each_model_takes_a_layer_class(communities):
    class Halved(pc.OperatorConv):
        def operator(self, A):
            return A / 2

    assert pc.NodeModel(8, 3, conv=pc.AttentionConv, heads=2).encoder.blocks[0].conv.heads == 2
    graphs = [Data(communities.x[k : k + 3], torch.tensor([[0], [1]]), y=torch.rand(1)) for k in range(9)]
    for conv in (Halved, gnn.GraphConv, partial(gnn.GATConv, heads=3)):
        cases = [
            (pc.NodeModel, [3], communities),
            (pc.GraphModel, [1], graphs),
            (pc.LinkModel, [], communities),
            (pc.EmbeddingModel, [], communities),
        ]
        for kind, targets, data in cases:
            model = kind(8, *targets, conv=conv, hidden=4, skip=True, dropout=0, epochs=15)
            losses = fit(model, data).loss
            assert losses[-1] < losses[0] and any(
                isinstance(m, getattr(conv, "func", conv)) for m in model.modules()
            )


@pytest.mark.parametrize(
    "make",
    [
        partial(Net, conv=gnn.GATConv),
        partial(pc.NodeModel, 8, 3, conv="attention"),
        partial(pc.EmbeddingModel, 8, conv="attention"),
    ],
)
def test_collapsed_embeddings_are_reported(communities, caplog, make):
    fit(make(), communities, epochs=3)
    assert "collapsed" not in caplog.text
    communities.x.fill_(1)
    fit(make(), communities, epochs=3)
    assert "collapsed" in caplog.text
