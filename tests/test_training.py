import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import Batch, Data
from torch_geometric.nn import APPNP

import pyg_course as pc
from pyg_course import InputError, NodeModel, evaluate, fit, predict
from pyg_course.tasks import task_for
from pyg_course.tasks.node_task import NodeTask
from pyg_course.training import loop

RECIPES = [
    {},
    {"loader": "neighbor", "batch_size": 16, "fan_out": [3, 3]},
    {"loader": "cluster", "parts": 30, "parts_per_batch": 2},
    {"pair_loss": True},
    {"pair_loss": True, "pair_form": "coordinate", "label_weight": 10},
    {"pair_loss": True, "loader": "neighbor", "batch_size": 13},
    {"consistency": 1, "conv": "none", "hops": 2, "node_dropout": 0.2},
    {"label_inputs": 0.5},
    {"label_inputs": 0.5, "loader": "neighbor", "conv": "none"},
]


def trained(data, seed=0, classes=3, **settings):
    torch.manual_seed(seed)
    model = NodeModel(8, classes, **{"hidden": 16, "epochs": 6, "seed": seed, "device": "cpu"} | settings)
    return model, fit(model, data)


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("recipe", RECIPES[:-1])
def test_each_recipe_learns(communities, recipe, device):
    model, _ = trained(communities, epochs=30, device=str(device), **recipe)
    assert evaluate(model, communities)["test"]["accuracy"] > 0.9


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_seed_repeats_and_labels_outside_training_change_nothing(communities, recipe):
    first, _ = trained(communities, select="last", **recipe)
    changed = communities.clone()
    changed.y[~changed.train_mask] = 0
    assert_same_weights(first, trained(changed, select="last", **recipe)[0])
    assert not torch.equal(
        predict(first, communities), predict(trained(communities, 1, **recipe)[0], communities)
    )


def test_binary_and_numeric_targets(communities):
    groups = communities.y
    communities.y = groups == 1
    assert evaluate(trained(communities, classes=2, epochs=30)[0], communities)["test"]["roc_auc"] > 0.95
    communities.y = 5000 + 100.0 * groups
    model, _ = trained(communities, classes=1, epochs=80, dropout=0)
    assert evaluate(model, communities)["test"]["rmse"] < 35
    assert float(predict(model, communities).mean()) == pytest.approx(5100, abs=20)


def test_the_best_validation_epoch_is_kept_and_patience_stops(communities):
    communities.y = torch.randint(3, (120,))
    model, history = trained(communities, epochs=500, patience=10)
    assert len(history.loss) == history.best_epoch + 10 < 500
    assert evaluate(model, communities)["validation"]["accuracy"] == pytest.approx(
        max(history.validation_score)
    )


def test_weight_decay_is_per_layer(communities):
    sizes = [
        [
            float(p[-1].detach().norm())
            for p in trained(communities, epochs=80, select="last", weight_decay=decay)[0].layer_parameters()[
                :2
            ]
        ]
        for decay in ([50, 0, 0], [0, 50, 0])
    ]
    assert sizes[0][0] < 0.1 < sizes[0][1] and sizes[1][1] < 0.1 < sizes[1][0]


def test_full_fan_out_trains_as_the_whole_graph_does(communities):
    communities.edge_weight = torch.rand(communities.num_edges)
    models = [
        trained(communities, dropout=0, select="last", **more)[0]
        for more in ({}, {"loader": "neighbor", "fan_out": [-1, -1]})
    ]
    torch.testing.assert_close(*(model.state_dict() for model in models), atol=1e-4, rtol=1e-3)


def test_no_node_sees_its_own_label(communities):
    model, _ = trained(communities, label_inputs=0.5)
    before = predict(model, communities)
    communities.y[7] = (communities.y[7] + 1) % 3
    after = predict(model, communities)
    assert torch.equal(before[7], after[7]) and not torch.equal(before, after)


def test_memory_mapped_features(communities, tmp_path):
    np.save(tmp_path / "x.npy", communities.x.numpy())
    expected, _ = trained(communities, loader="neighbor")
    communities.x = torch.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="c"))
    assert_same_weights(expected, trained(communities, loader="neighbor")[0])


def test_a_layer_that_cannot_use_weights_says_so(communities, caplog):
    plain, _ = trained(communities, conv="max")
    communities.edge_weight = torch.rand(communities.num_edges)
    assert_same_weights(plain, trained(communities, conv="max")[0])
    assert "left out" in caplog.text


@pytest.mark.parametrize("stop_at", [5, 6])
def test_ctrl_c_saves_and_resuming_gives_the_unbroken_result(communities, tmp_path, monkeypatch, stop_at):
    recipe = {"loader": "neighbor", "batch_size": 16, "fan_out": [3, 3], "norm": "batch", "anneal": True}
    expected, history = trained(communities, **recipe)
    loss, calls = NodeTask.loss, []

    def interrupted(task, batch):
        calls.append(None)
        if len(calls) == stop_at:
            signal.raise_signal(signal.SIGINT)
        return loss(task, batch)

    monkeypatch.setattr(NodeTask, "loss", interrupted)
    torch.manual_seed(0)
    with pytest.raises(KeyboardInterrupt):
        fit(NodeModel(8, 3, expected.settings), communities, checkpoint=tmp_path / "c")
    resumed = NodeModel(8, 3, expected.settings)
    assert fit(resumed, communities, checkpoint=tmp_path / "c") == history and len(calls) == 18
    assert_same_weights(expected, resumed)
    communities.x[0, 0] += 1
    with pytest.raises(InputError, match="other settings or data"):
        fit(resumed, communities, checkpoint=tmp_path / "c")


def test_a_checkpoint_that_cannot_be_written_costs_nothing(communities, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    (tmp_path / "file").touch()
    assert len(fit(NodeModel(8, 3, epochs=3), communities, checkpoint=tmp_path / "file" / "c").loss) == 3
    assert "No checkpoint" in caplog.text


@pytest.mark.parametrize(
    "recipe", [{}, {"pair_loss": True}, RECIPES[6], {"label_inputs": 0.5}, {"conv": "attention"}]
)
def test_a_replayable_step_never_waits_for_the_device(communities, recipe):
    """CUDA graphs cannot record such operations; this finds them without a GPU."""
    waits = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags):
                waits.append(operation)
            return operation(*args, **kwargs or {})

    model = NodeModel(
        8, 3, **recipe | {"dropout": 0, "node_dropout": 0}
    )  # on the CPU, dropout reads its seed
    task = task_for(model, communities, model.settings, torch.device("cpu"))
    task.prepare(None)
    task.loss(task.fetch(None, 0)).backward()
    with Watch():
        task.loss(task.fetch(None, 0)).backward()
        task.validate()
    assert task.replayable and not waits


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda data: data.x[3].fill_(torch.nan), {}, "row 3 of x"),
        (lambda data: data.y.fill_(3), {}, "below 3"),
        (lambda data: data.train_mask.fill_(False), {}, "train_mask"),
        (lambda data: None, {"device": "abacus"}, "cannot be used"),
        (lambda data: None, {"dropout": 1.5}, "below 1"),
        (lambda data: None, {"conv": "gcn"}, "one of sum"),
        (lambda data: None, {"weight_decay": [0, 0]}, "one value, or 3"),
        (lambda data: data.x.mul_(1e37), {"conv": "sum"}, "loss became"),
    ],
)
def test_bad_input_is_refused(communities, change, settings, message):
    change(communities)
    with pytest.raises(InputError, match=message):
        trained(communities, **settings)


def rings_and_paths(count):
    graphs = []
    for k in range(count):
        size = 4 + k % 5
        edges = torch.stack([torch.arange(size), torch.arange(1, size + 1) % size])[:, k % 2 :]
        bond = torch.eye(2)[k // 2 % 2].expand(2 * edges.size(1), 2)
        y = torch.tensor([[k % 2, k // 2 % 2 if k % 3 else torch.nan]])
        graphs.append(
            Data(x=torch.ones(size, 1), edge_index=torch.cat([edges, edges.flip(0)], 1), edge_attr=bond, y=y)
        )
    return graphs


@pytest.mark.parametrize("pooling", ["mean", "sum", "max", "all"])
def test_whole_graphs_learn_shape_and_bond_type_whatever_the_batch(pooling, device):
    graphs = rings_and_paths(80)
    data = pc.GraphSet(graphs, [0] * 60 + [1] * 10 + [2] * 10)
    targets = [pc.Target(name, ("no", "yes")) for name in ("path", "bond")]
    model = pc.GraphModel(
        1, targets, edge_dim=2, conv="node-edge", hidden=16, norm="batch", dropout=0, pooling=pooling
    )
    fit(model, data, epochs=25, batch_size=20, device=str(device))
    assert evaluate(model, data)["test"]["roc_auc"] > 0.95
    batch = Batch.from_data_list(graphs).to(device)
    expected = model(batch.x, batch.edge_index, batch.batch, edge_attr=batch.edge_attr).sigmoid().cpu()
    torch.testing.assert_close(predict(model, graphs, batch_size=7), expected, atol=1e-4, rtol=1e-3)


def torchrun(folder, mode):
    worker = Path(__file__).with_name("rank_worker.py")
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    environment = (
        os.environ
        | {"OMP_NUM_THREADS": "1"}
        | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    )
    return subprocess.run(
        [sys.executable, *launch, worker, folder, mode],
        capture_output=True,
        text=True,
        timeout=200,
        env=environment,
    )


def test_two_ranks_share_batches_fail_together_and_resume(communities, tmp_path):
    torch.save(communities.to_dict(), tmp_path / "data.pt")
    killed = torchrun(tmp_path, "die")
    assert killed.returncode != 0 and (tmp_path / "checkpoint").exists() and not list(tmp_path.glob("rank*"))
    done = torchrun(tmp_path, "live")
    assert done.returncode == 0, done.stderr[-3000:]
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    torch.testing.assert_close(first["unbroken"], second["unbroken"], atol=0, rtol=0)
    torch.testing.assert_close(first["unbroken"], first["resumed"], atol=0, rtol=0)
    torch.testing.assert_close(*(torch.load(tmp_path / f"own{rank}.pt") for rank in range(2)), atol=0, rtol=0)
    assert first["steps"] == second["steps"] == 2 * 10  # three batches an epoch
    assert first["accuracy"] > 0.9 and (tmp_path / "run" / "metrics.json").exists()


@pytest.mark.parametrize("teleport", [None, 0, 0.2])
def test_hops_are_appnp_or_the_mean_of_all(communities, teleport):
    x, edges = communities.x, communities.edge_index
    encoder = pc.Encoder(8, conv="none", layers=1, hops=3, teleport=teleport).eval()
    start = encoder.blocks[0].conv(x)
    if teleport is None:
        wanted = (start + sum(APPNP(hops, 0)(start, edges) for hops in (1, 2, 3))) / 4
    else:
        wanted = APPNP(3, teleport)(start, edges)
    torch.testing.assert_close(encoder(x, edges), wanted)


def test_a_setting_that_does_nothing_is_named(communities, caplog):
    fit(
        NodeModel(8, 3, conv="attention", heads=2, fan_out=[2, 2]),
        communities,
        "neighbor",
        epochs=1,
        batch_size=9,
    )
    assert not caplog.text
    fit(NodeModel(8, 3, heads=2), communities, epochs=1, parts=3)
    assert "--heads" in caplog.text and "--parts" in caplog.text
