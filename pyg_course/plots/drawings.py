"""Drawings of graphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyg_course.plots.canvas import UNLABELLED, canvas, legend, palette
from pyg_course.plots.projections import coloured, project

_MAX_FRAMES = 40


def _network(edge_index: np.ndarray, num_nodes: int) -> Any:
    import networkx

    graph = networkx.empty_graph(num_nodes)
    graph.add_edges_from(edge_index.T.tolist())
    return graph


def _draw(ax: Any, graph: Any, colors: Sequence[Any], title: str) -> Any:
    """Returns the nodes, which an animation recolours."""
    import networkx

    layout = networkx.kamada_kawai_layout(graph)
    networkx.draw_networkx_edges(graph, layout, ax=ax, edge_color="0.6", width=0.8)
    nodes = networkx.draw_networkx_nodes(graph, layout, ax=ax, node_size=300, alpha=0.85)
    nodes.set_color(colors)
    networkx.draw_networkx_labels(graph, layout, ax=ax, font_size=9)
    ax.set(title=title)
    ax.axis("off")
    return nodes


def adjacency_matrix(path: Path, edge_index: np.ndarray, num_nodes: int) -> None:
    matrix = np.zeros((num_nodes, num_nodes))
    matrix[edge_index[1], edge_index[0]] = 1
    with canvas(path, 1, (5.5, 5.5)) as (_, (ax,)):
        ax.imshow(matrix, cmap="Greys")
        ax.grid(False)
        ax.set(title="Adjacency matrix (black: an edge from j to i)", xlabel="sender j", ylabel="receiver i")


def groups(path: Path, edge_index: np.ndarray, truth: np.ndarray, labelled: np.ndarray) -> None:
    """The true groups of a small graph, beside the labels that training sees."""
    graph, known = _network(edge_index, len(truth)), np.where(labelled, truth, UNLABELLED)
    with canvas(path, 2, (6, 5)) as (figure, axes):
        colors = palette(sorted({*truth, *known}))
        _draw(axes[0], graph, [colors[name] for name in truth], "True groups")
        _draw(
            axes[1], graph, [colors[name] for name in known], f"The {labelled.sum()} labels used in training"
        )
        legend(figure, colors)


def animation(
    path: Path,
    edge_index: np.ndarray,
    truth: np.ndarray,
    guesses: Sequence[np.ndarray],
    scored: np.ndarray,
    score: str,
) -> None:
    """A GIF of the predictions after each epoch, with their accuracy on the nodes `scored`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    graph, frames = _network(edge_index, len(truth)), []
    with canvas(None, 2, (4.6, 4)) as (figure, axes):
        colors, surface = palette(sorted(set(truth))), FigureCanvasAgg(figure)
        _draw(axes[0], graph, [colors[name] for name in truth], "True groups")
        nodes = _draw(axes[1], graph, ["0.8"] * len(truth), "Epoch")
        legend(figure, colors)
        for epoch in np.unique(
            np.geomspace(1, len(guesses), _MAX_FRAMES).round().astype(int)
        ):  # most happens early
            guess = guesses[epoch - 1]
            nodes.set_color([colors[name] for name in guess])
            axes[1].set_title(f"Epoch {epoch}: {score} {(guess == truth)[scored].mean():.0%}")
            frames.append(
                Image.frombytes("RGBA", surface.get_width_height(), surface.print_to_buffer()[0]).convert(
                    "RGB"
                )
            )
            figure.set_layout_engine("none")
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=[300] * (len(frames) - 1) + [2500], loop=0
    )


def large_graph(path: Path, edge_index: np.ndarray, positions: np.ndarray, names: np.ndarray) -> None:
    """The largest connected part of a graph of a few thousand nodes, laid out from vectors that its edges gave."""
    import networkx

    graph = _network(edge_index, len(names))
    nodes = sorted(max(networkx.connected_components(graph), key=len))
    layout = dict(zip(nodes, project(positions[nodes], min_dist=0.9)[0], strict=True))
    with canvas(path, 1, (10, 8)) as (figure, (ax,)):
        names, colors = coloured(names)
        networkx.draw_networkx_edges(
            graph.subgraph(nodes), layout, ax=ax, edge_color="0.5", width=0.3, alpha=0.35
        )
        networkx.draw_networkx_nodes(graph, layout, nodes, ax=ax, node_size=10, linewidths=0).set_color(
            [colors[name] for name in names[nodes]]
        )
        ax.set(
            title=f"Largest connected part: {len(nodes):,} of {len(names):,} nodes, laid out by its edges alone"
        )
        ax.axis("off")
        legend(figure, colors)
