"""How far a training run has come, in a form that survives a kill."""

import json
from bisect import bisect_left
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from pyg_course.errors import InputError
from pyg_course.files import atomically


@dataclass
class History:
    """What `fit` returns. Epochs count from 1."""

    loss: list[float] = field(default_factory=list)  # mean training loss of each epoch
    validated: list[int] = field(default_factory=list)  # the epochs that the next two lists belong to
    validation_score: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best_epoch: int = 0  # the epoch whose weights the model ends with

    def last_is_best(self) -> bool:
        if not self.best_epoch:
            return True
        best = bisect_left(self.validated, self.best_epoch)
        return (self.validation_score[-1], -self.validation_loss[-1]) > (
            self.validation_score[best],
            -self.validation_loss[best],
        )


@dataclass
class Progress:
    history: History = field(default_factory=History)
    step: int = 0  # steps done in the current epoch
    loss_sum: float = 0.0  # over those steps
    finished: bool = False


def pack(
    model: nn.Module, optimizer: torch.optim.Optimizer, best: list[Tensor], progress: Progress, run: str
) -> bytes:
    """`run` identifies the settings and the data, so that no other run resumes from this."""
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    tensors |= {f"best/{k}": value for k, value in enumerate(best)}
    for k, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{k}/{name}": value for name, value in moments.items()}
    tensors["about"] = torch.frombuffer(
        bytearray(json.dumps([run, asdict(progress)]).encode()), dtype=torch.uint8
    )
    return safetensors.torch.save({name: value.cpu().contiguous().clone() for name, value in tensors.items()})


def save(path: Path, packed: bytes) -> None:
    with atomically(path) as temporary:
        temporary.write_bytes(packed)


def unpack(
    packed: bytes,
    path: Path,
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    best: list[Tensor],
    run: str,
) -> Progress:
    try:
        tensors = safetensors.torch.load(packed)
        saved_run, saved = json.loads(tensors["about"].numpy().tobytes())
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}); delete it to train again") from error
    shapes = {f"model/{name}": value.shape for name, value in model.state_dict().items()}
    if saved_run != run or shapes != {
        name: v.shape for name, v in tensors.items() if name.startswith("model/")
    }:
        raise InputError(
            f"{path} comes from other settings or data; repeat the first command, or start afresh"
        )
    model.load_state_dict({name: tensors[f"model/{name}"] for name in model.state_dict()})
    for k, value in enumerate(best):
        value.copy_(tensors[f"best/{k}"])
    state = optimizer.state_dict()
    for name, value in tensors.items():
        if name.startswith("optimizer/"):
            _, number, moment = name.split("/")
            state["state"].setdefault(int(number), {})[moment] = value.clone()
    optimizer.load_state_dict(state)
    return Progress(History(**saved.pop("history")), **saved)
