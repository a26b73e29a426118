"""What each of two ranks does in `test_training.py`."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCN

import pyg_course as pc
from pyg_course.tasks.node_task import NodeTask
from pyg_course.training import loop

folder, dies, rank = Path(sys.argv[1]), sys.argv[2] == "die", os.environ["RANK"]
data, steps, loss = Data(**torch.load(folder / "data.pt")), [], NodeTask.loss
loop.CHECKPOINT_SECONDS = 0


def counted(task, batch):
    steps.append(None)
    if dies and rank == "1" and len(steps) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
    return loss(task, batch)


def train(checkpoint):
    torch.manual_seed(0)
    steps.clear()
    model = pc.NodeModel(8, 3, loader="neighbor", batch_size=16, epochs=10, device="cpu")
    pc.fit(model, data, checkpoint=checkpoint)
    return model


NodeTask.loss = counted
resumed, unbroken = train(folder / "checkpoint"), train(None)
found = {"resumed": resumed.state_dict(), "unbroken": unbroken.state_dict(), "steps": len(steps)}
torch.save(found | {"accuracy": pc.evaluate(unbroken, data)["test"]["accuracy"]}, folder / f"rank{rank}.pt")
torch.manual_seed(int(rank))
own = GCN(8, 8, 2, 3)  # each rank starts from other weights
pc.fit(own, data, "neighbor", batch_size=16, epochs=10, device="cpu")
torch.save(own.state_dict(), folder / f"own{rank}.pt")
pc.run_nodes(data, out=str(folder / "run"), loader="cluster", epochs=2, plots=False, device="cpu")
