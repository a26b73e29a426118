"""PyG's steps and arguments keep PyG's meaning, and a new layer is its equation."""

import copy
from functools import partial

import pytest
import torch
import torch_geometric.nn as gnn
from equations import GRAPHS, LAYERS, NODES, assert_same_with_gradients, build, norm, power
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, GraphConv, SAGEConv, to_hetero

import pyg_course as pc
from pyg_course.conv import algebra
from pyg_course.conv.algebra import I

EDGES = GRAPHS["loops and repeats"]
ACROSS = torch.tensor([[0, 1, 3, 3, 2], [0, 0, 5, 1, 1]])  # from 4 nodes to 6
each_layer = pytest.mark.parametrize("name", LAYERS)


def features(rows=NODES, width=5):
    return torch.randn(rows, width, dtype=torch.float64, requires_grad=True)


def subclass(name, step):
    make = LAYERS[name]
    kind, options = (make.func, make.keywords) if isinstance(make, partial) else (make, {})
    plain, twin = (
        k(5, 5, bias=False, **options).double() for k in (kind, type("Twin", (kind,), {step.__name__: step}))
    )
    twin.load_state_dict(plain.state_dict())
    return plain, twin


@pytest.mark.parametrize(
    "name", ["sum", "diagonal", "mean", "max", "min", "self-weight-mean", "residual-sum"]
)
def test_a_plain_message_keeps_the_aggregation(name):
    def message(self, x_j):
        return x_j

    (plain, twin), x = subclass(name, message), features()
    assert_close(twin(x, EDGES), plain(x, EDGES))


@pytest.mark.parametrize("name", [name for name in LAYERS if not name.startswith("residual")])
def test_update_sees_the_whole_aggregate(name):
    def update(self, inputs):
        return inputs.tanh()

    (plain, twin), x = subclass(name, update), features()
    assert_close(twin(x, EDGES), plain(x, EDGES).tanh())


def test_another_aggregate_leaves_the_own_term_and_a_patched_step_counts():
    def aggregate(self, inputs, index, dim_size):
        return inputs.new_zeros(dim_size, 5)

    (plain, twin), x = subclass("mean", aggregate), features()
    assert_close(twin(x, EDGES), plain.lin(x))
    plain.message = lambda x_j, edge_weight: 0 * x_j
    assert_close(plain(x, EDGES), plain.lin(x))


def test_update_may_take_x_as_in_gcnconv():
    def update(self, inputs, x):
        return inputs - x

    (plain, twin), x = subclass("kipf-after", update), features()
    assert_close(twin(x, EDGES), plain(x, EDGES) - plain.lin(x))


def test_hooks_see_and_change_each_step():
    conv, x, seen = build("sum"), features(), []
    conv.register_propagate_forward_pre_hook(lambda layer, inputs: seen.append((layer, inputs[0])))
    conv.register_message_forward_pre_hook(
        lambda _, inputs: inputs[0] | {"edge_weight": 2 * inputs[0]["edge_weight"]}
    )
    conv.register_aggregate_forward_hook(lambda _, inputs, out: 3 * out)
    conv.register_propagate_forward_hook(lambda _, inputs, out: -out)
    h = conv.lin(x)
    assert_close(conv(x, EDGES), conv.bias - h.index_add(0, EDGES[1], 6 * h[EDGES[0]]))
    assert seen[0][0] is conv and torch.equal(seen[0][1], EDGES)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("aggr", ["add", "mean", "max", "median"])
def test_aggr_sides_and_size_as_in_graphconv(aggr, fuse):
    ours, theirs = pc.SelfWeightConv((5, 3), 2, aggr=aggr).double(), GraphConv((5, 3), 2, aggr=aggr).double()
    ours.fuse, theirs.lin_rel.weight, theirs.lin_root.weight = fuse, ours.lin.weight, ours.lin_self.weight
    theirs.lin_rel.bias, x = ours.bias, (features(4), features(6, 3))
    assert ours.aggr == aggr
    assert_close(ours(x, ACROSS), theirs(x, ACROSS))
    assert_close(ours((x[0], None), ACROSS, size=(4, 8)), theirs((x[0], None), ACROSS, size=(4, 8)))


@each_layer
@pytest.mark.parametrize("fuse", [True, False])
def test_flow_reverses_the_edges(name, fuse):
    conv, x, weight = build(name), features(), torch.rand(9).double()
    conv.fuse, weight = fuse, weight if conv.takes_weights else None
    pair = None if name.startswith("kipf") else (features(4), features(6))
    wanted = conv(x, EDGES.flip(0), weight), pair and conv(pair[::-1], ACROSS.flip(0))
    conv.flow = "target_to_source"
    assert_close(conv(x, pc.Adjacency.from_edges(EDGES, NODES, weight)), wanted[0])
    assert_close(pair and conv(pair, ACROSS, size=(4, 6)), wanted[1])
    assert_same_with_gradients(conv(x, EDGES, weight), wanted[0], [x])


def test_flow_on_edge_states_pairs_and_batches():
    ours, x, states = (
        pc.NodeEdgeConv(5, 5, directed=True, flow="target_to_source").double(),
        features(),
        features(9),
    )
    forwards = copy.deepcopy(ours)
    forwards.flow = "source_to_target"
    assert_close(ours(x, EDGES, states), forwards(x, EDGES.flip(0), states))

    class Senders(pc.PairLoss):
        def message(self, x_j):
            return x_j

    assert_close(
        Senders(flow="target_to_source")(x, positive=EDGES, negative=EDGES), 2 * x[EDGES[1]].sum() / 9
    )
    batch = pc.neighbor_loader(Data(x=x, edge_index=EDGES), [2])([2])
    with pytest.raises(ValueError, match="flip edge_index"):
        pc.SumConv(5, 5, flow="target_to_source").double()(batch.x, batch.edge_index)


@pytest.mark.parametrize("name", ["sum", "diagonal", "mean", "max"])
def test_receivers_without_features_have_no_own_term(name):
    conv, x = build(name), features(4)
    assert_close(conv((x, None), ACROSS, size=(4, 6)), conv((x, torch.zeros(6, 5).double()), ACROSS))
    with pytest.raises(ValueError, match="size is"):
        conv((x, None), ACROSS, size=(5, 6))


@pytest.mark.parametrize("fuse", [True, False])
def test_attention_with_averaged_heads_and_two_widths_as_in_gatconv(fuse):
    ours, theirs = (
        kind(5, 4, heads=3, concat=False, bias=False).double() for kind in (pc.AttentionConv, GATConv)
    )
    ours.fuse, x = fuse, features()
    theirs.load_state_dict(ours.state_dict())
    assert_close(ours(x, EDGES), theirs(x, EDGES))
    theirs.add_self_loops = False
    assert_close(ours((x[:4], None), ACROSS, size=(4, 6)), theirs((x[:4], None), ACROSS, size=(4, 6)))

    # Two maps are one map on [senders, 0; 0, receivers].
    two, one, pair = (
        pc.AttentionConv((-1, -1), 4, 3).double(),
        pc.AttentionConv(8, 4, 3).double(),
        (features(4), features(6, 3)),
    )
    two.fuse, out = fuse, two(pair, ACROSS)
    one.att_src, one.att_dst, one.lin.weight.data = (
        two.att_src,
        two.att_dst,
        torch.cat([two.lin.weight, two.lin_dst.weight], 1),
    )
    assert_close(two(pair, ACROSS), one(torch.block_diag(*pair).split([4, 6]), ACROSS))
    assert out.shape == (6, 12)
    with pytest.raises(TypeError):
        pc.AttentionConv(5, 4, 3, False)


def test_attention_in_to_hetero():
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = pc.AttentionConv((-1, -1), 5, heads=2, concat=False)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    edges = {
        ("user", "buys", "item"): ACROSS,
        ("item", "sold", "user"): ACROSS.flip(0),
        ("user", "knows", "user"): ACROSS % 4,
    }
    model, x = (
        to_hetero(Net(), (["user", "item"], list(edges))),
        {"user": torch.randn(4, 3), "item": torch.randn(6, 7)},
    )
    assert_close(model(x, edges)["item"], model.conv["user__buys__item"]((x["user"], x["item"]), ACROSS))


def test_a_mean_of_neighbours_equals_sageconv_and_takes_a_column_of_weights():
    ours, theirs, x = build("self-weight-mean"), SAGEConv(5, 5).double(), features()
    theirs.lin_l.weight, theirs.lin_l.bias, theirs.lin_r.weight = (
        ours.lin.weight,
        ours.bias,
        ours.lin_self.weight,
    )
    assert_close(ours(x, EDGES, torch.full((9, 1), 3.0)), theirs(x, EDGES))
    with pytest.raises(ValueError, match="not negative"):
        ours(x, EDGES, torch.linspace(-0.1, 1, 9))


STEPS = {
    "+ I": (lambda m: m + I, lambda m: m + torch.eye(NODES)),
    "2 I +": (lambda m: 2 * I + m, lambda m: m + 2 * torch.eye(NODES)),
    "/ 4": (lambda m: m / 4, lambda m: m / 4),
    "norm": (algebra.norm, norm),
    "mean": (algebra.mean, lambda m: power(m.sum(1, keepdim=True), -1) * m),
}


@given(st.lists(st.sampled_from(list(STEPS)), max_size=4), st.booleans(), st.booleans())
def test_any_expression_equals_its_dense_matrix(steps, fuse, weighted):
    def apply(matrix, side):
        for step in steps:
            matrix = STEPS[step][side](matrix)
        return matrix

    class Laplacian(pc.OperatorConv):
        def operator(self, A):
            return I - apply(A, 0)

    conv, x, weight = Laplacian(5, 3).double(), features(), torch.rand(9).double().add(0.5).requires_grad_()
    conv.fuse, values = fuse, weight if weighted else torch.ones(9).double()
    matrix = torch.zeros(NODES, NODES).double().index_put((EDGES[1], EDGES[0]), values, accumulate=True)
    wanted = conv.lin(x - apply(matrix, 1) @ x)
    assert_same_with_gradients(conv(x, EDGES, weight if weighted else None), wanted, [x, weight])


@pytest.mark.parametrize("name", ["kipf-before", "mean", "sum"])
def test_an_adjacency_never_goes_stale(name):
    conv, x, edges, weight = build(name), features(), EDGES.clone(), torch.rand(9, 1).double()
    graph, wanted = pc.Adjacency.from_edges(edges, NODES, weight), conv(x, EDGES, weight.clone())
    reweighted = pc.Adjacency.from_edges(edges, NODES).with_weight(weight)
    with torch.no_grad():
        conv(x, graph), conv(x, reweighted)
    edges.random_(NODES)
    weight.numpy()[:4] = 9
    assert_close(conv(x, reweighted), wanted)
    assert_same_with_gradients(conv(x, graph), wanted, [x])
    weight.requires_grad_()
    assert_same_with_gradients(conv(x, graph), conv(x, EDGES, weight), [x, weight])
    weight.requires_grad_(False).mul_(2)
    assert_close(conv(x, graph), conv(x, EDGES, weight))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pc.OperatorConv(5, 5), gnn.GCNConv(5, 5, normalize=False)),
        (pc.SumConv(5, 5), gnn.GINConv(torch.nn.Linear(5, 5, bias=False))),
        (pc.KipfConv(5, 5), gnn.SGConv(5, 5, bias=False)),
        (pc.KipfHop(), gnn.APPNP(K=1, alpha=0)),
    ],
)
def test_the_references_table_from_pygs_layers(ours, theirs):
    for mine, other in zip(
        *([p for p in conv.parameters() if p.dim() == 2] for conv in (ours, theirs)), strict=True
    ):
        other.data = mine.data
    x = torch.randn(NODES, 5)
    assert_close(ours(x, EDGES), theirs(x, EDGES))
