"""The Triton kernels without a GPU. `test_triton.py` runs this apart, because the interpreter is chosen at import."""

import copy
import sys

import torch
import torch_geometric.nn as gnn
from equations import assert_same_with_gradients, build, check_layer

import pyg_course as pc
from pyg_course.conv.stock import graphs
from pyg_course.kernels import attention, extremum, launch, rows, weighted_sum
from pyg_course.kernels.gpu import launcher

HUB = torch.stack([torch.randint(1, 9, (140,)), torch.zeros(140, dtype=torch.long)])
EDGES = torch.cat([torch.randint(9, (2, 20)), HUB, HUB.flip(0)], 1)
launched = set()
graphs.MIN_VALUES = 0


def use(run):
    """Send CPU tensors down the GPU's path."""

    def dispatch(name, shape, inputs, outputs, scalar):
        launched.add(name)
        run(name, shape, inputs + outputs, scalar)

    launch._dispatch = dispatch
    rows._compress = lambda first, second, count, _: rows.sort_rows(first, second, count)
    for function in (attention, extremum, weighted_sum):
        sys.modules[function.__module__].for_kernel = torch.Tensor.contiguous


def interpret():
    use(launcher.launch)
    assert launch._triton_works("cpu")
    close = {"atol": 2e-3, "rtol": 1e-3}
    for name, widths in [
        ("kipf-before", (7, 7)),
        ("diagonal", (130, 130)),
        ("max", (7, 3)),
        ("self-weight-min", (130, 3)),
        ("attention-3", (4, 5)),
        ("attention-3", (4, 70)),
    ]:
        check_layer(name, EDGES, 10, widths, "learned", ties=True, dtype=torch.float32, **close)
    check_layer("kipf-before", EDGES, 10, weighted="fixed", dtype=torch.float32, **close)
    pair, edges = [torch.randn(count, 5, requires_grad=True) for count in (9, 11)], EDGES[:, :20]
    for name in ("sum", "max", "attention-3"):
        conv, outputs = build(name, dtype=torch.float32), []
        conv.dropout = 0.3
        for conv.fuse in (True, False):
            torch.manual_seed(0)
            outputs.append(conv(tuple(pair), edges))
        assert_same_with_gradients(*outputs, pair, **close)
        exact = conv.eval()(pair[1], edges)
        conv.fuse = True
        torch.testing.assert_close(conv.half()(pair[1].half(), edges).float(), exact, atol=0.03, rtol=0.02)
    for stock in other_scorings(5, 3):
        for given, edges in ((pair[1], EDGES), (tuple(pair), EDGES[:, :20])):
            fast, outputs = pc.accelerate(copy.deepcopy(stock)), []
            for conv in (fast, stock):
                torch.manual_seed(0)
                out = conv(given, edges)
                outputs.append([out, *torch.autograd.grad(out.square().sum(), [pair[1], *conv.parameters()])])
            torch.testing.assert_close(*outputs, **close)


def other_scorings(width, channels):
    return [
        gnn.GATConv(width, channels, 3, add_self_loops=False),
        gnn.GATv2Conv(width, channels, 3, dropout=0.3),
        gnn.TransformerConv(width, channels, 3),
    ]


def compile_for_sm90():
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.runtime.jit import mangle_type

    def build_only(*arguments):
        for call in launcher.calls(*arguments):
            values = dict(zip(call.kernel.arg_names, call.arguments, strict=False))
            constants = call.constants | {name: None for name, value in values.items() if value is None}
            kinds = {
                name: "constexpr" if name in constants else mangle_type(values[name])
                for name in call.kernel.arg_names
            }
            source = ASTSource(call.kernel, kinds, constants)
            assert triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": call.warps}).asm["cubin"]

    use(build_only)
    for dtype, width in ((torch.float32, 128), (torch.bfloat16, 7), (torch.float16, 100)):
        x, weight = (
            torch.randn(10, width, dtype=dtype, requires_grad=True),
            torch.rand(300, requires_grad=True),
        )
        heads = pc.AttentionConv(width, max(1, width // 8), heads=8, dropout=0.5 * (width == 7))
        for conv, given in (
            (pc.KipfConv(width, width), weight if width != 128 else None),
            (pc.MaxConv(width, 3), None),
            (heads, None),
            *((pc.accelerate(stock), None) for stock in other_scorings(width, 16)[1:] if width != 100),
        ):
            conv.to(dtype)(x, EDGES, given).sum().backward()


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_for_sm90}[sys.argv[1]]()
    assert len(launched) == 8, launched
