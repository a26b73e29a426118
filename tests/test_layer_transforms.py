"""Higher derivatives, torch.func and exports, on every layer and on the pair loss."""

import numpy as np
import pytest
import torch
from equations import GRAPHS, LAYERS, NODES, build, dense
from torch.autograd import forward_ad, gradgradcheck
from torch.export import Dim
from torch.testing import assert_close

import pyg_course as pc

EDGES = GRAPHS["loops and repeats"]
OTHERS = ["hop", "node-edge", "node-edge-directed", "pairs"]
everything = pytest.mark.parametrize("name", [*LAYERS, *OTHERS])
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Called(torch.nn.Module):
    """Any of them as f(x, edge_index, weight); those that take no weights leave them out."""

    def __init__(self, name, dtype=torch.float64):
        super().__init__()
        self.name = name
        if name in LAYERS:
            self.conv = build(name, dtype=dtype)
        elif name.startswith("node-edge"):
            self.conv = pc.NodeEdgeConv(5, 3, 1, directed="directed" in name, act="tanh").to(dtype)
        else:
            self.conv = pc.KipfHop() if name == "hop" else pc.PairLoss()

    def forward(self, x, edges, weight):
        if self.name == "pairs":
            return self.conv(x, positive=edges, negative=(edges + 1) % 3)
        if self.name.startswith("node-edge"):
            return torch.cat(self.conv(x, edges, weight[:, None]), dim=-2)
        return self.conv(x, edges, weight if self.conv.takes_weights else None)


def example(nodes=NODES, edges=None, dtype=torch.float64):
    index = EDGES if edges is None else torch.randint(nodes, (2, edges))
    return torch.randn(nodes, 5, dtype=dtype), index, torch.rand(index.size(1), dtype=dtype) + 0.5


@everything
@pytest.mark.parametrize("learned", [False, True])
def test_second_derivatives_of_features_weights_and_parameters(name, learned, kernel_calls):
    layer, (x, edges, weight) = Called(name), example()
    parameters = dict(layer.named_parameters())

    def call(x, weight, *values):
        return torch.func.functional_call(
            layer, dict(zip(parameters, values, strict=True)), (x, edges, weight)
        )

    inputs = x.requires_grad_(), weight.requires_grad_(learned), *parameters.values()
    assert gradgradcheck(call, inputs, fast_mode=True) and kernel_calls


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("vectorize", [False, True])
def test_hessians_equal_the_equations(name, vectorize):
    conv, x = build(name), example()[0]
    ours, wanted = (
        torch.autograd.functional.hessian(lambda z, f=f: f(z).sin().sum(), x, vectorize=vectorize)
        for f in (lambda z: conv(z, EDGES), lambda z: dense(name, conv, z, EDGES))
    )
    assert_close(ours, wanted)
    assert ours.any()


def test_a_gradient_penalty_with_dropout_a_tall_map_and_a_trimmed_graph():
    model, x = (
        pc.NodeModel(64, 3, conv="attention", heads=2, attention_dropout=0.3, hops=1),
        torch.randn(2100, 64),
    )
    edges, found = torch.randint(2100, (2, 9000)), []
    graph = pc.Adjacency.from_edges(edges[:, edges[1] < 100], (2100, 100))
    last = pc.KipfHop(), pc.DiagonalConv(3, 1)
    for fuse in (True, False):
        for layer in (*model.modules(), *last):
            layer.fuse = fuse
        torch.manual_seed(1)
        energy = last[1](model(x.requires_grad_(), edges), graph).tanh().sum()
        penalty = torch.autograd.grad(energy, x, create_graph=True)[0].square().sum()
        found.append(torch.autograd.grad(penalty, [*model.parameters(), last[1].eps]))
    assert_close(*found, atol=1e-3, rtol=1e-3)


@everything
def test_function_transforms_and_batch_dimensions(name):
    layer, (x, edges, weight) = Called(name), example()

    def call(x, weight):
        return layer(x, edges, weight)

    wanted = torch.autograd.functional.jacobian(call, (x, weight))
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(jacobian(call, argnums=(0, 1))(x, weight), wanted)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(call(forward_ad.make_dual(x, x), weight)).tangent
    assert_close(tangent, (wanted[0] * x).sum((-2, -1)))
    xs, weights = torch.stack([x, -x]), torch.stack([weight, weight.flip(0)])
    assert_close(torch.vmap(call)(xs, weights), torch.stack(list(map(call, xs, weights))))
    assert_close(call(xs.expand(3, -1, -1, -1), weight)[2], torch.stack([call(each, weight) for each in xs]))


def test_transforms_leave_nothing_in_a_prepared_graph():
    conv, (x, edges, weight) = build("kipf-before"), example()
    graph = pc.Adjacency.from_edges(edges, NODES, weight)
    torch.func.jacfwd(lambda z: conv(z, graph))(x)
    assert_close(conv(x, graph), dense("kipf-before", conv, x, edges, weight))
    with pytest.raises(ValueError, match="not negative"):
        torch.vmap(lambda w: conv(x, edges, w))(torch.stack([weight, -weight]))


def dynamic():
    nodes, edges = Dim("nodes", min=4), Dim("edges", min=4)
    return {0: nodes}, {1: edges}, {0: edges}


@everything
def test_exports_follow_a_graph_of_another_size(name):
    layer, first, other = Called(name).eval(), example(), example(3000, 40)
    assert_close(torch.export.export(layer, first, dynamic_shapes=dynamic()).module()(*other), layer(*other))
    assert_close(torch.jit.trace(layer, first)(*other), layer(*other))


def test_a_whole_model_exports():
    model = pc.NodeModel(5, 3, conv="mean", stem=True, skip=True, norm="batch", hops=2).double().eval()
    first, other = example(), example(30, 40)
    assert_close(torch.export.export(model, first, dynamic_shapes=dynamic()).module()(*other), model(*other))
    assert_close(torch.jit.trace(model, first)(*other), model(*other))


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize(
    "name", ["kipf-before", "mean", "max", "attention-3", "residual-concat", "node-edge", "pairs"]
)
def test_onnx(name, dynamo, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    layer, first, other = (
        Called(name, torch.float32).eval(),
        example(dtype=torch.float32),
        example(30, 90, torch.float32),
    )
    names, path = ["x", "edges", "weight"], str(tmp_path / "layer.onnx")
    axes = {"x": {0: "n"}, "edges": {1: "e"}, "weight": {0: "e"}}
    sizes = {"dynamic_shapes": dynamic(), "verbose": False} if dynamo else {"dynamic_axes": axes}
    torch.onnx.export(layer, first, path, input_names=names, opset_version=18, dynamo=dynamo, **sizes)
    session = runtime.InferenceSession(path)
    (out,) = session.run(
        None, {used.name: other[names.index(used.name)].numpy() for used in session.get_inputs()}
    )
    np.testing.assert_allclose(out, layer(*other).detach(), atol=1e-4, rtol=1e-4)
