"""The look that all figures share."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

UNLABELLED = "(unlabelled)"
OTHER = "(other)"


@contextmanager
def canvas(path: Path | None, panels: int, size: tuple[float, float]) -> Iterator[tuple[Any, Any]]:
    """A figure and its axes, each of `size` inches, saved on leaving. Labels are plain text, never TeX."""
    import matplotlib
    import seaborn
    from matplotlib.figure import Figure

    style = seaborn.axes_style("whitegrid") | {
        "text.parse_math": False,
        "text.usetex": False,
        "font.size": 11,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((size[0] * panels, size[1]), layout="constrained")
        yield figure, figure.subplots(1, panels, squeeze=False)[0]
        if path is not None:
            figure.savefig(path, dpi=100, bbox_inches="tight")


def class_names(classes: Sequence[str], labels: Any) -> np.ndarray:
    """A name for each label, which may be NaN."""
    return np.array([*classes, UNLABELLED], dtype=object)[
        np.nan_to_num(np.asarray(labels), nan=-1).astype(int)
    ]


def palette(names: Sequence[Any]) -> dict[Any, Any]:
    import seaborn

    named = [name for name in names if name not in (UNLABELLED, OTHER)]
    colors = seaborn.color_palette("tab10" if len(named) <= 10 else "tab20", len(named))
    return dict(zip(named, colors, strict=True)) | {
        name: grey for name, grey in ((OTHER, "0.45"), (UNLABELLED, "0.85")) if name in names
    }


def legend(figure: Any, colors: dict[Any, Any]) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors.values()]
    # The space keeps matplotlib from dropping a name that starts with an underscore.
    figure.legend(
        handles, [f" {str(name)[:40]}" for name in colors], loc="outside right center", frameon=False
    )
