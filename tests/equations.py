"""Every layer as dense matrix algebra, and the graphs that they are tried on."""

from functools import partial

import torch
from torch.nn import functional

import pyg_course as pc

LAYERS = {
    "sum": pc.SumConv,
    "diagonal": pc.DiagonalConv,
    "mean": pc.MeanConv,
    "max": pc.MaxConv,
    "min": pc.MinConv,
    "attention": pc.AttentionConv,
    "attention-3": partial(pc.AttentionConv, heads=3),
    **{f"kipf-{form}": partial(pc.KipfConv, self_loops=form) for form in ("before", "after", "both")},
    **{
        f"self-weight-{aggr}": partial(pc.SelfWeightConv, aggr=aggr) for aggr in ("sum", "mean", "max", "min")
    },
    **{f"residual-{how}": partial(pc.ResidualConv, combine=how) for how in ("concat", "sum", "max")},
}
NODES = 7
GRAPHS = {
    "directed": [[0, 1, 2, 3, 4, 0, 2, 5, 6], [1, 2, 3, 4, 0, 2, 0, 0, 1]],
    "no edges": [[], []],
    "isolated": [[1, 0], [0, 2]],
    "loops and repeats": [[0, 0, 1, 1, 2, 2, 3, 2, 4], [0, 1, 2, 2, 2, 1, 2, 2, 4]],
}
GRAPHS = {name: torch.tensor(edges, dtype=torch.long) for name, edges in GRAPHS.items()}


def build(name, in_channels=5, out_channels=5, dtype=torch.float64):
    """A layer with no parameter left at zero, where a mistake could hide."""
    conv = LAYERS[name](in_channels, out_channels).to(dtype)
    for parameter in conv.parameters():
        torch.nn.init.normal_(parameter, std=in_channels**-0.5)
    return conv


def power(degree, exponent):
    return torch.where(degree > 0, degree.clamp(min=1e-30) ** exponent, 0)


def norm(matrix):
    root = power(matrix.sum(1), -0.5)
    return root[:, None] * matrix * root


def extremum(x, edge_index, receivers, largest):
    rows = [x[edge_index[0, edge_index[1] == i]] for i in range(receivers)]
    return torch.stack([(r.amax(0) if largest else r.amin(0)) if len(r) else 0 * x[0] for r in rows])


def dense(name, conv, x, edge_index, weight=None):
    n, (j, i) = len(x), edge_index
    weight = x.new_ones(len(i)) if weight is None else weight
    a, eye = x.new_zeros(n, n).index_put((i, j), weight, accumulate=True), torch.eye(n).to(x)
    w, b, mean = conv.lin.weight.t(), conv.bias, power(a.sum(1, keepdim=True), -1) * a
    if name.startswith("attention"):
        h = (x @ w + b).view(n, conv.heads, -1)
        scores = functional.leaky_relu(
            (h * conv.att_dst).sum(2)[:, None] + (h * conv.att_src).sum(2)[None], 0.2
        )
        alpha = (scores + (a * (1 - eye) + eye).log()[..., None]).softmax(1)
        return torch.einsum("ijh,jhc->ihc", alpha, h).flatten(1)
    if name in ("max", "min"):
        return (x + extremum(x, edge_index, n, name == "max")) @ w + b
    if name.startswith("self-weight"):
        kind = name.removeprefix("self-weight-")
        gathered = {"sum": a @ x, "mean": mean @ x}.get(kind)
        gathered = extremum(x, edge_index, n, kind == "max") if gathered is None else gathered
        return gathered @ w + x @ conv.lin_self.weight.t() + b
    if name.startswith("residual"):
        join = {"concat": lambda p, q: torch.cat([p, q], 1), "sum": torch.add, "max": torch.maximum}
        return join[conv.combine]((a @ x @ w + b).relu(), x)
    loop = [x.new_ones(())] * n
    for e in (i == j).nonzero()[:, 0]:
        loop[i[e]] = weight[e]
    operator = {
        "sum": a + eye,
        "diagonal": a + (1 + getattr(conv, "eps", 0)) * eye,
        "mean": mean + eye,
        "kipf-before": norm(a * (1 - eye) + torch.stack(loop).diag()),
        "kipf-after": norm(a) + eye,
        "kipf-both": norm(a + eye) + eye,
    }[name]
    return operator @ x @ w + b


def assert_same_with_gradients(actual, expected, inputs, **tolerance):
    torch.testing.assert_close(actual, expected, **tolerance)
    upstream = torch.randn_like(expected)
    gradients = [
        torch.autograd.grad(out, inputs, upstream, materialize_grads=True) for out in (actual, expected)
    ]
    torch.testing.assert_close(*gradients, **tolerance)


def check_layer(
    name,
    edge_index,
    nodes,
    widths=(5, 5),
    weighted=False,
    ties=False,
    dtype=torch.float64,
    device="cpu",
    fuse=True,
    **tolerance,
):
    conv, edge_index = build(name, *widths, dtype).to(device), edge_index.to(device)
    conv.fuse = fuse
    x = torch.randn(nodes, widths[0], dtype=dtype, device=device)
    x = (x.relu().round() if ties else x).requires_grad_()
    weight = None
    if weighted and conv.takes_weights:
        weight = (torch.rand(edge_index.size(1), dtype=dtype, device=device) + 0.2).requires_grad_(
            weighted == "learned"
        )
    inputs = [t for t in (x, weight, *conv.parameters()) if t is not None and t.requires_grad]
    assert_same_with_gradients(
        conv(x, edge_index, weight), dense(name, conv, x, edge_index, weight), inputs, **tolerance
    )
