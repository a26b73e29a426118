"""What to say of groups: their sizes, their most central members, and what sets each apart."""

from collections import Counter

import numpy as np

from pyg_course.data.named_graph import NamedGraph
from pyg_course.runs.reporting import findings as words
from pyg_course.runs.reporting.findings import Block, Cell, Findings, counted, share
from pyg_course.runs.reporting.traits import distinctive
from pyg_course.runs.result import Grounds, Result

_SHOWN, _MEMBERS = 30, 4
_LEAST_LEAD = 0.03


def about_clusters(result: Result, grounds: Grounds) -> Findings:
    graph, metrics, groups = grounds.named, result.metrics, result.predictions["prediction"].to_numpy()
    scores, sizes, ends = metrics["seeds"][0]["test"], np.bincount(groups), graph.data.edge_index.numpy()
    is_inside = groups[ends[0]] == groups[ends[1]]
    inside, used = is_inside.sum() / max(len(is_inside), 1), sizes[sizes > 0]
    found = Findings("Groups in the graph")
    extent = f"{used.min():,} to " * int(used.min() < used.max()) + counted(used.max(), "member")
    found.summary += [
        f"This run sorts {counted(len(groups), 'node')} into {counted(len(used), 'group')} of {extent}.",
        f"{share(inside)} of the edges stay inside a group, for a modularity of {scores['modularity']:.2f}.",
    ]
    if weighed := metrics.get("modularity"):
        found.summary[-1] += (
            f" With the edges' weights, it is {weighed['chosen']:.2f}." * (graph.data.edge_weight is not None)
            + f" Groups found after rewiring the edges at random reach {weighed['rewired']:.2f}."
        )
    if "nmi" in scores:
        found.summary.append(
            f"The groups agree with {words.quoted(graph.schema.targets[0].name)}, which the run did not see, "
            f"at {scores['nmi']:.2f} on a scale from 0 to 1."
        )
    if rival := metrics["baselines"].get(metrics.get("rival"), {}).get("test"):
        agreement = f" and an agreement of {rival.get('nmi', 0):.2f}" * ("nmi" in rival)
        found.summary.append(
            f"The simple rival, one run of {metrics['rival']}, finds {counted(round(rival['clusters']), 'group')} "
            f"with a modularity of {rival['modularity']:.2f}{agreement}."
        )
    if weighed and weighed["Leiden"] < weighed["rewired"] + _LEAST_LEAD:
        found.worries.append(
            "The edges form groups hardly better than random ones do. This graph may have none."
        )
    if used.max() > 0.8 * len(groups):
        found.worries.append(f"One group holds {share(used.max() / len(groups))} of the nodes.")
    if (alone := len(groups) - len(np.unique(ends))) > 0.05 * len(groups):
        found.worries.append(
            f"{alone:,} nodes have no edge, so the graph says nothing about where they belong."
        )
    found.blocks += [
        _profiles(graph, groups, is_inside),
        words.score_table("Scores", metrics, ["clusters", "modularity", "nmi"]),
    ]
    return found


def _profiles(graph: NamedGraph, groups: np.ndarray, is_inside: np.ndarray) -> Block:
    sizes, ends, weights = np.bincount(groups), graph.data.edge_index.numpy(), graph.data.edge_weight
    weights = is_inside * (1.0 if weights is None else weights.numpy())
    central = np.argsort(-sum(np.bincount(end, weights, len(groups)) for end in ends), kind="stable")
    largest = np.argsort(-sizes, kind="stable")[: min(_SHOWN, np.count_nonzero(sizes))]
    traits, of_ends, rows = distinctive(graph, groups, largest), groups[ends], []
    crossing = np.hstack([of_ends[:, ~is_inside], of_ends[::-1, ~is_inside]])
    within = np.bincount(of_ends[0, is_inside], minlength=len(sizes))
    for group, own in zip(largest, traits, strict=True):
        outward = np.bincount(crossing[1, crossing[0] == group])
        total = 2 * within[group] + outward.sum()
        links = f"{2 * within[group] / total:.0%} inside" if total else "none"
        links += f"; most others to group {outward.argmax()}" if outward.any() else ""
        members = ", ".join(graph.ids[central[groups[central] == group][:_MEMBERS]]) if total else ""
        size = Cell(f"{sizes[group]:,}", bar=sizes[group] / sizes.max())
        rows.append(
            [str(group), size, members, links, "; ".join(_commonest_class(graph, groups == group) + own)]
        )
    text = f"The {_SHOWN} largest. " * (len(np.flatnonzero(sizes)) > _SHOWN)
    text += "Central members have the most links inside their group."
    header = ["Group", "Members", "Most central", "Its links", "What sets it apart"]
    if not any(row[-1] for row in rows):
        why = (
            "No column of the node table differs clearly between groups"
            if graph.data.x.numel()
            else "There are no node columns"
        )
        return Block(
            "The groups",
            f"{text} {why}, so only their links set them apart.",
            header[:-1],
            [r[:-1] for r in rows],
        )
    return Block("The groups", text, header, rows)


def _commonest_class(graph: NamedGraph, members: np.ndarray) -> list[str]:
    if not graph.schema.targets or not (target := graph.schema.targets[0]).classes:
        return []
    labels = graph.data.y[:, 0].numpy()[members]
    counts = Counter(labels[labels >= 0].astype(int).tolist())
    return [
        f"{target.name} is {words.quoted(target.classes[k])} for {count / counts.total():.0%}"
        for k, count in counts.most_common(1)
    ]
