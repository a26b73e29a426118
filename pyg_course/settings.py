"""Every setting of a network and its training. Imports nothing heavy, because `--help` shows it."""

import dataclasses
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal, get_args, get_origin

from pyg_course.errors import InputError

log = logging.getLogger(__name__)
Conv = Literal[
    "sum",
    "diagonal",
    "self-weight",
    "residual",
    "mean",
    "kipf",
    "max",
    "min",
    "attention",
    "node-edge",
    "none",
]
MAX_DEPTH = 1000
_RATES = ("dropout", "input_dropout", "node_dropout", "attention_dropout", "label_inputs", "hidden_edges")
_POSITIVE = ("layers", "hidden", "heads", "epochs", "lr", "batch_size", "parts", "parts_per_batch", "views",
             "temperature", "validate_every", "consistency_ramp")  # fmt: skip
_NOT_NEGATIVE = ("hops", "patience", "seed", "unit_length", "consistency", "pair_weight", "label_weight")
_TASKS = {
    "head": "nodes graphs",
    "pooling": "graphs",
    "select patience validate_every": "nodes links graphs",
    "label_weight": "nodes",
    "margin": "cluster",
    "hidden_edges": "links cluster",
}


@dataclass(frozen=True)
class Architecture:
    """The network.

    Args:
        conv: The layer; "none" is a linear map that ignores the graph.
        layers: Number of layers.
        hidden: Their width.
        heads: Attention heads, which share that width.
        aggr: Aggregation of the self-weight layer.
        self_loops: Where the Kipf layer adds I.
        combine: How the residual layer joins a node to its neighbours.
        update: Whether the node-edge layer updates edges after nodes or with them.
        stem: Start with a linear map to the hidden width.
        norm: Normalisation before each activation.
        mlp: Follow each layer with an activation and one more linear map.
        skip: Add each layer's input to its output.
        hops: Weight-free Kipf hops after the layers.
        teleport: Share of the starting vector mixed back in at each hop; without it, the hops are averaged.
        unit_length: Scale each vector to this length before the hops; 0 leaves it alone.
        head: What follows the encoder in a predictor; with "none" its last layer gives the outputs.
        pooling: How a whole graph's nodes become one vector.
        dropout: Dropout after each activation.
        input_dropout: Dropout on the input features.
        node_dropout: Share of nodes whose input is blanked at each step.
        attention_dropout: Dropout on attention weights.
        label_inputs: Share of training labels shown as inputs at each step; the others are predicted.
    """

    conv: Conv = "kipf"
    layers: int = 2
    hidden: int = 64
    heads: int = 1
    aggr: Literal["sum", "mean", "max", "min"] = "sum"
    self_loops: Literal["before", "after", "both"] = "before"
    combine: Literal["concat", "sum", "max"] = "concat"
    update: Literal["alternating", "simultaneous"] = "alternating"
    stem: bool = False
    norm: Literal["none", "layer", "batch"] = "none"
    mlp: bool = False
    skip: bool = False
    hops: int = 0
    teleport: float | None = None
    unit_length: float = 0.0
    head: Literal["none", "linear", "mlp"] = "linear"
    pooling: Literal["mean", "sum", "max", "all"] = "mean"
    dropout: float = 0.5
    input_dropout: float = 0.0
    node_dropout: float = 0.0
    attention_dropout: float = 0.0
    label_inputs: float = 0.0


@dataclass(frozen=True)
class Schedule:
    """The optimiser, and which epoch is kept.

    Args:
        epochs: Most passes over the training data.
        lr: Adam's learning rate.
        anneal: Lower the learning rate to zero along a cosine.
        weight_decay: One value, or one for each layer and then one for the head.
        select: Keep the weights of the best validation epoch, or of the last.
        patience: Stop after this many epochs with no better validation score; 0 never stops early.
        validate_every: Epochs between validations.
    """

    epochs: int = 200
    lr: float = 0.01
    anneal: bool = False
    weight_decay: float | list[float] = 0.0
    select: Literal["best", "last"] = "best"
    patience: int = 0
    validate_every: int = 1


@dataclass(frozen=True)
class Losses:
    """What is minimised.

    Args:
        pair_loss: Add the pair loss on the training nodes' embeddings.
        pair_form: A true dot product, or log-sigmoid per coordinate of the log-probabilities.
        pair_weight: Weight of the pair loss.
        label_weight: Weight of the loss on labels.
        consistency: Weight of the loss that makes noisy passes agree on every node.
        consistency_ramp: Epochs over which that weight rises from zero, so that it does not lock in early guesses.
        views: Noisy passes per step for that loss.
        temperature: Sharpens the mean prediction in the consistency loss; for embeddings, divides the cosine.
        margin: For embeddings, the cosine at which a pair is as likely an edge as not.
        hidden_edges: For links and embeddings, the share of edges hidden from the layers and predicted.
    """

    pair_loss: bool = False
    pair_form: Literal["dot", "coordinate"] = "dot"
    pair_weight: float = 0.1
    label_weight: float = 1.0
    consistency: float = 0.0
    consistency_ramp: int = 1
    views: int = 2
    temperature: float = 0.5
    margin: float = 0.0
    hidden_edges: float = 0.0


@dataclass(frozen=True)
class Batches:
    """How the data is cut into batches.

    Args:
        loader: Train on the whole graph, on sampled neighbourhoods or on parts of a partition.
        fan_out: Neighbours sampled at each hop, -1 for all; by default 10 at each.
        batch_size: Seed nodes or graphs in a batch.
        parts: Parts of the partition.
        parts_per_batch: Parts joined into one batch.
    """

    loader: Literal["full", "neighbor", "cluster"] = "full"
    fan_out: list[int] | None = None
    batch_size: int = 128
    parts: int = 8
    parts_per_batch: int = 4


@dataclass(frozen=True)
class Machine:
    """Chance and hardware.

    Args:
        seed: Seed of the first run.
        device: auto (a GPU that works, if there is one), cpu, cuda, cuda:1, mps, ...
        replay: On an NVIDIA GPU, replay the steps of full-batch node training as a CUDA graph.
    """

    seed: int = 0
    device: str = "auto"
    # A checkpoint knows its settings by their repr, and a run may resume with this one changed.
    replay: bool = dataclasses.field(default=True, repr=False)


GROUPS = (Architecture, Schedule, Losses, Batches, Machine)
NETWORK = tuple(field.name for field in fields(Architecture))


@dataclass(frozen=True)
class Settings(Machine, Batches, Losses, Schedule, Architecture):
    """A network and how to train it: the fields of all five groups, each of which describes its own."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if get_origin(field.type) is Literal and not (field.name == "conv" and callable(self.conv)):
                choices = get_args(field.type)
                self._require(
                    field.name, getattr(self, field.name) in choices, f"one of {', '.join(choices)}"
                )
        for name in _RATES:
            self._require(name, 0 <= getattr(self, name) < 1, "at least 0 and below 1")
        for name in _POSITIVE:
            self._require(name, 0 < getattr(self, name) < math.inf, "above 0")
        for name in _NOT_NEGATIVE:
            self._require(name, 0 <= getattr(self, name) < math.inf, "0 or more")
        for name in ("layers", "hops"):
            self._require(name, getattr(self, name) <= MAX_DEPTH, f"at most {MAX_DEPTH}")
        self._require("teleport", self.teleport is None or 0 <= self.teleport <= 1, "between 0 and 1")
        self._require(
            "hidden", self.conv != "attention" or self.hidden % self.heads == 0, "a multiple of heads"
        )
        slots = self.layers + (self.head != "none")
        self._require(
            "weight_decay", len(self.decays) >= slots, f"one value, or {slots}: the layers, then the head"
        )
        self._require("weight_decay", min(self.decays) >= 0, "0 or more")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{name} is {getattr(self, name)!r}, but must be {rule}")

    @property
    def decays(self) -> list[float]:
        """The weight decay of each layer, and then of the head."""
        given = self.weight_decay
        return list(given) if isinstance(given, list | tuple) else [given] * (self.layers + 1)

    @property
    def depth(self) -> int:
        """How many edges away a node's output can see."""
        return self.hops + (0 if self.conv == "none" else self.layers)

    @property
    def updates_edges(self) -> bool:
        """Whether the layers keep a state for each edge, and so need the whole graph and take `edge_attr`."""
        return self.conv == "node-edge"

    def with_training(self, other: "Settings") -> "Settings":
        """This network, trained as `other` says."""
        return replace(other, **{name: getattr(self, name) for name in NETWORK})

    def uses(self, name: str, task: str | None) -> bool:
        """Whether the setting has any effect. `task` is a command's name, or None if that is not known."""

        conditions = {
            "heads attention_dropout": self.conv == "attention",
            "aggr": self.conv == "self-weight",
            "self_loops": self.conv == "kipf",
            "combine": self.conv == "residual",
            "update": self.updates_edges,
            "teleport": self.hops > 0,
            "pair_form pair_weight": self.pair_loss,
            "consistency_ramp views": self.consistency > 0,
            "temperature": self.consistency > 0 or task in (None, "cluster"),
            "fan_out": self.loader == "neighbor",
            "batch_size": self.loader == "neighbor" or task in (None, "graphs"),
            "parts parts_per_batch": self.loader == "cluster",
        }
        holds = all(holds for names, holds in conditions.items() if name in names.split())
        return holds and self.may_use(name, task)

    @staticmethod
    def may_use(name: str, task: str | None) -> bool:
        """Whether the setting can have an effect in that command, whatever the others are."""
        return task in (None, "demo") or all(
            task in tasks.split() for names, tasks in _TASKS.items() if name in names.split()
        )


def warn_if_idle(given: Iterable[str], networks: Sequence[Settings], task: str | None = None) -> None:
    """Name the settings that the user gave and that none of the networks uses."""
    if idle := sorted(name for name in given if not any(each.uses(name, task) for each in networks)):
        log.warning(
            "Without effect for this layer, task or loader: %s.",
            ", ".join(f"{name} (--{name.replace('_', '-')})" for name in idle),
        )
