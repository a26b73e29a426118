"""A machine whose GPU, Triton or METIS does not work still gets right answers, or a clear message."""

import sys
from contextlib import nullcontext

import pytest
import torch
from pretend_gpu import forget_devices, pretend
from torch_geometric.data import Data

import pyg_course as pc
from pyg_course.kernels import launch
from pyg_course.training import devices


@pytest.fixture(autouse=True)
def forget_what_was_found():
    forget_devices()
    yield
    forget_devices()


@pytest.fixture
def gpu():
    """The real one, if there is one."""
    with nullcontext() if torch.cuda.is_available() else pretend():
        yield


def no_compiler(*_, **__):
    raise RuntimeError("Failed to find C compiler")


@pytest.mark.parametrize(
    ("broken", "cause"), [(no_compiler, "C compiler"), (lambda *call: call[3][0].zero_(), "came out wrong")]
)
def test_a_triton_that_raises_or_miscounts_is_left_out_with_one_warning(broken, cause, monkeypatch, caplog):
    monkeypatch.setattr(launch, "_HAS_TRITON", True)
    monkeypatch.setattr(launch, "_dispatch", broken)
    assert not launch._triton_works("cpu") and not launch._triton_works("cpu")
    assert caplog.text.count(cause) == 1


def test_a_right_kernel_passes_the_trial_when_first_asked_by_the_compiler(monkeypatch):
    monkeypatch.setattr(launch, "_HAS_TRITON", True)
    add = torch.compile(lambda x: x + launch._triton_works(str(x.device)), backend="eager", fullgraph=True)
    assert add(torch.ones(1)).item() == 2


def test_auto_leaves_a_gpu_that_cannot_compute_and_cuda_names_the_cause(monkeypatch, caplog):
    tried = []

    def too_old(device):
        tried.append(str(device))
        raise RuntimeError("no kernel image is available")

    monkeypatch.delenv("LOCAL_RANK", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(devices, "check_operations", too_old)
    assert devices.choose_device("auto") == devices.choose_device("auto") == torch.device("cpu")
    assert caplog.text.count("no kernel image") == 1 and tried[0] == "cuda:3"
    with pytest.raises(pc.InputError, match="no kernel image"):
        devices.choose_device("cuda")


def test_without_metis_the_cluster_loader_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    with pytest.raises(pc.InputError, match="pip install pymetis"):
        pc.cluster_loader(Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3), 2)


def weighted_graph(nodes, **more):
    edges = torch.randint(nodes, (2, 4 * nodes))
    return Data(x=torch.randn(nodes, 4), edge_index=edges, edge_weight=torch.rand(4 * nodes) + 0.1, **more)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("loader", ["full", "neighbor", "cluster"])
def test_a_graph_on_the_gpu_gets_the_cpus_link_split_and_scores(loader):
    data = weighted_graph(200)
    here, there = pc.split_links(data), pc.split_links(data.clone().to("cuda"))
    for name in ("x", "edge_index", "edge_weight"):
        assert there.graph[name].is_cuda and torch.equal(there.graph[name].cpu(), here.graph[name])
    model = pc.LinkModel(4, epochs=2, loader=loader)
    pc.fit(model, there)
    assert pc.evaluate(model, there)["test"] == pytest.approx(pc.evaluate(model, here)["test"], abs=1e-3)
    assert pc.common_neighbor_scores(there) == pc.common_neighbor_scores(here)


@pytest.mark.usefixtures("gpu")
def test_graphs_on_the_gpu_train_and_get_the_cpus_predictions():
    here = [weighted_graph(9, y=torch.tensor([k % 2])) for k in range(30)]
    there, model = [graph.clone().to("cuda") for graph in here], pc.GraphModel(4, 2, epochs=2)
    pc.fit(model, there)
    torch.testing.assert_close(pc.predict(model, there), pc.predict(model, here))
    assert there[0].x.is_cuda
