"""`fit`."""

import logging
import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.loader import LinkLoader, NodeLoader
from tqdm import tqdm

from pyg_course.errors import InputError
from pyg_course.interrupts import deferred_interrupt
from pyg_course.messages import in_notebook
from pyg_course.models import Model
from pyg_course.settings import NETWORK, Settings, warn_if_idle
from pyg_course.tasks import Task, settings_of, task_for
from pyg_course.training import progress as checkpoints
from pyg_course.training.devices import Replayed, choose_device, from_first_rank, join_ranks, rank
from pyg_course.training.progress import History, Progress

log = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 10.0
_COLLAPSED = 1e-3  # their spread, as a share of their size


def fit(
    model: nn.Module,
    data: Any,
    loader: Any = None,
    *,
    settings: Settings | None = None,
    checkpoint: str | Path | None = None,
    progress: bool | None = None,
    after_epoch: Callable[[], Any] | None = None,
    **overrides: Any,
) -> History:
    """Train `model` as its settings say, and leave it in eval mode with the weights of the chosen epoch.

    Args:
        model: One of ours, or any module. That is called as `model(x, edge_index)` on one `Data`, and with
            `batch` too on many graphs. `y` and the width of its output say what it predicts.
        data: For a `NodeModel`, a `Data` with `y`, `train_mask` and, to choose the epoch, `val_mask`. For
            a `LinkModel`, what `split_links` returns. For an `EmbeddingModel`, a `Data`. For a
            `GraphModel`, a `GraphSet` or a list of graphs.
        loader: A neighbour or cluster loader over `data`, ours or PyG's, or the name of one to build.
        settings: How to train a module of your own. Our models bring theirs.
        checkpoint: A file that is kept up to date. If it exists, training goes on from there.
        progress: Whether to show a progress bar; by default, only on a terminal or in a notebook.
        after_epoch: Called after each epoch, for instance to record predictions.
        overrides: Training settings, such as `epochs=50`.
    """
    if isinstance(loader, str):
        loader, overrides = None, overrides | {"loader": loader}
    if isinstance(loader, LinkLoader):
        raise InputError(
            "fit draws its own pairs, so give it loader='neighbor'; link batches are for your loop"
        )
    built = settings_of(model)
    settings = replace(
        built if isinstance(model, Model) else built.with_training(settings or built), **overrides
    )
    if changed := [name for name in NETWORK if getattr(settings, name) != getattr(built, name)]:
        raise InputError(f"{', '.join(changed)} must be given when the model is built, not to fit")
    warn_if_idle(overrides, [settings])
    if loader is not None and not isinstance(model, Model):
        settings = replace(settings, loader="neighbor" if isinstance(loader, NodeLoader) else "cluster")
    device = choose_device(settings.device, model)
    with _own_random_state(device):
        _seed(device, settings.seed)
        task = task_for(model.to(device), data, settings, device, trains=True)
        task.prepare(loader)
        trainer = _Trainer(task, None if checkpoint is None else Path(checkpoint))
        trainer.run(False if rank() else progress, after_epoch)
        _warn_if_collapsed(task)
    task.release()
    return trainer.progress.history


def _warn_if_collapsed(task: Task) -> None:
    """Judged on one training batch, or on the whole graph if that is the batch."""
    with torch.no_grad():
        points = task.embed(task.fetch(task.plan(1)[0], 0)).float()
    if len(points) > 1 and (points - points.mean(0)).norm() <= _COLLAPSED * points.norm():
        log.warning(
            "All embeddings have collapsed to one point, so the model tells nothing apart. Check that the "
            "features differ, or try fewer layers, a lower lr or less weight decay."
        )


def _own_random_state(device: torch.device) -> AbstractContextManager[Any]:
    if device.type in ("cuda", "mps"):
        return torch.random.fork_rng([device], device_type=device.type)
    return torch.random.fork_rng([])


def _seed(device: torch.device, *key: int) -> None:
    seed = _mix(*key)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def _mix(*key: int) -> int:
    return hash(key) % 2**62  # a tuple of integers hashes alike in every process


class _Loss(nn.Module):
    """The whole loss as one forward pass, which is what DistributedDataParallel tracks."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.model, self.task = task.model, task

    def forward(self, boxed: Callable[[], Any]) -> Tensor:
        """The batch comes in a function, which DistributedDataParallel does not try to take apart."""
        return self.task.loss(boxed())


def _optimizer(model: Model, settings: Settings, device: torch.device, replayed: bool) -> torch.optim.Adam:
    groups: dict[float, list[nn.Parameter]] = defaultdict(list)
    decays = settings.decays + settings.decays[-1:]
    for decay, parameters in zip(decays, model.layer_parameters(), strict=False):
        groups[decay] += parameters
    if not any(parameter.requires_grad for parameters in groups.values() for parameter in parameters):
        raise InputError("the model has no parameter to learn")
    return torch.optim.Adam(
        [{"params": parameters, "weight_decay": decay} for decay, parameters in groups.items() if parameters],
        settings.lr,
        fused=device.type in ("cpu", "cuda"),
        capturable=replayed,
    )


class _Trainer:
    def __init__(self, task: Task, path: Path | None) -> None:
        self.task, self.path, self.model, self.settings, self.device = (
            task,
            path,
            task.model,
            task.settings,
            task.device,
        )
        self.ranks, self.rank = join_ranks(self.device), rank()
        can_replay = self.device.type == "cuda" and task.replayable and self.ranks == 1
        replayed = can_replay and self.settings.replay and not self.settings.anneal
        self.wrap: Callable[..., Any] = Replayed if replayed else lambda function: function
        self.validate = self.wrap(task.validate)
        self.optimizer = _optimizer(self.model, self.settings, self.device, replayed)
        self.weights = list(self.model.state_dict().values())
        self.best = [value.clone() for value in self.weights]
        self.progress, self.saved_at = Progress(), time.monotonic()
        if path is not None:
            self.identity = repr((self.settings, self.ranks, task.fingerprint()))
            if packed := from_first_rank(path.read_bytes() if self.rank == 0 and path.exists() else None):
                self.progress = checkpoints.unpack(
                    packed, path, self.model, self.optimizer, self.best, self.identity
                )
        self.loss: Any = _Loss(task)
        if self.ranks > 1:
            self.loss = nn.parallel.DistributedDataParallel(self.loss, find_unused_parameters=True)

    def run(self, show: bool | None, after_epoch: Callable[[], Any] | None) -> None:
        history, hide = self.progress.history, None if show is None else not show
        step = self.wrap(self._step)  # not kept on self, where the cycle would hold the data after `fit`
        shown: dict[str, Any] = {"disable": hide}
        if in_notebook():  # which is no terminal, and shows stderr as an alarm
            shown = {"disable": bool(hide), "file": sys.stdout, "delay": 1, "mininterval": 0.5}
        bar = tqdm(total=self.settings.epochs, initial=len(history.loss), unit="epoch", leave=False, **shown)
        with bar, deferred_interrupt(self.path is not None) as self.interrupted:
            while not self.progress.finished:
                epoch = len(history.loss) + 1
                self._train_epoch(epoch, step)
                self.progress.finished = self._judge(epoch)
                self._maybe_save(force=self.progress.finished)
                if after_epoch is not None:
                    after_epoch()
                bar.set_postfix_str(f"loss {history.loss[-1]:.4f}", refresh=False)
                bar.update()
        if self.task.has_validation and self.settings.select == "best":
            torch._foreach_copy_(self.weights, self.best)
        self.optimizer.zero_grad()
        self.model.eval()

    def _train_epoch(self, epoch: int, take_step: Callable[[Any, float], Tensor]) -> None:
        s, progress = self.settings, self.progress
        self.model.train()
        if s.anneal:
            for group in self.optimizer.param_groups:
                group["lr"] = s.lr * (1 + math.cos(math.pi * (epoch - 1) / s.epochs)) / 2
        _seed(self.device, s.seed, epoch)
        plan = self.task.plan(epoch)
        steps = math.ceil(len(plan) / self.ranks)
        # A rank with no batch left repeats one at no weight, so that all take the same number of steps.
        numbers = [step * self.ranks + self.rank for step in range(progress.step, steps)]
        total: Any = progress.loss_sum
        for number, batch in zip(numbers, self._batches(plan, numbers, epoch), strict=True):
            working = min(self.ranks, len(plan) - progress.step * self.ranks)
            total = total + take_step(batch, self.ranks / working * (number < len(plan)))
            progress.step += 1
            if progress.step < steps:
                self._maybe_save(loss_sum=total)
        progress.history.loss.append(from_first_rank(float(total) / steps))
        progress.step, progress.loss_sum = 0, 0.0
        if not math.isfinite(progress.history.loss[-1]):
            raise InputError(
                f"the loss became {progress.history.loss[-1]} in epoch {epoch}; lower lr, or scale the features"
            )

    def _batches(self, plan: Any, numbers: list[int], epoch: int) -> Iterator[Any]:
        """Each batch and its step are seeded from the seed, the epoch and its number, so a run can resume anywhere."""

        def fetch(number: int) -> Any:
            return self.task.fetch(plan[number % len(plan)], _mix(self.settings.seed, epoch, number, 1))

        if not self.task.prefetches or self.device.type == "mps":  # which two threads must not use at once
            for number in numbers:
                _seed(self.device, self.settings.seed, epoch, number)
                yield fetch(number)
            return
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(fetch, numbers[0])
            for number, following in zip(numbers, [*numbers[1:], None], strict=True):
                batch = coming.result()
                coming = coming if following is None else thread.submit(fetch, following)
                _seed(self.device, self.settings.seed, epoch, number)
                yield batch

    def _step(self, batch: Any, share: float) -> Tensor:
        self.optimizer.zero_grad()  # to None, which also drops those that a failed capture never computed
        loss = self.loss(lambda: batch)
        (loss if share == 1 else loss * share).backward()
        self.optimizer.step()
        return loss.detach()

    def _judge(self, epoch: int) -> bool:
        """Validate if it is time, remember the best weights, and say whether to stop."""
        s, history = self.settings, self.progress.history
        if not self.task.has_validation or s.select == "last":
            history.best_epoch = epoch
        if self.task.has_validation and (epoch % s.validate_every == 0 or epoch == s.epochs):
            self.model.eval()
            with torch.no_grad():
                score, loss = from_first_rank(self.validate().tolist())
            history.validated.append(epoch)
            history.validation_score.append(
                -loss if math.isnan(score) else score
            )  # one class alone has no AUC
            history.validation_loss.append(loss)
            if s.select == "best" and history.last_is_best():
                history.best_epoch = epoch
                torch._foreach_copy_(self.best, self.weights)
            if s.patience and epoch - history.best_epoch >= s.patience:
                return True
        return epoch == s.epochs

    def _maybe_save(self, force: bool = False, loss_sum: Any = 0.0) -> None:
        stop = self.interrupted.is_set()
        if (
            self.path is not None
            and self.rank == 0
            and (force or stop or time.monotonic() - self.saved_at > CHECKPOINT_SECONDS)
        ):
            self.progress.loss_sum = float(loss_sum)
            try:
                checkpoints.save(
                    self.path,
                    checkpoints.pack(self.model, self.optimizer, self.best, self.progress, self.identity),
                )
            except OSError as error:
                log.warning(
                    "No checkpoint was written to %s (%s); training goes on.", self.path, error.strerror
                )
            self.saved_at = time.monotonic()
        if stop:
            raise KeyboardInterrupt
