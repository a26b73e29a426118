"""What PyG's users expect of a layer."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from equations import GRAPHS, LAYERS, NODES, assert_same_with_gradients, build, dense
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import Sequential, to_hetero

import pyg_course as pc

EDGES = GRAPHS["directed"]
LOOPED = torch.cat([EDGES, torch.tensor([[3], [3]])], 1)
each_layer = pytest.mark.parametrize("name", LAYERS)
each_kernel = pytest.mark.parametrize("name", ["kipf-before", "diagonal", "max", "attention-3"])


def features(rows=NODES, dtype=torch.float64):
    return torch.randn(rows, 5, dtype=dtype, requires_grad=True)


@each_layer
def test_every_format_gives_the_same_result(name, kernel_calls):
    conv, x = build(name), features()
    for weight in [None, torch.rand(10).double()][: 1 + conv.takes_weights]:
        expected = dense(name, conv, x, LOOPED, weight)
        values = torch.ones(10).double() if weight is None else weight
        matrix = torch.sparse_coo_tensor(LOOPED.flip(0), values, (NODES, NODES), check_invariants=True)
        prepared = pc.Adjacency.from_edges(LOOPED, NODES, weight)
        lying = EdgeIndex(LOOPED, sort_order="col")
        for graph in [
            (LOOPED.int(), weight),
            (lying, weight),
            (matrix,),
            (matrix.to_sparse_csr(),),
            (matrix.to_sparse_csc(),),
            (prepared,),
            (pc.Adjacency.from_edges(LOOPED, NODES), weight),
        ]:
            kernel_calls.clear()
            torch.testing.assert_close(conv(x, *graph), expected)
            assert kernel_calls


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_a_sparse_matrix_passes_gradients_to_its_values(layout):
    conv, x, weight = build("kipf-before"), features(), torch.rand(10).double().requires_grad_()
    matrix = (
        torch.zeros(NODES, NODES).double().index_put((LOOPED[1], LOOPED[0]), weight).to_sparse(layout=layout)
    )
    assert_same_with_gradients(conv(x, matrix), dense("kipf-before", conv, x, LOOPED, weight), [weight])


def test_an_adjacency_follows_weights_that_are_being_learned():
    conv, x, weight = build("kipf-before"), features(), torch.nn.Parameter(torch.rand(10).double())
    graph = pc.Adjacency.from_edges(LOOPED, NODES, weight)
    for _ in range(2):
        with torch.no_grad():
            conv(x, graph)
            weight += 1
        assert_same_with_gradients(conv(x, graph), dense("kipf-before", conv, x, LOOPED, weight), [weight])


@each_layer
def test_lazy_width_reset_pickle_and_no_memory_of_the_graph(name):
    conv, x = LAYERS[name](-1, 5).double(), features()
    first = conv(x, EDGES)
    torch.testing.assert_close(conv(x, LOOPED.flip(0)), dense(name, conv, x, LOOPED.flip(0)))
    for twin in (pickle.loads(pickle.dumps(conv)), copy.deepcopy(conv)):
        torch.testing.assert_close(twin(x, EDGES), first)
    conv = build(name)
    before = copy.deepcopy(conv.state_dict())
    conv.reset_parameters()
    assert not any(torch.equal(value, before[key]) for key, value in conv.state_dict().items())


@each_kernel
def test_the_output_may_be_changed_in_place(name):
    conv, x = build(name), features()
    assert_same_with_gradients(conv(x, EDGES).relu_(), dense(name, conv, x, EDGES).relu(), [x])


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("sizes", [(4, 6), (6, 4)])
@pytest.mark.parametrize("name", [name for name in LAYERS if not name.startswith("kipf")])
def test_bipartite_pairs(name, sizes, fuse):
    conv, senders, receivers = build(name), features(sizes[0]), features(sizes[1])
    conv.fuse, edges = fuse, torch.tensor([[0, 1, 3, 3, 2], [0, 0, 3, 1, 1]])
    joined = dense(name, conv, torch.cat([receivers, senders]), edges + torch.tensor([[sizes[1]], [0]]))
    assert_same_with_gradients(conv((senders, receivers), edges), joined[: sizes[1]], [senders, receivers])


def test_sequential_and_to_hetero():
    first, second, x = build("kipf-before"), build("attention"), features()
    steps = [(first, "x, edge_index -> x"), torch.nn.ReLU(), (second, "x, edge_index -> x")]
    torch.testing.assert_close(
        Sequential("x, edge_index", steps)(x, EDGES), second(first(x, EDGES).relu(), EDGES)
    )

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = pc.SelfWeightConv((-1, -1), 5)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    types = [("user", "buys", "item"), ("item", "sold", "user")]
    model, edges = to_hetero(Net(), (["user", "item"], types)), torch.tensor([[0, 1, 2], [1, 1, 0]])
    users, items = torch.randn(3, 4), torch.randn(2, 6)
    out = model({"user": users, "item": items}, dict(zip(types, [edges, edges.flip(0)], strict=True)))
    conv = model.conv["user__buys__item"]
    gathered = torch.stack([users[2], users[0] + users[1]])
    torch.testing.assert_close(out["item"], conv.lin(gathered) + conv.lin_self(items) + conv.bias)


def test_explanation_masks_land_on_the_callers_edges_also_in_a_subclass():
    class Child(pc.SumConv):
        pass

    x, mask = features(), torch.rand(10).double()
    for conv in (pc.SumConv(5, 5).double(), Child(5, 5).double()):
        set_masks(conv, mask, LOOPED, apply_sigmoid=False)
        torch.testing.assert_close(conv(x, LOOPED), dense("sum", conv, x, LOOPED, mask))
        clear_masks(conv)
        torch.testing.assert_close(conv(x, LOOPED), dense("sum", conv, x, LOOPED))


@pytest.mark.parametrize("conv", ["kipf", "max", "attention"])
def test_explainer_marks_only_edges_within_reach(conv):
    model = pc.NodeModel(5, 3, conv=conv, layers=1, head="none")
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(epochs=3), "model", config, edge_mask_type="object")
    mask = explainer(torch.randn(NODES, 5), EDGES, index=2).edge_mask
    assert mask.any() and not mask[EDGES[1] != 2].any()


def test_a_subclass_that_overrides_message_is_obeyed(kernel_calls):
    class Difference(pc.SumConv):
        def message(self, x_i, x_j):
            return (x_j - x_i).tanh()

    class Grandchild(Difference):
        pass

    for kind in (Difference, Grandchild):
        conv, x = kind(5, 3).double(), features()
        h = conv.lin(x)
        torch.testing.assert_close(
            conv(x, EDGES), h.index_add(0, EDGES[1], (h[EDGES[0]] - h[EDGES[1]]).tanh())
        )
    assert not kernel_calls


@each_kernel
@pytest.mark.parametrize("prepared", [False, True])
def test_compiles_as_one_graph(name, prepared):
    torch.compiler.reset()
    conv, x = build(name), features()
    weight = torch.rand(10).double() if conv.takes_weights else None
    graph = (pc.Adjacency.from_edges(LOOPED, NODES, weight),) if prepared else (LOOPED, weight)
    out = torch.compile(conv, fullgraph=True, backend="aot_eager")(x, *graph)
    assert_same_with_gradients(out, dense(name, conv, x, LOOPED, weight), [x, *conv.parameters()])


@each_layer
def test_autocast(name, device):
    conv, x, edges = (
        build(name, dtype=torch.float32).to(device),
        torch.randn(NODES, 5, device=device),
        EDGES.to(device),
    )
    with torch.autocast(device.type, torch.bfloat16):
        out = conv(x, edges)
    out.sum().backward()
    torch.testing.assert_close(out.float(), conv(x, edges), atol=0.1, rtol=0.05)
    assert all(p.grad.dtype == torch.float32 and p.grad.isfinite().all() for p in conv.parameters())


@each_layer
@pytest.mark.parametrize(
    ("x", "edges", "error", "message"),
    [
        (torch.zeros(7, 5), torch.tensor([[0], [7]]), IndexError, "node 7"),
        (torch.zeros(7, 5), torch.tensor([[-1], [0]]), IndexError, "node -1"),
        (torch.zeros(7, 5), torch.tensor([[2**32], [0]]), IndexError, "only 7 nodes"),
        (torch.zeros(7, 5), EDGES.t(), ValueError, r"shape \[2, E\]"),
        (torch.zeros(7, 5), EDGES.float(), ValueError, "integers"),
        (torch.zeros(7, 4), EDGES, ValueError, "5 features|equal widths"),
        (torch.zeros(7, 5).long(), EDGES, ValueError, "floating-point"),
        (torch.zeros(6, 5), pc.Adjacency.from_edges(EDGES, 7), ValueError, "does not fit"),
        (torch.zeros(7, 5), torch.eye(6).to_sparse(), ValueError, "must be 7 × 7"),
    ],
)
def test_bad_input_is_refused(name, x, edges, error, message):
    with pytest.raises(error, match=message):
        build(name, dtype=torch.float32)(x, edges)


@pytest.mark.parametrize(
    ("name", "weight", "message"),
    [
        ("kipf-before", -torch.ones(9), "not negative"),
        ("kipf-after", torch.full((9,), torch.nan), "finite"),
        ("sum", torch.ones(8), "one per edge"),
        ("max", torch.rand(9), "cannot use edge weights"),
        ("self-weight-min", torch.rand(9), "cannot use edge weights"),
        ("attention", torch.rand(9), "cannot use edge weights"),
    ],
)
def test_bad_weights_are_refused(name, weight, message):
    with pytest.raises(ValueError, match=message):
        build(name)(features(), EDGES, weight)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_kernels_are_safe_in_threads_and_forked_workers():
    conv, x, edges = (
        pc.KipfConv(100, 100).requires_grad_(False),
        torch.randn(3000, 100),
        torch.randint(3000, (2, 90_000)),
    )
    expected = conv(x, edges)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: conv(x, edges), range(8)))
    results += torch.utils.data.DataLoader(
        range(2),
        collate_fn=lambda _: conv(x, edges).clone(),
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    torch.testing.assert_close(results, [expected] * 10)
