"""Training and the commands on a pretend GPU, which is first shown to refuse what a real one refuses."""

import copy
import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from pretend_gpu import pretend
from results import assert_same_rows, read
from torch_geometric.nn import GAT, GCN, GIN

import pyg_course as pc
from pyg_course.analysis.cli import main
from pyg_course.tasks.node_task import NodeTask
from pyg_course.training import devices

STORED = Path(__file__).with_name("stored") / "format_2"
MACHINES = pytest.mark.parametrize(("kind", "triton"), [("cuda", True), ("cuda", False), ("mps", False)])


@pytest.fixture(autouse=True)
def one_thread():
    """The tensors are tiny, and idle threads spin against Python, which is what these tests wait for."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_it_refuses_mixed_devices_and_numpy():
    with pretend():
        here, there = torch.ones(3), torch.ones(3, device="cuda", requires_grad=True)
        (there * 2).sum().backward()
        assert there.grad.is_cuda and there[1:].is_cuda and there[here > 0].is_cuda and not here.is_cuda
        for mix in (lambda: here + there, lambda: torch.cat([there, here]), lambda: here[there > 0]):
            with pytest.raises(RuntimeError, match="same device"):
                mix()
        with pytest.raises(TypeError, match="numpy"):
            there.grad.numpy()
        assert there.grad.cpu().numpy().tolist() == [2, 2, 2]
    assert not there.is_cuda
    with pretend("mps"), pytest.raises(TypeError, match="float64"):
        here.double().to("mps")


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: torch.ones(3).to("cuda"),
    ],
)
def test_it_refuses_a_wait_during_capture_and_then_random_numbers(wait):
    with pretend():
        x = torch.ones(3, device="cuda")
        wait(x)
        with pytest.raises(RuntimeError) as raised, torch.cuda.graph(torch.cuda.CUDAGraph(), None):
            wait(x)
        assert "when stream is capturing" in str(raised.value.__context__)
        with pytest.raises(RuntimeError, match="outside graph capture"):
            torch.rand_like(x)


def test_its_capture_computes_nothing_and_its_replay_runs_no_python():
    with pretend():
        x, graph, step = torch.ones(1, device="cuda"), torch.cuda.CUDAGraph(), 1
        with torch.cuda.graph(graph, None):
            doubled = x.add_(step) * 2
        assert x.item() == 1 and doubled.isnan().item()
        step = 100
        graph.replay()
        graph.replay()
        assert (x.item(), doubled.item()) == (3, 6)


def trained(data, **settings):
    torch.manual_seed(0)
    model = pc.NodeModel(8, 3, hidden=8, **{"epochs": 6} | settings)
    return pc.fit(model, data), pc.predict(model, data)


def assert_same_training(found, expected):
    assert found[0].loss == pytest.approx(expected[0].loss, rel=1e-4)
    assert found[0].validation_loss == pytest.approx(expected[0].validation_loss, rel=1e-4)
    torch.testing.assert_close(found[1], expected[1], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "triton"),
    [
        ({"consistency": 1.0, "consistency_ramp": 6, "norm": "batch"}, True),
        ({"conv": "attention", "heads": 2, "label_inputs": 0.5}, True),
        ({"conv": "max", "pair_loss": True}, True),
        ({"conv": "attention", "pair_loss": True}, False),
    ],
)
def test_replay_trains_as_the_usual_steps_do(communities, settings, triton, caplog):
    with pretend(triton=triton) as gpu:
        usual = trained(communities, replay=False, **settings)
        assert gpu.replays == 0 and bool(gpu.kernels) == triton
        assert_same_training(trained(communities, **settings), usual)
    assert gpu.replays == 6 and not caplog.text  # three steps and three validations


@pytest.mark.parametrize(
    ("owner", "name"), [(NodeTask, "loss"), (torch.optim.Adam, "step"), (NodeTask, "validate")]
)
def test_a_failed_capture_changes_nothing(communities, owner, name, monkeypatch, caplog):
    """It fails before the gradients, after the optimiser, or beside a recorded step that draws numbers."""
    original = getattr(owner, name)

    def waiting(*arguments):
        result = original(*arguments)
        torch.ones(1, device="cuda").item()
        return result

    with pretend() as gpu:
        usual = trained(communities, replay=False)
        monkeypatch.setattr(owner, name, waiting)
        assert_same_training(trained(communities), usual)
    assert gpu.replays == 3 and caplog.text.count("when stream is capturing") == 1


def test_a_run_resumes_with_replay_turned_off(communities, tmp_path):
    with pretend():
        first = pc.fit(pc.NodeModel(8, 3, epochs=2), communities, checkpoint=tmp_path / "saved")
        again = pc.fit(pc.NodeModel(8, 3, epochs=2, replay=False), communities, checkpoint=tmp_path / "saved")
    assert again == first


@MACHINES
@pytest.mark.parametrize("loader", ["full", "neighbor", "cluster"])
def test_each_loader_trains_as_on_the_cpu(communities, loader, kind, triton):
    communities.edge_weight = torch.rand(communities.num_edges, dtype=torch.float64) + 0.5
    settings = {"loader": loader, "dropout": 0.0, "epochs": 2}
    expected = trained(communities, device="cpu", **settings)
    with pretend(kind, triton) as gpu:
        assert_same_training(trained(communities, **settings), expected)
        model = pc.NodeModel(8, 3).to(kind)
        torch.testing.assert_close(
            pc.predict(model, communities, batch_size=50), pc.predict(model, communities)
        )
    assert gpu.seeds and bool(gpu.kernels) == triton


def test_apples_gpu_takes_any_module_and_a_loader_with_float64(communities):
    communities.x, communities.extra = communities.x.double(), torch.rand(120, dtype=torch.float64)
    with pretend("mps"):
        model = GCN(8, 8, 2, 3)
        loader = pc.neighbor_loader(communities, [3, 3], 20, communities.train_mask)
        pc.fit(model, communities, loader, epochs=1)
        pc.fit(model, communities.clone().update({"y": communities.y.to("mps")}), epochs=1)
        assert next(model.parameters()).is_mps and communities.extra.dtype == torch.float64


def test_auto_keeps_a_float64_model_off_apples_gpu(communities):
    with pretend("mps"):
        model = pc.NodeModel(8, 3, epochs=1).double()
        pc.fit(model, communities)
        assert next(model.parameters()).is_cpu
        with pytest.raises(pc.InputError, match="float64"):
            pc.fit(model, communities, device="mps")


def test_auto_takes_apples_gpu_after_nvidias_and_never_under_torchrun(monkeypatch):
    with pretend("cuda"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.backends.mps, "is_available", lambda: True)
        assert devices.choose_device("auto").type == "cuda"
    with pretend("mps"):
        with torch.inference_mode():
            assert devices.choose_device("auto").type == "mps"
        monkeypatch.setenv("WORLD_SIZE", "2")
        assert devices.choose_device("auto").type == "cpu"
        with pytest.raises(pc.InputError, match="cuda or cpu only"):
            devices.choose_device("mps")


def missing(*_, **__):
    raise NotImplementedError("not implemented for this device")


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize(
    ("name", "broken", "cause"),
    [
        *((name, missing, "not implemented") for name in ("scatter_add", "scatter_reduce", "sort", "searchsorted")),
        ("scatter_reduce", lambda blank, *_, **__: blank.clone(), "scatter_reduce came out wrong"),
        ("gather", lambda x, _, index, **__: x.new_zeros(index.shape), "backward pass came out wrong"),
    ],
)  # fmt: skip
def test_auto_leaves_a_gpu_with_a_missing_or_wrong_operation(kind, name, broken, cause, caplog):
    with pretend(kind) as gpu:
        gpu.broken[name] = broken
        assert devices.choose_device("auto") == devices.choose_device("auto") == torch.device("cpu")
        assert len(caplog.records) == 1 and cause in caplog.text
        with pytest.raises(pc.InputError, match=cause):
            devices.choose_device(kind)


def sources(run):
    config = yaml.safe_load((run / "config.yaml").read_text())
    return [f"--{name}={config[name]}" for name in ("edges", "nodes", "molecules") if name in config]


@MACHINES
@pytest.mark.parametrize("command", ["nodes", "links", "cluster", "graphs"])
def test_each_command_trains_on_the_gpu_and_its_model_predicts_anywhere(
    command, kind, triton, tmp_path, monkeypatch, capsys
):
    if command == "graphs":
        pytest.importorskip("rdkit")
    monkeypatch.chdir(STORED)
    run, config = tmp_path / "run", f"--config={STORED / command / 'config.yaml'}"
    predict = ["predict", str(run), *sources(STORED / command), "--out"]
    flags = [f"--epochs={4 if command == 'nodes' else 1}", f"--device={kind}", "--no-plots", f"--out={run}"]
    with pretend(kind, triton) as gpu:
        # Once every candidate; else a named network, which is then saved even if a baseline beats it.
        assert main([command, config, *flags, *["--conv=kipf"] * (not triton)]) == 0
        assert bool(gpu.replays) == (command == "nodes" and kind == "cuda")
        assert main([*predict, str(tmp_path / "there.csv")]) == 0
    assert "cannot be" not in capsys.readouterr().out
    assert json.loads((run / "metrics.json").read_text())["device"].startswith(kind)
    assert main([*predict, str(tmp_path / "here.csv")]) == 0
    for name in ("there.csv", "here.csv"):
        assert_same_rows(read(tmp_path / name), read(run / "predictions.csv"))


def test_no_replay_reaches_every_network_of_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(STORED)
    flags = [
        f"--config={STORED / 'nodes/config.yaml'}",
        "--epochs=4",
        "--conv=kipf",
        "--device=auto",
        "--no-replay",
    ]
    with pretend() as gpu:
        assert main(["nodes", *flags, "--no-plots", f"--out={tmp_path}"]) == 0
    assert gpu.kernels and not gpu.replays
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["replay"] is False


def test_a_command_outlives_a_failed_capture(tmp_path, monkeypatch, capsys):
    loss = NodeTask.loss
    monkeypatch.setattr(NodeTask, "loss", lambda *given: (value := loss(*given)) + 0 * value.item())
    monkeypatch.chdir(STORED)
    flags = [f"--config={STORED / 'nodes/config.yaml'}", "--epochs=5", "--conv=kipf", "--device=cuda"]
    with pretend():
        assert main(["nodes", *flags, "--no-plots", f"--out={tmp_path}"]) == 0
    assert "cannot be replayed" in capsys.readouterr().out and (tmp_path / "predictions.csv").exists()


def test_predict_runs_on_the_device_that_it_is_given(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(STORED)
    run = shutil.copytree(STORED / "nodes", tmp_path / "run")
    predict = ["predict", str(run), *sources(run), f"--out={tmp_path / 'out.csv'}", "--overwrite"]
    with pretend() as gpu:
        assert main([*predict, "--device=cpu"]) == 0 and not gpu.operators
        assert main(predict) == 0 and gpu.kernels
    assert main([*predict, "--device=nowhere"]) == 2
    assert "error: device 'nowhere' cannot be used" in capsys.readouterr().err


@MACHINES
@pytest.mark.parametrize("build", [GCN, GIN, GAT])
def test_accelerated_models_give_the_stock_gradients(kind, triton, build):
    stock, x, edges = build(16, 16, 2), torch.randn(300, 16), torch.randint(300, (2, 7000))
    fast = pc.accelerate(copy.deepcopy(stock))
    expected = torch.autograd.grad(stock(x, edges).square().mean(), list(stock.parameters()))
    with pretend(kind, triton):
        out = fast.to(kind)(x.to(kind), edges.to(kind))
        found = [grad.cpu() for grad in torch.autograd.grad(out.square().mean(), list(fast.parameters()))]
    torch.testing.assert_close(found, list(expected), atol=1e-4, rtol=1e-3)
