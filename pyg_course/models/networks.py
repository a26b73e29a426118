"""A model for each kind of task: the encoder and a head."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import global_add_pool, global_max_pool, global_mean_pool

from pyg_course import kernels
from pyg_course.conv.arguments import dense
from pyg_course.conv.linear_map import Linear
from pyg_course.errors import InputError
from pyg_course.graph import Adjacency, Features, GraphLike
from pyg_course.models.blocks import Activation, with_overrides
from pyg_course.models.encoder import Encoder, Inputs
from pyg_course.models.objective import Objective
from pyg_course.settings import Settings
from pyg_course.targets import Target

Targets = int | Target | Sequence[Target]
_POOLS = {"mean": global_mean_pool, "sum": global_add_pool, "max": global_max_pool}


class Output(NamedTuple):
    raw: Tensor  # logits, or standardised numbers
    embedding: Tensor


class Model(nn.Module):
    """Keyword arguments of each model override `settings`, which also tell `fit` how to train it."""

    settings: Settings
    encoder: Encoder
    head: nn.Module

    def __init__(self, in_channels: int, settings: Settings | None, overrides: dict[str, Any]) -> None:
        super().__init__()
        self.in_channels, self.settings = in_channels, with_overrides(settings, overrides)

    @property
    def is_opaque(self) -> bool:
        """Whether it has layers that are not ours, which can only be run on a graph or batch as it stands."""
        return self.encoder.is_opaque

    def takes(self, name: str) -> bool:
        """Whether it reads `edge_index`, `edge_weight` or `edge_attr`."""
        return {"edge_weight": self.encoder.takes_weights, "edge_attr": self.encoder.edge_dim > 0}.get(
            name, True
        )

    def extras(self, data: Data) -> list[str]:
        """The other attributes that it reads."""
        return []

    def encode(self, inputs: Inputs) -> Tensor:
        return self.encoder.encode(inputs)

    def layer_parameters(self) -> list[list[nn.Parameter]]:
        """The parameters of each layer, the stem with the first, and then those of the head."""
        layers = [list(block.parameters()) for block in self.encoder.blocks]
        layers[0] += [p for name, p in self.encoder.named_parameters() if not name.startswith("blocks.")]
        return [*layers, [p for name, p in self.named_parameters() if not name.startswith("encoder.")]]


class Supervised(Model):
    """A model trained on labels."""

    objective: Objective

    def settle(self, y: Tensor | None, sample: Callable[[], Inputs]) -> None:
        """Our models are built with their targets; see `Wrapped`."""

    def _head(self, width: int) -> nn.Module:
        s, out = self.settings, self.objective.width
        if s.head != "mlp":
            return Linear(width, out)
        return nn.Sequential(
            Linear(width, s.hidden), Activation(s.hidden, "none", s.dropout), Linear(s.hidden, out)
        )


class NodeModel(Supervised):
    """Predicts classes or numbers for each node. `targets` is a class count, 1 for a number, or `Target`s.

    `forward` returns logits; two classes have a single one. The embedding is the signed vector that
    the pair loss acts on: the logits if there is one target with over two classes, else the encoder's output.
    """

    def __init__(
        self,
        in_channels: int,
        targets: Targets,
        settings: Settings | None = None,
        edge_dim: int = 0,
        **overrides: Any,
    ) -> None:
        super().__init__(in_channels, settings, overrides)
        self.objective, s = Objective(targets), self.settings
        self.reads_labels = s.label_inputs > 0
        width = in_channels + sum(self.objective.input_widths) * self.reads_labels
        # The residual layer ends in an activation, so it cannot give logits itself.
        headless = s.head == "none" and s.conv != "residual"
        self.encoder = Encoder(width, self.objective.width if headless else None, s, edge_dim)
        width = self.encoder.out_channels
        if headless and width != self.objective.width:
            raise InputError(
                f"the last layer has {width} outputs for {self.objective.width}; leave head at 'linear'"
            )
        self.head = (
            nn.Identity()
            if headless
            else nn.Sequential(Activation(width, s.norm, s.dropout), self._head(width))
        )

    def forward(
        self,
        x: Features,
        edge_index: GraphLike,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        return self.head(self.encoder(x, edge_index, edge_weight, edge_attr))

    def finish(self, encoded: Tensor) -> Output:
        raw = self.head(encoded)
        return Output(raw, raw if self.objective.one_multiclass else encoded)

    def with_labels(self, x: Features, shown: Tensor) -> Tensor:
        """The input of a model that `reads_labels`; `shown` is NaN where a label is hidden."""
        return torch.cat([dense(x), self.objective.as_inputs(shown).to(x.dtype)], dim=1)


class GraphModel(Supervised):
    """Predicts classes or numbers for each graph of a batch, from its pooled nodes."""

    def __init__(
        self,
        in_channels: int,
        targets: Targets,
        settings: Settings | None = None,
        edge_dim: int = 0,
        **overrides: Any,
    ) -> None:
        super().__init__(in_channels, settings, overrides)
        self.objective, s = Objective(targets), self.settings
        self.encoder = Encoder(in_channels, None, s, edge_dim)
        self.activation = Activation(self.encoder.out_channels, s.norm, s.dropout)
        self.pools = list(_POOLS) if s.pooling == "all" else [s.pooling]
        self.head = self._head(self.encoder.out_channels * len(self.pools))

    def forward(
        self,
        x: Features,
        edge_index: GraphLike,
        batch: Tensor | None = None,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        return self.outputs(Inputs.of(x, edge_index, edge_weight, edge_attr)._replace(batch=batch)).raw

    def outputs(self, inputs: Inputs) -> Output:
        h = self.activation(self.encoder.encode(inputs))
        pooled = [_POOLS[name](h, inputs.batch) for name in self.pools]
        if len(pooled) > 1:
            pooled[1] = pooled[1] / 20  # brings the sum over a typical molecule to the scale of the others
        embedding = torch.cat(pooled, dim=-1)
        return Output(self.head(embedding), embedding)


class PairModel(Model):
    """Gives each node a vector whose dot products say which nodes belong together."""

    def __init__(
        self, in_channels: int, settings: Settings | None = None, edge_dim: int = 0, **overrides: Any
    ) -> None:
        super().__init__(in_channels, settings, overrides)
        self.encoder = Encoder(in_channels, None, self.settings, edge_dim)

    def forward(
        self,
        x: Features,
        edge_index: GraphLike,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        return self.finish(self.encoder(x, edge_index, edge_weight, edge_attr)).embedding

    def finish(self, encoded: Tensor) -> Output:
        return Output(encoded, encoded)


class LinkModel(PairModel):
    """The probability of an edge between i and j is σ(hᵢ · hⱼ). `forward` returns H."""

    @staticmethod
    def logits(h: Tensor, pairs: Tensor | Adjacency) -> Tensor:
        """hᵢ · hⱼ for each column of `pairs`."""
        graph = (
            pairs
            if isinstance(pairs, Adjacency)
            else Adjacency.from_edges(pairs.to(h.device), len(h), copy=False)
        )
        if kernels.has_kernels(h):
            return kernels.edge_dot(h, *graph.rows_for(h))
        return (h[graph.edge_index[0]] * h[graph.edge_index[1]]).sum(1)


class EmbeddingModel(PairModel):
    """Unit vectors, learned without labels, that are close for neighbours and apart for random pairs."""

    def finish(self, encoded: Tensor) -> Output:
        unit = encoded / encoded.norm(dim=1, keepdim=True).clamp(min=1e-6)
        return Output(unit, unit)
