"""Features that the edges alone provide."""

import torch
from torch import Tensor

from pyg_course.conv import KipfHop
from pyg_course.graph import Adjacency
from pyg_course.kernels import Coefficients, linear

DEGREE_WIDTH = 4
POSITION_WIDTH = 128
_COMPONENTS = 48
_FILTERS, _DEGREE, _CUT = 3, 5, 0.3


def degree_features(graph: Adjacency) -> Tensor:
    """Log in-degree, log out-degree, and the mean and spread of the neighbours' log in-degrees."""
    counts = [rows.ptr.diff().float() for rows in (graph.incoming, graph.outgoing)]
    degree = counts[0].log1p()
    mean, square = neighbor_mean(graph, torch.stack([degree, degree.square()], dim=1).double()).unbind(1)
    return torch.stack(
        [degree, counts[1].log1p(), mean.float(), (square - mean.square()).clamp(min=0).sqrt().float()], dim=1
    )


def neighbor_mean(graph: Adjacency, x: Tensor) -> Tensor:
    return graph.sum(x, Coefficients(receiver=1 / graph.incoming.ptr.diff().clamp(min=1).to(x.dtype)))


def positions(edge_index: Tensor, num_nodes: int, seed: int = 0) -> Tensor:
    """Random vectors smoothed over the edges, so that nodes in the same region get similar ones.

    Whitening between hops keeps them from all turning into the leading eigenvector.
    """
    graph, hop = (
        Adjacency.from_edges(torch.cat([edge_index, edge_index.flip(0)], dim=1), num_nodes, copy=False),
        KipfHop(),
    )
    width = min(POSITION_WIDTH, max(2, num_nodes // 4))
    x = torch.randn(num_nodes, width, generator=torch.Generator().manual_seed(seed))
    for _ in range(3):
        variance, axes = torch.linalg.eigh((x.t() @ x).double())
        x = x @ (axes * variance.clamp(min=1e-6 * variance[-1]).rsqrt()).float()
        for _ in range(3):
            x = hop(x, graph)
    return torch.nn.functional.normalize(x, dim=1) * width**0.25


def spectrum(graph: Adjacency, rank: int) -> Tensor:
    """The leading eigenvectors of D^-½ A D^-½ for a symmetric A, roughly, and the leading one first.

    In a two-sided graph these are the singular vectors of its normalised matrix, one side after the other.
    """
    root = graph.incoming.ptr.diff().clamp(min=1).float().rsqrt()
    hop = Coefficients(sender=root, receiver=root)
    x = torch.randn(len(root), rank, generator=torch.Generator().manual_seed(0))
    for _ in range(_FILTERS):
        # A Chebyshev polynomial that is small on the eigenvalues from -1 to the cut, and grows fast above it.
        doubled = Coefficients(
            sender=root,
            receiver=root * 4 / (1 + _CUT),
            own=torch.full_like(root, 2 * (1 - _CUT) / (1 + _CUT)),
        )
        before, x = x, graph.sum(x, doubled).mul_(0.5)
        for _ in range(_DEGREE - 1):
            before, x = x, graph.sum(x, doubled).sub_(before)
        variance, axes = torch.linalg.eigh((x.t() @ x).double())
        x = linear(x, (axes * variance.clamp(min=1e-7 * variance[-1]).rsqrt()).float().t())
    return linear(x, torch.linalg.eigh((x.t() @ graph.sum(x, hop)).double())[1].flip(1).float().t())


def principal_axes(x: Tensor) -> Tensor:
    """What reduces `x` to its principal components; empty if it has few enough."""
    if x.size(1) <= _COMPONENTS + 16:
        return x.new_empty(0, 0)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        sample = x[:: len(x) // 50_000 + 1]
        return torch.pca_lowrank(sample, min(_COMPONENTS, len(sample)), niter=4)[2]
