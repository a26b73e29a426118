from collections.abc import Callable
from typing import Any, Literal, get_args

from torch import Tensor
from torch_geometric.nn.inits import reset
from torch_geometric.nn.resolver import activation_resolver

from pyg_course.conv.arguments import Sides, Size
from pyg_course.conv.linear_map import glorot_linear
from pyg_course.conv.operator import OperatorPassing
from pyg_course.graph import Adjacency, GraphLike
from pyg_course.graph.incidence import Incidence
from pyg_course.kernels import Coefficients, reference

Update = Literal["alternating", "simultaneous"]


class NodeEdgeConv(OperatorPassing):
    """Updates node states X and edge states E together, by four sums and a map of each state itself:

        X' = X Ψ + A X W₁ + B E W₂ + b          node → node, edge → node
        E' = E Φ + L E W₃ + Bᵀ X W₄ + c         edge → edge, node → edge

    B is the node-edge incidence matrix and L the adjacency matrix of `line_graph(edge_index, N)`.
    L E is computed through the end nodes, so L is never built. With `update="alternating"`, the edges
    read g(X') in place of X, where g is `act`; with `"simultaneous"`, both read the old states.

    As in `line_graph`, u → v and v → u are one edge unless `directed`: its state is the mean of their
    rows of `edge_attr`, and both get the same output. With `directed`, a node reads the edges into it,
    and an edge reads its sender and the other edges into that sender.

    `message` serves A X W₁, and `update` sees X'. Edge weights are refused: put them in `edge_attr`.
    On a sampled batch only A X is scaled to the whole graph, so train this layer on whole graphs.

    Args:
        in_channels: Width of `x`, or -1 to read it from the first input.
        out_channels: Width of X'.
        edge_dim: Width of `edge_attr`; by default `in_channels`.
        edge_out_channels: Width of E'; by default `out_channels`.
        update: "alternating" or "simultaneous".
        directed: Whether u → v and v → u are two edges.
        act: g, as a function or by name.
        bias: Whether to add b and c.
        kwargs: `flow` and `aggr`, as for any `MessagePassing`.

    Shapes:
        `x` [..., N, in_channels], `edge_index` [2, E], `edge_attr` [..., E, edge_dim]
        → [..., N, out_channels], [..., E, edge_out_channels].
    """

    takes_weights = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        edge_dim: int | None = None,
        edge_out_channels: int | None = None,
        update: Update = "alternating",
        directed: bool = False,
        act: str | Callable[[Tensor], Tensor] = "relu",
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        if update not in get_args(Update):
            raise ValueError(f"update must be one of {get_args(Update)}, not {update!r}")
        super().__init__(**kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.alternating, self.directed, self.act = (
            update == "alternating",
            directed,
            activation_resolver(act),
        )
        edge_in, edge_out = edge_dim or in_channels, edge_out_channels or out_channels
        self.node_self = glorot_linear(in_channels, out_channels, bias)
        self.node_to_node = glorot_linear(in_channels, out_channels)
        self.edge_to_node = glorot_linear(edge_in, out_channels)
        self.edge_self = glorot_linear(edge_in, edge_out, bias)
        self.edge_to_edge = glorot_linear(edge_in, edge_out)
        self.node_to_edge = glorot_linear(out_channels if self.alternating else in_channels, edge_out)

    def reset_parameters(self) -> None:
        for module in self.children():
            reset(module)

    def forward(
        self, x: Tensor, edge_index: GraphLike, edge_attr: Tensor, size: Size = None
    ) -> tuple[Tensor, Tensor]:
        x, _, graph, is_bipartite = self.read(x, edge_index, None, size)
        if is_bipartite:
            raise ValueError("NodeEdgeConv updates the edges of one graph; it takes no pair of node sets")
        if edge_attr.dim() < 2 or edge_attr.size(-2) != graph.num_edges:
            raise ValueError(
                f"edge_attr must have shape [{graph.num_edges}, width], not {list(edge_attr.shape)}"
            )
        incidence = Incidence.of(graph, self.directed)
        x, edges = self.step(x, graph, incidence.merge(edge_attr), incidence)
        return x, edges.index_select(-2, incidence.state_of_edge)

    def step(self, x: Tensor, graph: Adjacency, edges: Tensor, incidence: Incidence) -> tuple[Tensor, Tensor]:
        """`forward` on one state per distinct edge, for models that stack these layers."""
        at_nodes = self._through(incidence.to_nodes, edges)
        own = self.node_self(x) + self.edge_to_node(at_nodes)
        new_x = self.convolve(Sides(x, x, graph, False), self.node_to_node, plus=own)
        at_ends = self._through(
            incidence.to_edges, self.node_to_edge(self.act(new_x) if self.alternating else x)
        )
        adjacent = self._through(incidence.to_edges, at_nodes) - incidence.echoes.to(edges.dtype) * edges
        return new_x, self.edge_self(edges) + self.edge_to_edge(adjacent) + at_ends

    def _through(self, incidence: Adjacency, states: Tensor) -> Tensor:
        """B or Bᵀ times `states`. These are not messages along edges, so masks and hooks do not see them."""
        if self.fuses(states):
            return incidence.sum(states, Coefficients())
        j, i = incidence.edge_index.unbind()
        return reference.scatter(states.index_select(-2, j), i, incidence.num_receivers)
