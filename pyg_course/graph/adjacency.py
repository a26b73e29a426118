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
from pyg_course.kernels import Coefficients, Rows, compress, is_transformed, reference
from pyg_course.kernels.rows import wants_gradient

T = TypeVar("T")


class Adjacency:
    """The matrix A, where `A[i, j]` is the weight of the edge from sender j to receiver i.

    Build it with `from_edges` or `from_data`, and pass it to layers in place of `edge_index`. It holds a
    copy of the graph, which later edits of the tensors do not change. Learned weights are the exception:
    a `Parameter`, or a tensor from the time that it needs a gradient, is read afresh at each call.
    """

    def __init__(
        self,
        edge_index: Tensor,
        edge_weight: Tensor | None,
        size: tuple[int, int],
        whole: WholeGraph | None = None,
        incoming: Rows | None = None,
    ) -> None:
        self.edge_index, self.whole = edge_index, whole
        self.num_senders, self.num_receivers = size
        self.num_edges = edge_index.size(1)
        self._given, self._weight = edge_weight, checked_weight(edge_weight, edge_index)
        self._is_learned = isinstance(edge_weight, torch.nn.Parameter)
        self._derived: dict[Hashable, Any] = {}
        self._outgoing: Rows | None = None
        self._incoming = incoming if incoming is not None or is_transformed() else self._compressed(1)

    @staticmethod
    def from_edges(
        edge_index: Any,
        num_nodes: int | tuple[int, int],
        edge_weight: Tensor | None = None,
        copy: bool = True,
    ) -> "Adjacency":
        """From any format that a layer takes. `num_nodes` is (senders, receivers) for a bipartite graph.

        `copy=False` saves the memory of the copy, if nothing will edit the tensors.
        """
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
        graph = Adjacency(edge_index.clone() if copy else edge_index, edge_weight, size, whole)
        return graph._with_own_weights() if copy else graph

    @staticmethod
    def from_data(data: Data, copy: bool = True) -> "Adjacency":
        """From a graph or a batch, with its `edge_weight`. Our loaders' batches bring their degrees."""
        edges = data.adj_t if data.edge_index is None and "adj_t" in data else data.edge_index
        return Adjacency.from_edges(edges, data.num_nodes, data.edge_weight, copy)

    @staticmethod
    def of(data: Data) -> "Adjacency":
        """`data.adjacency`, if the caller has prepared one for these very edges; else a new one, with no copy."""
        graph = data.get("adjacency")
        if not isinstance(graph, Adjacency) or graph.edge_index is not data.edge_index:
            return Adjacency.from_data(data, copy=False)
        return (
            graph
            if graph.edge_weight is data.edge_weight
            else graph.with_weight(data.edge_weight, copy=False)
        )

    def __repr__(self) -> str:
        return f"Adjacency({self.num_receivers} × {self.num_senders}, edges={self.num_edges})"

    @property
    def is_learned(self) -> bool:
        if self._given is not None and self._given.requires_grad:
            self._is_learned = True  # for good: weights that are frozen again keep what they learned
        return self._is_learned

    @property
    def edge_weight(self) -> Tensor | None:
        if self._given is None or not self.is_learned:
            return self._weight
        return checked_weight(self._given.to(self.edge_index.device), self.edge_index)

    @property
    def incoming(self) -> Rows:
        if self._incoming is None:
            self._incoming = self._compressed(1)
        return self._incoming

    @property
    def outgoing(self) -> Rows:
        if self._outgoing is None:
            self._outgoing = self._compressed(0)
        return self._outgoing

    def as_index(self) -> Tensor:
        """The `[2, E]` tensor for a layer that is not ours; a batch's still carries its degrees."""
        return self.edge_index if self.whole is None else SampledIndex(self.edge_index, self.whole)

    def to(self, device: Any) -> "Adjacency":
        edge_index = self.edge_index.to(device)
        if edge_index is self.edge_index:
            return self
        weight, whole = (None if part is None else part.to(device) for part in (self.edge_weight, self.whole))
        graph = Adjacency(edge_index, weight, (self.num_senders, self.num_receivers), whole)  # type: ignore[arg-type]
        graph._given, graph._is_learned = self._given, self._is_learned
        return graph

    def t(self) -> "Adjacency":
        """Each edge the other way round."""
        if self.whole is not None:
            raise ValueError(
                "a batch is cut along the edges' direction; flip edge_index before building the loader"
            )

        def flipped() -> Adjacency:
            size = self.num_receivers, self.num_senders
            graph = Adjacency(self.edge_index.flip(0), self.edge_weight, size, None, self._outgoing)
            graph._outgoing = self._incoming
            return graph

        return self.derived("t", flipped)

    def with_weight(self, edge_weight: Tensor | None, copy: bool = True) -> "Adjacency":
        """The same edges under other weights, without sorting them again."""
        size = self.num_senders, self.num_receivers
        graph = Adjacency(self.edge_index, edge_weight, size, self.whole, self._incoming)
        graph._outgoing = (
            self.outgoing if torch.is_grad_enabled() and not is_transformed() else self._outgoing
        )
        return graph._with_own_weights() if copy else graph

    def trim(self, num_senders: int, num_receivers: int, num_edges: int) -> "Adjacency":
        """The first `num_edges` edges of a sampled batch: those that its first receivers need."""
        weight = None if self.edge_weight is None else self.edge_weight[:num_edges]
        whole = None if self.whole is None else self.whole.first_edges(num_edges)
        return Adjacency(self.edge_index[:, :num_edges], weight, (num_senders, num_receivers), whole)

    def derived(self, key: Hashable | None, compute: Callable[[], T]) -> T:
        """`compute()`, kept for later calls if it has a key and the weights are not being learned."""
        if key is None or self.is_learned:
            return compute()
        if key in self._derived:
            return self._derived[key]
        value = compute()
        if not is_transformed() and (torch.compiler.is_compiling() or not torch.is_inference_mode_enabled()):
            self._derived[key] = value
        return value

    def edges_in(self) -> Tensor:
        """The number of edges here into each receiver."""
        if self._incoming is not None:
            return self._incoming.ptr.diff()
        receiver = self.edge_index[1]
        return reference.scatter(torch.ones_like(receiver), receiver, self.num_receivers, dim=0)

    def own_degrees(self) -> Degrees:
        """Of the receivers, counting only the edges that are here."""
        return self.derived("degrees", lambda: Degrees.of(self.edge_index, self.edge_weight, self.edges_in()))

    def whole_degrees(self) -> Degrees | None:
        """Of the senders in the graph that this batch was cut from, where they are known."""
        if self.whole is None:
            return None
        return self.whole.degrees(self.edge_weight, max(self.num_senders, self.num_receivers))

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

    def _with_own_weights(self) -> "Adjacency":
        if self._weight is not None and not self.is_learned:
            self._weight = self._weight.clone()
        return self

    def _compressed(self, by: int) -> Rows:
        ends, size = self.edge_index.unbind(), (self.num_senders, self.num_receivers)
        return compress(ends[by], ends[1 - by], size[by], size[1 - by])


GraphLike: TypeAlias = Tensor | Adjacency | Any  # Any: torch_sparse's SparseTensor, which is optional
