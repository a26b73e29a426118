"""The line graph, and the layer that works on it without building it."""

import networkx as nx
import pytest
import torch
from equations import GRAPHS, NODES, assert_same_with_gradients
from hypothesis import given
from hypothesis import strategies as st

from pyg_course import NodeEdgeConv, line_graph


@given(st.lists(st.tuples(*[st.integers(0, NODES - 1)] * 2), max_size=20, unique=True), st.booleans())
def test_line_graph_equals_networkxs(edges, directed):
    edge_index = torch.tensor(edges, dtype=torch.long).view(-1, 2).t()
    line, canonical = (
        line_graph(edge_index, NODES, directed),
        tuple if directed else lambda pair: tuple(sorted(pair)),
    )
    names = [tuple(pair) for pair in line.ends.t().tolist()]
    assert [names[k] for k in line.node_of_edge] == [canonical(edge) for edge in edges]
    expected = nx.line_graph((nx.DiGraph if directed else nx.Graph)(edges)).to_directed().edges
    found = sorted((names[a], names[b]) for a, b in line.edge_index.t().tolist())
    assert found == sorted((canonical(a), canonical(b)) for a, b in expected if a != b)
    touching = {(node, k) for k, pair in enumerate(names) for node in pair[directed:]}
    assert sorted(map(tuple, line.incidence.t().tolist())) == sorted(touching)


def test_a_blow_up_is_refused_by_count():
    hub = torch.stack([torch.zeros(100_000).long(), torch.arange(1, 100_001)])
    with pytest.raises(ValueError, match="9,999,900,000 edges"):
        line_graph(hub, 100_001)
    assert NodeEdgeConv(1, 1)(torch.ones(100_001, 1), hub, torch.ones(100_000, 1))[1].shape == (100_000, 1)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("update", ["alternating", "simultaneous"])
@pytest.mark.parametrize("graph", GRAPHS)
def test_node_edge_conv_against_the_explicit_line_graph(graph, update, directed, fuse):
    edges, conv = GRAPHS[graph], NodeEdgeConv(5, 7, 3, 5, update, directed).double()
    conv.fuse, line = fuse, line_graph(edges, NODES, directed)
    x, attr = (torch.randn(shape).double().requires_grad_() for shape in ((NODES, 5), (edges.size(1), 3)))
    states = line.ends.size(1)

    def matrix(rows, columns, shape):
        return x.new_zeros(shape).index_put((rows, columns), x.new_ones(()), accumulate=True)

    a, adjacent = matrix(*edges.flip(0), (NODES, NODES)), matrix(*line.edge_index.flip(0), (states, states))
    b, merged = (
        matrix(*line.incidence, (NODES, states)),
        matrix(line.node_of_edge, torch.arange(len(attr)), (states, len(attr))),
    )
    ends = matrix(torch.arange(states), line.ends[0], (states, NODES)) if directed else b.t()
    e = merged @ attr / merged.sum(1, keepdim=True)
    new_x = conv.node_self(x) + conv.node_to_node(a @ x) + conv.edge_to_node(b @ e)
    read = new_x.relu() if update == "alternating" else x
    new_e = conv.edge_self(e) + conv.edge_to_edge(adjacent @ e) + conv.node_to_edge(ends @ read)
    outputs = (conv(x, edges, attr), (new_x, new_e[line.node_of_edge]))
    assert_same_with_gradients(
        *(torch.cat([p.flatten() for p in pair]) for pair in outputs), [x, attr, *conv.parameters()]
    )
