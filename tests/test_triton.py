import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from equations import build

pytestmark = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton")


@pytest.mark.parametrize("mode", ["interpret", "compile"])
def test_kernels_without_a_gpu(mode):
    command = [sys.executable, str(Path(__file__).with_name("triton_checks.py")), mode]
    environment = os.environ | {"TRITON_INTERPRET": str(int(mode == "interpret"))}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["kipf-before", "max", "attention-3"])
def test_on_a_gpu_results_match_the_cpu_and_repeat_bit_for_bit(name, dtype, kernel_calls):
    edges = (torch.rand(2, 50_000) ** 3 * 2000).long()
    conv, x = build(name, 64, 64, dtype).float(), torch.randn(2000, 64).to(dtype)
    expected, results = conv(x.float(), edges), []
    conv, x, edges = conv.to("cuda", dtype), x.cuda().requires_grad_(), edges.cuda()
    kernel_calls.clear()
    for _ in range(2):
        out = conv(x, edges)
        results.append([out, *torch.autograd.grad(out.float().square().mean(), [x, *conv.parameters()])])
    assert kernel_calls
    torch.testing.assert_close(*results, atol=0, rtol=0)
    tolerance = 1e-4 if dtype == torch.float32 else 0.1
    torch.testing.assert_close(out.float().cpu(), expected, atol=tolerance, rtol=tolerance)
