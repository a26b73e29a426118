"""The columns in which a group differs most from the other nodes, told in the columns' own units."""

import numpy as np
import scipy.sparse

from pyg_course.data.encoders import Categories, ColumnEncoder, Dates, Numbers, Text
from pyg_course.data.named_graph import NamedGraph
from pyg_course.runs.reporting.findings import plain, quoted

_TRAITS = 3
_LEAST_EFFECT = 0.4  # in standard deviations of the column


def distinctive(graph: NamedGraph, groups: np.ndarray, wanted: np.ndarray) -> list[list[str]]:
    """For each wanted group. A difference counts if it is large, and beyond what chance gives in so many tries."""
    x, groups = graph.data.x[: graph.listed, : graph.schema.num_features].numpy(), groups[: graph.listed]
    if not x.size:
        return [[] for _ in wanted]
    members = scipy.sparse.csr_array(groups == wanted[:, None], dtype=np.float32)
    inside = members.sum(1)[:, None].astype(float)
    outside, sums = len(x) - inside, members @ x
    effects = (sums / inside.clip(1) - (x.sum(0, dtype=float) - sums) / outside.clip(1)) / x.std(0).clip(1e-9)
    is_clear = np.abs(effects) * np.sqrt(inside * outside / len(x)) > np.sqrt(2 * np.log(50 * effects.size))
    effects = np.where(is_clear & (np.abs(effects) > _LEAST_EFFECT) & (inside >= 5), effects, 0)
    encoders = {encoder.column: encoder for encoder in graph.schema.encoders}
    owners = [(name, span.start) for name, span in graph.schema.feature_columns.items() for _ in span]

    found = []
    for group, own in zip(wanted, effects, strict=True):
        told: dict[object, str] = {}
        # What a group has says more than what it lacks.
        for k in np.argsort(-np.abs(own) - 0.3 * (own > 0), kind="stable")[: min(np.count_nonzero(own), 20)]:
            (name, start), encoder = owners[k], encoders.get(owners[k][0])
            key = k if isinstance(encoder, Text) else name
            if (
                len(told) < _TRAITS
                and key not in told
                and (text := _told(name, encoder, x, start, k, groups == group))
            ):
                told[key] = text
        found.append(list(told.values()))
    return found


def _told(
    name: str, encoder: ColumnEncoder | None, x: np.ndarray, start: int, k: int, members: np.ndarray
) -> str:
    values = x[:, k].astype(float)
    if isinstance(encoder, Numbers | Dates) and k == start:
        known = x[:, start + 1] == 0 if encoder.marks_gaps else slice(None)
        values, members = encoder.decode(values[known]), members[known]
        if members.all() or not members.any():
            return ""
    if isinstance(encoder, Categories):
        what = f"is {quoted(level) if (level := encoder.levels[k - start]) else 'blank'}"
    elif isinstance(encoder, Text):
        what = f"has the word {quoted(encoder.words[k - start])}"
    elif k > start:  # the mark of a gap, or a date's phase
        what = "is blank" if encoder and encoder.marks_gaps and k == start + 1 else ""
    elif isinstance(encoder, Dates):
        own, rest = (str(np.datetime64(round(np.median(values[rows])), "D")) for rows in (members, ~members))
        return f"{name} is typically {own} (elsewhere {rest})"
    elif np.isin(values, (0, 1)).all():
        what = "is yes"
    else:
        own, rest = (plain(round(values[rows].mean(), 6)) for rows in (members, ~members))
        return f"{name} averages {own} (elsewhere {rest})"
    if not what or (
        values[members].mean() > values[~members].mean() and np.count_nonzero(values[members]) < 4
    ):
        return ""
    return f"{name} {what} for {(values[members] > 0).mean():.0%} (elsewhere {(values[~members] > 0).mean():.0%})"
