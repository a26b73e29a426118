"""Each of PyG's layers against its stock self."""

import copy
import gc
import io
import logging
import weakref

import pytest
import torch
import torch_geometric.nn as gnn
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.utils import to_torch_csr_tensor

import pyg_course as pc
from pyg_course.conv.stock import graphs

N, W = 12, 6
BACKWARDS = {"flow": "target_to_source"}


@pytest.fixture(autouse=True)
def kernels_at_any_size(monkeypatch):
    monkeypatch.setattr(graphs, "MIN_VALUES", 0)


def graph(senders=N, receivers=N, count=40):
    """Directed, with loops, repeats, and a last node that has no edges."""
    edges = torch.stack([torch.randint(senders - 1, (count,)), torch.randint(receivers - 1, (count,))])
    return torch.cat([edges, edges[:, :3], torch.tensor([[1, 1, 2], [1, 1, 2]])], dim=1)


def features(*shape):
    return torch.randn(*shape or (N, W), dtype=torch.float64, requires_grad=True)


def twins(stock):
    stock = stock.double()
    for parameter in stock.parameters():
        nn.init.normal_(parameter, std=0.5)
    return pc.accelerate(copy.deepcopy(stock)), stock


def assert_alike(fast, stock, *arguments, **named):
    """Outputs and every gradient, under one seed."""
    inputs = [
        t for t in torch.utils._pytree.tree_leaves((arguments, named)) if getattr(t, "requires_grad", 0)
    ]
    found = []
    for layer in (fast, stock):
        torch.manual_seed(1)
        out = layer(*arguments, **named)
        out = out[0] if isinstance(out, tuple) else out
        leaves = [*inputs, *layer.parameters()]
        found.append([out, *torch.autograd.grad(out.sin().sum(), leaves, materialize_grads=True)])
    torch.testing.assert_close(*found)


class TutorialConv(gnn.MessagePassing):
    def forward(self, x, edge_index, weight):
        return self.propagate(edge_index, h=x, norm=weight)

    def message(self, h_j, norm):
        return h_j * norm.unsqueeze(-1)


class ClampedConv(TutorialConv):
    def message(self, h_j, norm):
        return h_j * norm.unsqueeze(-1).clamp(max=100)


class OwnUpdate(gnn.SAGEConv):
    def update(self, inputs):
        return inputs.tanh()


class OwnScores(gnn.GATConv):
    def edge_update(self, alpha_j, alpha_i):
        return (alpha_j + alpha_i).sigmoid()


class Renamed(gnn.GATv2Conv):
    pass


WEIGHTED = [
    *(
        (gnn.GCNConv, (W, 4), options)
        for options in (
            {}, {"improved": True}, {"add_self_loops": False}, {"normalize": False}, {"bias": False},
            {"aggr": "mean"}, BACKWARDS, {"decomposed_layers": 2},
        )
    ),
    (gnn.GraphConv, (W, 4), {}), (gnn.GraphConv, (W, 4), {"aggr": "mean"} | BACKWARDS),
    (gnn.SGConv, (W, 4), {"K": 2}), (gnn.SSGConv, (W, 4, 0.2), {"K": 2}),
    (gnn.APPNP, (3, 0.1), {}), (gnn.APPNP, (3, 0.1), {"dropout": 0.4, "add_self_loops": False}),
    (gnn.LGConv, (), {}), (gnn.LGConv, (), {"normalize": False}),
    (gnn.TAGConv, (W, 4), {}), (gnn.ChebConv, (W, 4, 3), {}), (gnn.ChebConv, (W, 4, 2), {"normalization": "rw"}),
    (gnn.ARMAConv, (W, 4), {"num_stacks": 2, "num_layers": 2, "dropout": 0.2}),
    (gnn.MixHopConv, (W, 4), {}), (gnn.GatedGraphConv, (W, 2), {}), (gnn.WLConvContinuous, (), {}),
    (gnn.SimpleConv, (), {"combine_root": "self_loop"}), (gnn.SimpleConv, ("mean", "cat"), {}),
]  # fmt: skip
PAIRED = [
    *((gnn.SAGEConv, (W, 4), {"aggr": aggr}) for aggr in ("mean", "sum", "max", "min")),
    (gnn.SAGEConv, (W, 4), {"project": True, "normalize": True}), (gnn.SAGEConv, (W, 4), {"root_weight": False}),
    (gnn.GraphConv, (W, 4), {"aggr": "max"}), (gnn.GINConv, (gnn.MLP([W, 5, 4]),), {"train_eps": True}),
    (gnn.MFConv, (W, 4), {}),
    *(
        (layer, (W, 4, 3), options)
        for layer in (gnn.GATConv, gnn.GATv2Conv)
        for options in (
            {}, {"concat": False, "residual": True}, {"add_self_loops": False, "bias": False},
            {"dropout": 0.4, "negative_slope": 0.0}, {"dropout": 0.4, "add_self_loops": False},
        )
    ),
    (gnn.GATConv, ((W, W), 4, 3), {}), (gnn.GATv2Conv, (W, 4, 3), {"share_weights": True}), (Renamed, (W, 4, 3), {}),
    (gnn.GATv2Conv, (W, 100, 3), {}),  # too wide for one pass
    *(
        (gnn.TransformerConv, (W, 4, 3), options)
        for options in ({}, {"beta": True, "concat": False}, {"root_weight": False, "dropout": 0.4})
    ),
]  # fmt: skip


def cases(table):
    return pytest.mark.parametrize(
        ("layer", "arguments", "options"), table, ids=[f"{row[0].__name__}-{row[2]}" for row in table]
    )


@cases(WEIGHTED)
@pytest.mark.parametrize("weighted", [False, True])
def test_weighing_layers(layer, arguments, options, weighted, kernel_calls):
    edges = graph()
    weight = (torch.rand(edges.size(1), dtype=torch.float64) + 0.1).requires_grad_() if weighted else None
    assert_alike(*twins(layer(*arguments, **options)), features(), edges, weight)
    assert kernel_calls


@cases(PAIRED)
@pytest.mark.parametrize("receivers", [None, 7, 17])
def test_layers_that_also_take_two_sides(layer, arguments, options, receivers, kernel_calls):
    x = features() if receivers is None else (features(), features(receivers, W))
    edges = graph(N, receivers or N)
    if options.get("aggr") in ("max", "min"):
        edges = edges.unique(dim=1)
    assert_alike(*twins(layer(*arguments, **options)), x, edges)
    assert kernel_calls


@pytest.mark.parametrize(
    ("build", "arguments"),
    [
        (lambda: gnn.GCN2Conv(W, 0.1, 0.5, 2), lambda e: (features(), features(), e)),
        (lambda: gnn.ClusterGCNConv(W, 4, 0.5), lambda e: (features(), e)),
        (lambda: gnn.PDNConv(W, 4, 2, 3), lambda e: (features(), e, features(e.size(1), 2))),
        (lambda: gnn.SignedConv(W, 4, True), lambda e: (features(), e, e.flip(0)[:, :9])),
        (lambda: gnn.RGCNConv(W, 4, 2), None),
        (lambda: gnn.DirGNNConv(gnn.GCNConv(W, 4)), lambda e: (features(), e)),
        (lambda: gnn.GCNConv(W, 4), lambda e: (features(3, N, W), e)),
        (lambda: gnn.SAGEConv(W, 4, "max"), lambda e: (features(2, 3, N, W), e)),
        (lambda: gnn.SAGEConv(W, 4), lambda e: ((features(), None), e, (N, 20))),
        (lambda: gnn.SAGEConv(W, 4), lambda e: (features(), e.int().long().t().contiguous().t())),
        (lambda: gnn.GCNConv(W, 4), lambda e: (features(), EdgeIndex(e, sparse_size=(N, N)))),
        (lambda: gnn.GATConv(W, 4, 3), lambda e: (features(), e[:, :0])),
        (TutorialConv, lambda e: (features(), e, features(e.size(1)))),
        *(
            (lambda model=model: model(W, 12, 3, 4, dropout=0.3, jk="cat"), lambda e: (features(), e))
            for model in (gnn.GCN, gnn.GraphSAGE, gnn.GIN, gnn.GAT)
        ),
    ],
)
def test_other_layers_inputs_and_whole_models(build, arguments, kernel_calls):
    edges = graph()
    given = arguments(edges) if arguments else (features(), edges, torch.arange(edges.size(1)) % 2)
    assert_alike(*twins(build()), *given)
    assert bool(kernel_calls) == bool(arguments)


@given(st.integers(0, 10**6), st.integers(2, 9), st.integers(2, 9), st.integers(0, 30), st.booleans())
def test_attention_on_any_small_graph(seed, senders, receivers, count, loops):
    torch.manual_seed(seed)
    edges = torch.stack([torch.randint(senders, (count,)), torch.randint(receivers, (count,))])
    x = (30 * features(senders, W)).detach().requires_grad_(), features(receivers, W)
    for layer in (gnn.GATConv(W, 4, 3, add_self_loops=loops), gnn.TransformerConv(W, 4, 3)):
        fast, stock = twins(layer)
        torch.testing.assert_close(fast(x, edges), stock(x, edges))


@pytest.mark.parametrize(
    ("build", "extra", "reason"),
    [
        (ClampedConv, "weight", "its message is more than a weighted row"),
        (lambda: gnn.GINEConv(nn.Linear(W, 4)), "attr", "its message is more than a weighted row"),
        (lambda: OwnUpdate(W, 4), None, "its own update"),
        (lambda: OwnScores(W, 4), None, "its own edge_update"),
        (lambda: gnn.SAGEConv(W, 4, ["mean", "std"]), None, "aggr=['mean', 'std']"),
        (lambda: gnn.GATConv(W, 4, edge_dim=W), "attr", "edge_dim"),
        (lambda: gnn.GATv2Conv(W, 4, **BACKWARDS), None, "flow=target_to_source"),
        (lambda: gnn.TransformerConv(W, 4, aggr="mean"), None, "aggr=mean"),
    ],
)
def test_what_no_kernel_matches_is_left_and_named(build, extra, reason, kernel_calls, caplog):
    edges, (fast, stock) = graph(), twins(build())
    extras = {"weight": [300 * features(edges.size(1))], "attr": [features(edges.size(1), W)], None: []}[
        extra
    ]
    assert torch.equal(fast(x := features(), edges, *extras), stock(x, edges, *extras))
    assert not kernel_calls
    assert caplog.messages == [f"Sped up: nothing. Left as it was: 1 × {type(stock).__name__} ({reason})."]


def test_one_line_counts_the_layers_and_a_second_call_changes_nothing(caplog):
    model = gnn.GCN(W, 8, 3)
    with caplog.at_level(logging.INFO):
        assert pc.accelerate(pc.accelerate(model)) is model
    assert caplog.messages == ["Sped up: 3 × GCNConv. Left as it was: nothing."] * 2
    assert [type(conv) for conv in model.convs] == [gnn.GCNConv] * 3
    assert len(model.convs[0]._forward_pre_hooks) == 1


def test_calls_that_no_kernel_matches_run_as_before(kernel_calls):
    x, edges = features(), graph()
    matrix = to_torch_csr_tensor(edges.flip(0), size=(N, N)).double()
    assert_alike(*twins(gnn.GCNConv(W, 4)), x, matrix)
    assert_alike(*twins(gnn.GraphConv(W, 4, aggr="max")), x, edges, features(edges.size(1)))
    assert_alike(*twins(gnn.GATConv(W, 4)), (x, None), edges)
    for layer in (gnn.GATConv, gnn.GATv2Conv, gnn.TransformerConv):
        found = [conv(x, edges, return_attention_weights=True) for conv in twins(layer(W, 4))]
        torch.testing.assert_close(*found)
    for layer in (gnn.GCNConv, gnn.SAGEConv, gnn.GATConv):
        pair = twins(layer(W, 4))
        for conv in pair:
            conv.register_message_forward_hook(lambda _, __, out: 2 * out)
        assert_alike(*pair, x, edges)
    assert not kernel_calls


@pytest.mark.parametrize("layer", [gnn.SAGEConv, gnn.GCNConv, gnn.GATConv, gnn.TransformerConv])
@pytest.mark.parametrize(
    "change",
    [
        lambda conv: conv.aggr_module.register_forward_hook(lambda _, __, out: 2 * out),
        lambda conv: setattr(conv, "aggr_module", gnn.aggr.MeanAggregation()),
        lambda conv: setattr(conv, "propagate", lambda *a, f=conv.propagate, **k: 2 * f(*a, **k)),
        lambda conv: setattr(conv, "update", lambda out: out.tanh()),
        lambda conv: first_linear(conv).register_full_backward_hook(lambda _, grads, __: (2 * grads[0],)),
        lambda conv: setattr(lin := first_linear(conv), "forward", lambda x, f=lin.forward: f(x).tanh()),
    ],
)
def test_changes_made_afterwards_count(layer, change):
    pair = twins(layer(W, 4))
    for conv in pair:
        change(conv)
    assert_alike(*pair, features(), graph())


def first_linear(conv):
    return next(part for part in conv.modules() if isinstance(part, gnn.Linear))


def test_bad_input_still_raises():
    conv = pc.accelerate(gnn.SAGEConv(W, 4).double())
    with pytest.raises(IndexError, match="node 12"):
        conv(features(), torch.tensor([[0], [N]]))
    with pytest.raises(ValueError, match="expected size"):
        conv(features(), graph(), size=(N + 1, N))


def test_a_cached_layer_keeps_its_first_graph_as_in_pyg(kernel_calls):
    pair = twins(gnn.GCNConv(W, 4, cached=True))
    for _ in range(2):
        assert_alike(*pair, features(), graph())
    assert kernel_calls


def test_a_graph_is_sorted_once_until_it_is_edited_or_dropped():
    (fast, stock), x, edges = twins(gnn.GraphSAGE(W, 8, 2)), features(), graph()
    with torch.inference_mode():
        fast(x, edges)
    first = weakref.ref(graphs._sorted[edges])
    assert_alike(fast, stock, x, edges)
    assert graphs._sorted[edges] is first()
    edges.numpy()[0, :5] = 7  # which torch's version counter does not see
    assert_alike(fast, stock, x, edges)
    second = weakref.ref(graphs._sorted[edges])
    del edges
    gc.collect()
    assert first() is None and second() is None


@pytest.mark.parametrize("model", [gnn.GCN, gnn.GraphSAGE, gnn.GAT])
def test_copies_are_fast_and_have_weights_of_their_own(model, kernel_calls):
    (fast, stock), x, edges = twins(model(W, 8, 2)), features(), graph()
    torch.save(fast, file := io.BytesIO())
    copies = [copy.deepcopy(fast), torch.load(io.BytesIO(file.getvalue()), weights_only=False)]
    assert fast.state_dict().keys() == stock.state_dict().keys()
    for parameter in fast.parameters():
        nn.init.zeros_(parameter)
    for other in copies:
        kernel_calls.clear()
        assert_alike(other, stock, x, edges)
        assert kernel_calls


def test_a_replica_uses_its_own_parameters():
    conv = pc.accelerate(gnn.GATConv(W, 4).double())
    replica, x, edges = conv._replicate_for_data_parallel(), features(), graph()
    for name, parameter in conv._parameters.items():
        setattr(replica, name, parameter if name != "bias" else parameter + 1)
    torch.testing.assert_close(replica(x, edges), conv(x, edges) + 1)


@pytest.mark.parametrize("first", [True, False])
def test_to_hetero_with_lazy_widths(first, kernel_calls):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = (
                gnn.SAGEConv((-1, -1), 4),
                gnn.GATConv((-1, -1), 4, add_self_loops=False),
            )

        def forward(self, x, edge_index):
            return self.second(self.first(x, edge_index).relu(), edge_index)

    x = {"user": torch.randn(N, W), "item": torch.randn(7, 3)}
    edges = {("user", "buys", "item"): graph(N, 7), ("item", "reaches", "user"): graph(7, N)}
    kinds = list(x), list(edges)
    fast = (
        gnn.to_hetero(pc.accelerate(Network()), kinds)
        if first
        else pc.accelerate(gnn.to_hetero(Network(), kinds))
    )
    out, stock = fast(x, edges), gnn.to_hetero(Network(), kinds)
    stock.load_state_dict(fast.state_dict())
    torch.testing.assert_close(out, stock(x, edges))
    assert len(kernel_calls) == 4


@pytest.mark.parametrize("model", [gnn.GCN, gnn.GraphSAGE, gnn.GAT])
def test_explanations_are_the_same_and_the_kernels_return_afterwards(model, kernel_calls):
    x, edges, masks = torch.randn(N, W), graph(), []
    fast = pc.accelerate(copy.deepcopy(stock := model(W, 8, 2)))
    for each in (fast, stock):
        torch.manual_seed(0)
        config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
        explainer = Explainer(each, GNNExplainer(epochs=5), "model", config, edge_mask_type="object")
        masks.append(explainer(x, edges, index=2).edge_mask)
    torch.testing.assert_close(*masks)
    kernel_calls.clear()
    fast(x, edges)
    assert len(kernel_calls) == 2


@pytest.mark.parametrize(
    "build",
    [lambda: gnn.GCN(W, 8, 2), lambda: gnn.GIN(W, 8, 2), lambda: gnn.GAT(W, 12, 1, v2=True, heads=3)],
)
def test_torch_compile(build):
    torch.compiler.reset()
    (fast, stock), x = twins(build()), features()
    compiled = torch.compile(fast, backend="aot_eager", fullgraph=True)
    for count in (40, 50):
        assert_alike(compiled, stock, x, graph(count=count))


@pytest.mark.parametrize("layer", [gnn.GCNConv, gnn.GATv2Conv, gnn.TransformerConv])
def test_second_derivatives_and_torch_func(layer):
    x, edges, found = features(), graph(), []
    for conv in twins(layer(W, 4)):
        (slope,) = torch.autograd.grad(conv(x, edges).sin().sum(), x, create_graph=True)
        by_func = torch.func.grad(lambda x, conv=conv: conv(x, edges).sin().sum())(x)
        found.append([by_func, *torch.autograd.grad(slope.square().sum(), [x, *conv.parameters()])])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize(
    "layer", [gnn.GCNConv, gnn.SAGEConv, gnn.GATConv, gnn.GATv2Conv, gnn.TransformerConv]
)
def test_autocast(layer):
    fast, x, edges = pc.accelerate(copy.deepcopy(stock := layer(W, 4))), torch.randn(N, W), graph()
    with torch.autocast("cpu"):
        torch.testing.assert_close(fast(x, edges), stock(x, edges), atol=0.06, rtol=0.03)


def test_batches_of_stock_loaders_and_of_ours():
    pair = twins(gnn.GCN(W, 8, 2))
    parts = [Data(x=features().detach(), edge_index=graph()) for _ in range(3)]
    for batch in (
        Batch.from_data_list(parts),
        next(iter(pc.neighbor_loader(parts[0], [2, 2], batch_size=3))),
    ):
        assert_alike(*pair, batch.x, batch.edge_index)


@pytest.mark.parametrize("layer", [gnn.GATConv, gnn.GATv2Conv, gnn.TransformerConv])
def test_attention_holds_no_tensor_of_edges_by_width(layer):
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, arguments, named=None):
            out = function(*arguments, **named or {})
            self.size = max(self.size, out.numel() if isinstance(out, torch.Tensor) else 0)
            return out

    conv, edges = pc.accelerate(layer(W, 4, 3, dropout=0.5).double()), graph(count=500)
    with Largest() as largest:
        conv(features(), edges).sum().backward()
    assert 500 < largest.size <= 3 * (edges.size(1) + N)


def test_tall_linear_maps():
    (fast, stock), x = (pc.accelerate(copy.deepcopy(gin := gnn.GIN(64, 100, 2))), gin), torch.randn(2500, 64)
    edges = torch.randint(2500, (2, 5000))
    found = [
        [out := m(x, edges), *torch.autograd.grad(out.square().mean(), m.parameters())] for m in (fast, stock)
    ]
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)
