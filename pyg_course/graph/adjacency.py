"""A graph checked and compressed once, for every layer and epoch that uses it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_course import kernels
from pyg_course.graph.degrees import Degrees, WholeGraph
from pyg_course.graph.formats import checked_index, checked_weight, is_matrix, matrix_edges
from pyg_course.graph.sampled_index import SampledIndex
from pyg_course.kernels import Coefficients, Rows, compress
from pyg_course.kernels.rows import wants_gradient

T = TypeVar("T")


class Adjacency:
    """The matrix A, where `A[i, j]` is the weight of the edge from sender j to receiver i.

    Build it with `from_edges` or `from_data`, and pass it to layers in place of `edge_index`.
    It keeps what it derives, so build a new one when the edges or weights change. Weights
    that require a gradient are the exception: they are read afresh at each call.
    """

    def __init__(
        self,
        edge_index: Tensor,
        edge_weight: Tensor | None,
        size: tuple[int, int],
        whole: WholeGraph | None = None,
        incoming: Rows | None = None,
    ) -> None:
        self.edge_index, self.edge_weight, self.whole = edge_index, edge_weight, whole
        self.num_senders, self.num_receivers = size
        self.num_edges = edge_index.size(1)
        self.incoming = (
            compress(edge_index[1], edge_index[0], size[1], size[0]) if incoming is None else incoming
        )
        self._outgoing: Rows | None = None
        self._derived: dict[Hashable, Any] = {}

    @staticmethod
    def from_edges(
        edge_index: Any, num_nodes: int | tuple[int, int], edge_weight: Tensor | None = None
    ) -> "Adjacency":
        """From any format that a layer takes. `num_nodes` is (senders, receivers) for a bipartite graph."""
        size = num_nodes if isinstance(num_nodes, tuple) else (num_nodes, num_nodes)
        whole = edge_index.whole if isinstance(edge_index, SampledIndex) else None
        if is_matrix(edge_index):
            edge_index, values, found = matrix_edges(edge_index)
            if found != size:
                raise ValueError(
                    f"the sparse matrix must be {size[1]} × {size[0]}, not {found[1]} × {found[0]}"
                )
            if edge_weight is not None:
                raise ValueError("a sparse matrix holds its own weights; put edge_weight in its values")
            edge_weight = values
        if whole is not None and whole.table.size(0) < max(size):
            raise ValueError(
                f"this batch has {whole.table.size(0)} nodes, but the features have {max(size)} rows"
            )
        edge_index = checked_index(edge_index)
        return Adjacency(edge_index, checked_weight(edge_weight, edge_index), size, whole)

    @staticmethod
    def from_data(data: Data) -> "Adjacency":
        """From a graph or a batch, with its `edge_weight`. Our loaders' batches bring their degrees."""
        edges = data.adj_t if data.edge_index is None and "adj_t" in data else data.edge_index
        return Adjacency.from_edges(edges, data.num_nodes, data.edge_weight)

    def __repr__(self) -> str:
        return f"Adjacency({self.num_receivers} × {self.num_senders}, edges={self.num_edges})"

    def to(self, device: Any) -> "Adjacency":
        edge_index = self.edge_index.to(device)
        if edge_index is self.edge_index:
            return self
        weight, whole = (None if part is None else part.to(device) for part in (self.edge_weight, self.whole))
        return Adjacency(edge_index, weight, (self.num_senders, self.num_receivers), whole)  # type: ignore[arg-type]

    def with_weight(self, edge_weight: Tensor | None) -> "Adjacency":
        """The same edges under other weights, without sorting them again."""
        weight, size = checked_weight(edge_weight, self.edge_index), (self.num_senders, self.num_receivers)
        graph = Adjacency(self.edge_index, weight, size, self.whole, self.incoming)
        graph._outgoing = self.outgoing if torch.is_grad_enabled() else self._outgoing
        return graph

    def trim(self, num_senders: int, num_receivers: int, num_edges: int) -> "Adjacency":
        """The first `num_edges` edges of a sampled batch: those that its first receivers need."""
        weight = None if self.edge_weight is None else self.edge_weight[:num_edges]
        whole = None if self.whole is None else self.whole.first_edges(num_edges)
        return Adjacency(self.edge_index[:, :num_edges], weight, (num_senders, num_receivers), whole)

    @property
    def outgoing(self) -> Rows:
        if self._outgoing is None:
            senders, receivers = self.edge_index[0], self.edge_index[1]
            self._outgoing = compress(senders, receivers, self.num_senders, self.num_receivers)
        return self._outgoing

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, kept for later calls unless it depends on weights that are being learned."""
        if key in self._derived:
            return self._derived[key]
        value = compute()
        learned = self.edge_weight is not None and self.edge_weight.requires_grad
        if not learned and (torch.compiler.is_compiling() or not torch.is_inference_mode_enabled()):
            self._derived[key] = value
        return value

    def own_degrees(self) -> Degrees:
        """Of the receivers, counting only the edges that are here."""
        return Degrees.of(self.edge_index, self.edge_weight, self.incoming.ptr.diff())

    def whole_degrees(self) -> Degrees | None:
        """Of the senders in the graph that this batch was cut from, where they are known."""
        return None if self.whole is None else self.whole.degrees(self.edge_weight, self.num_senders)

    def upscale(self, dtype: torch.dtype) -> Tensor | None:
        """For a batch, each receiver's edges in the whole graph over its edges here; it unbiases sums."""
        if self.whole is None:
            return None
        edges_in = self.whole.table[: self.num_receivers, 0]
        return edges_in.to(torch.promote_types(dtype, edges_in.dtype)) / self.incoming.ptr.diff().clamp(min=1)

    def rows_for(self, x: Tensor, *others: Tensor) -> tuple[Rows, Rows]:
        """Both directions for a kernel on `x`; the second is built only if a gradient will need it."""
        if x.dim() != 2 or x.size(0) != self.num_senders:
            raise ValueError(f"the graph has {self.num_senders} nodes, but x has shape {list(x.shape)}")
        if x.device != self.edge_index.device:
            raise ValueError(f"x is on {x.device}, but the graph is on {self.edge_index.device}")
        return self.incoming, self.outgoing if wants_gradient(x, *others) else self.incoming

    def sum(self, x: Tensor, by: Coefficients, bias: Tensor | None = None) -> Tensor:
        """The fused weighted sum that `by` describes."""
        return kernels.weighted_sum(x, *self.rows_for(x), self.edge_index, by, bias)


GraphLike: TypeAlias = Tensor | Adjacency | Any  # Any: torch_sparse's SparseTensor, which is optional
