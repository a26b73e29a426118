"""The layers against their equations, and against PyG's."""

import sys

import pytest
import torch
from equations import GRAPHS, LAYERS, NODES, assert_same_with_gradients, build, check_layer, dense
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.nn import GATConv, GCNConv

import pyg_course as pc
from pyg_course.graph import SparseFeatures
from pyg_course.kernels import linear

edge_lists = st.lists(st.tuples(*[st.integers(0, NODES - 1)] * 2), max_size=30).map(
    lambda edges: torch.tensor(edges, dtype=torch.long).view(-1, 2).t()
)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", LAYERS)
def test_output_and_gradients_follow_the_equation(name, graph, fuse, kernel_calls):
    for weighted in (False, "fixed", "learned"):
        check_layer(name, GRAPHS[graph], NODES, weighted=weighted, fuse=fuse)
    check_layer(name, GRAPHS[graph], NODES, ties=True, fuse=fuse)
    assert bool(kernel_calls) == fuse


@given(st.sampled_from(list(LAYERS)), edge_lists, st.sampled_from([False, "fixed", "learned"]), st.booleans())
def test_random_multigraphs(name, edge_index, weighted, ties):
    check_layer(name, edge_index, NODES, weighted=weighted, ties=ties)


@pytest.mark.parametrize("widths", [(1, 1), (7, 100), (100, 7), (515, 515)])
@pytest.mark.parametrize("name", ["diagonal", "kipf-before", "max", "attention-3"])
def test_odd_widths_in_float32(name, widths, device, kernel_calls):
    widths = (widths[0], min(widths[1], 100)) if name == "attention-3" else widths
    edges = torch.randint(40, (2, 400))
    check_layer(name, edges, 40, widths, "learned", dtype=torch.float32, device=device, atol=2e-3, rtol=1e-3)
    assert kernel_calls


@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("name", ["kipf-before", "max", "attention"])
def test_threads_share_a_graph_with_a_hub_and_change_nothing(name, pool, monkeypatch):
    if pool:  # as on a build of torch without OpenMP
        monkeypatch.setattr("pyg_course.kernels.cpu.threads._openmp_parallel", None)
    edges = torch.cat(
        [torch.randint(3000, (2, 60_000)), torch.stack([torch.arange(3000), torch.full((3000,), 9)])], 1
    )
    conv, x, threads = (
        build(name, 100, 100, torch.float32),
        torch.randn(3000, 100, requires_grad=True),
        torch.get_num_threads(),
    )
    try:
        torch.set_num_threads(3)
        fused = conv(x, edges)
        torch.set_num_threads(1)
        torch.testing.assert_close(conv(x, edges), fused)
        conv.fuse = False
        torch.set_num_threads(3)
        assert_same_with_gradients(fused, conv(x, edges), [x, conv.lin.weight], atol=2e-2, rtol=1e-3)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("widths", [(64, 100), (130, 67), (7, 64), (7, 20)])
@pytest.mark.parametrize("own_kernel", [False, True])
def test_tall_linear_map(widths, own_kernel, monkeypatch):
    monkeypatch.setattr("pyg_course.kernels.cpu.dense.outruns_blas", lambda: own_kernel)
    inputs = [
        torch.randn(shape, requires_grad=True) for shape in ((8195, widths[0]), widths[::-1], widths[1:])
    ]
    assert_same_with_gradients(
        linear(*inputs), torch.nn.functional.linear(*inputs), inputs, atol=3e-3, rtol=1e-4
    )


@pytest.mark.parametrize("name", ["max", "self-weight-min"])
@pytest.mark.parametrize("tied_rows", [0, 6, 40])
@pytest.mark.parametrize("width", [7, 130])
def test_recorded_winners_give_the_same_gradient(name, tied_rows, width, monkeypatch, kernel_calls):
    monkeypatch.setattr(sys.modules["pyg_course.kernels.extremum"], "_MIN_VALUES", 0)
    monkeypatch.setattr("pyg_course.kernels.cpu.winners.CACHED", 0)
    edges, conv = torch.randint(38, (2, 150)).unique(dim=1), build(name, width, 3, torch.float32)
    x = torch.randn(40, width)
    x[:tied_rows, 2] = 9 if name == "max" else -9
    x.requires_grad_()
    assert_same_with_gradients(conv(x, edges), dense(name, conv, x, edges, None), [x], atol=1e-4, rtol=1e-4)
    assert "extremum_winners" in kernel_calls


@pytest.mark.parametrize("name", ["sum", "kipf-before"])
def test_long_narrow_rows_with_loops(name):
    check_layer(name, torch.randint(9, (2, 300)), 9)


@given(st.sampled_from(list(LAYERS)), edge_lists, st.permutations(range(NODES)))
def test_permutation_equivariance(name, edge_index, order):
    conv, x, order = build(name), torch.randn(NODES, 5).double(), torch.tensor(order)
    torch.testing.assert_close(conv(x[order], order.argsort()[edge_index]), conv(x, edge_index)[order])


def test_the_five_node_path():
    edges = torch.tensor([[0, 1, 1, 2, 2, 3, 3, 4], [1, 0, 2, 1, 3, 2, 4, 3]])
    conv, r = pc.KipfConv(5, 5, self_loops="both"), 6**-0.5
    torch.nn.init.eye_(conv.lin.weight)
    printed = [
        [3 / 2, r, 0, 0, 0],
        [r, 4 / 3, 1 / 3, 0, 0],
        [0, 1 / 3, 4 / 3, 1 / 3, 0],
        [0, 0, 1 / 3, 4 / 3, r],
        [0, 0, 0, r, 3 / 2],
    ]
    torch.testing.assert_close(conv(torch.eye(5), edges), torch.tensor(printed))


@pytest.mark.parametrize("graph", GRAPHS)
def test_kipf_equals_gcnconv(graph):
    ours, theirs, x = build("kipf-before"), GCNConv(5, 5).double(), torch.randn(NODES, 5).double()
    theirs.load_state_dict(ours.state_dict())
    for weight in (None, torch.rand(GRAPHS[graph].size(1)).double()):
        torch.testing.assert_close(ours(x, GRAPHS[graph], weight), theirs(x, GRAPHS[graph], weight))


@pytest.mark.parametrize("graph", GRAPHS)
def test_attention_without_bias_equals_gatconv(graph):
    ours, theirs = (kind(5, 5, heads=3, bias=False).double() for kind in (pc.AttentionConv, GATConv))
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(NODES, 5).double()
    expected = theirs(x, GRAPHS[graph], return_attention_weights=True)
    torch.testing.assert_close(ours(x, GRAPHS[graph], return_attention_weights=True), expected)
    torch.testing.assert_close(ours(x, GRAPHS[graph]), expected[0])


def test_attention_dropout_is_the_same_on_both_paths_and_unbiased():
    conv, x, edges = (
        build("attention-3"),
        torch.randn(NODES, 5).double().requires_grad_(),
        GRAPHS["loops and repeats"],
    )
    plain, conv.dropout, outputs = conv(x, edges), 0.4, []
    mean = torch.stack([conv(x, edges) for _ in range(1500)]).mean(0)
    torch.testing.assert_close(mean, plain, atol=0.2, rtol=0)
    for conv.fuse in (True, False):
        torch.manual_seed(3)
        outputs.append(conv(x, edges))
    assert not torch.allclose(outputs[0], plain)
    assert_same_with_gradients(*outputs, [x, *conv.parameters()])


def test_attention_survives_huge_scores():
    conv, x = build("attention", dtype=torch.float32), 1e4 * torch.randn(NODES, 5)
    torch.testing.assert_close(conv(x, GRAPHS["directed"]), dense("attention", conv, x, GRAPHS["directed"]))


@pytest.mark.parametrize("name", ["max", "min", "attention", "sum"])
def test_a_nan_is_never_hidden(name):
    x = torch.randn(NODES, 5).double()
    x[4] = torch.nan
    assert build(name)(x, GRAPHS["directed"]).isnan().any(1).tolist() == [
        True,
        False,
        False,
        False,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("name", [name for name in LAYERS if name not in ("residual-sum", "residual-max")])
def test_sparse_features_change_nothing(name):
    conv, x = build(name, 100, 5), torch.randn(NODES, 100).double() * (torch.rand(NODES, 100) < 0.03)
    sparse = SparseFeatures.if_sparse(x)
    assert isinstance(sparse, SparseFeatures)
    assert_same_with_gradients(
        conv(sparse, GRAPHS["directed"]), conv(x, GRAPHS["directed"]), list(conv.parameters())
    )
