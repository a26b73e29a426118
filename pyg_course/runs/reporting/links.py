"""What to say of suggested links."""

import numpy as np
import pandas as pd

from pyg_course.data.ids import find_ids
from pyg_course.data.named_graph import NamedGraph
from pyg_course.runs.reporting import findings as words
from pyg_course.runs.reporting.findings import Block, Findings, counted, plain, share
from pyg_course.runs.result import Grounds, Result
from pyg_course.tasks.uncertainty import Estimate

_EXAMPLES, _FEW_TESTED = 8, 50


def about_links(result: Result, grounds: Grounds) -> Findings:
    graph, metrics, top = grounds.named, result.metrics, result.stored.top
    is_target = graph.data.get("is_target")
    targets = len(graph.ids) if is_target is None else int(is_target.sum())
    opening = f"For each of {counted(targets, 'node')}, this run lists up to {top} likely new links."
    if is_target is not None:
        first, second = (f" in {words.quoted(name)}" * bool(name) for name in graph.schema.end_columns)
        opening = (
            f"For each of the {len(graph.ids) - targets:,} nodes{first}, this run suggests up to {top} new links "
            f"to the {targets:,}{second}."
        )
    found = Findings("Suggested links", [opening])
    scores = [f"recall@{top}", f"precision@{top}", "roc_auc"]
    if grounds.hits:
        _judge_lists(found, result, grounds, min(1, top / targets))
    else:
        scores = ["roc_auc", "average_precision", "hits@20"]
        found.summary.append(
            f"It ranks a hidden link above a random pair of nodes {share(metrics['test']['roc_auc'])} of the time."
        )
    usual = result.predictions["target"].value_counts(normalize=True).iloc[:top].sum()
    if usual > 0.5 and targets > 10 * top:
        found.worries.append(
            f"The lists are much alike: {share(usual)} of all suggestions name the same {top} nodes."
        )
    table = words.score_table("Scores on the hidden links", metrics, scores)
    table.text += (
        " The ROC curve only tells hidden links from random pairs, which is far easier than making a list."
    )
    found.blocks += [table, *_examples(graph, result.predictions)]
    return found


def _judge_lists(found: Findings, result: Result, grounds: Grounds, chance: float) -> None:
    score, metrics = f"recall@{result.stored.top}", result.metrics
    hits = grounds.hits[metrics["chosen"]["name"]]
    own, rival = Estimate.mean(hits), Estimate.mean(grounds.hits[metrics["rival"]])
    hidden = "the latest links" if grounds.named.timeline else "some links, chosen at random,"
    found.summary += [
        f"To test it, {hidden} were hidden. For the {counted(len(hits), 'node')} tested, a list held on average "
        f"{words.with_interval(score, own)} of the node's hidden links.",
        words.against_rival(score, own, rival, metrics),
        f"A list drawn by lot, which needs no graph, would hold about {share(chance)}.",
    ]
    if own.ends[0] <= chance:
        found.worries.append(
            "The lists are not clearly better than lists drawn by lot. Do not act on them yet."
        )
    if len(hits) < _FEW_TESTED:
        found.worries.append(f"The scores rest on only {counted(len(hits), 'node')}, so they are rough.")
    if words.lead_over(own, rival) < 0:
        found.worries.append("The simple rival did better on the hidden links.")
    test, before = (metrics["seeds"][0][split][score] for split in ("test", "validation"))
    if abs(test - before) > max(0.02, 0.2 * max(test, before), 2 * min(np.ptp(own.ends) / 2, 0.1)):
        found.worries.append(
            f"The lists held {share(test)} of the test links but {share(before)} of the validation links. "
            "They are few, or they differ; plan on the lower figure."
        )


def _examples(graph: NamedGraph, table: pd.DataFrame) -> list[Block]:
    if not len(table):
        return []
    ends, names = graph.data.edge_index.numpy(), graph.plain_ids
    degrees = np.bincount(ends.ravel(), minlength=len(names))

    def nodes(ids: object, side: int) -> np.ndarray:
        return find_ids(graph.ids, graph.marked_ids(ids, side))

    def neighbours(node: int) -> np.ndarray:
        found = np.union1d(ends[1, ends[0] == node], ends[0, ends[1] == node])
        return found[np.argsort(-degrees[found], kind="stable")]

    def some(found: np.ndarray) -> str:
        return ", ".join(names[found[:4]]) + f" and {len(found) - 4:,} more" * (len(found) > 4) or "none"

    sources = nodes(table["source"].unique(), 0)
    by_degree = sources[np.argsort(-degrees[sources], kind="stable")]
    chosen = by_degree[np.unique((np.linspace(0, 0.9, _EXAMPLES) ** 2 * len(sources)).astype(int))]
    lists = (
        table[table["source"].isin(names[chosen])]
        .groupby("source")["target"]
        .agg(lambda ids: ", ".join(ids[:5]))
    )
    rows = [[names[node], some(neighbours(node)), lists[names[node]]] for node in chosen]
    text = "From the best-linked node to one with few links. The likeliest come first; predictions.csv has them all."
    blocks = [Block("Example lists", text, ["Node", "Linked to now", "Suggested"], rows)]

    best, is_two_sided = table.nlargest(2 * _EXAMPLES, "score"), "is_target" in graph.data
    pairs = zip(nodes(best["source"], 0), nodes(best["target"], 1), best["score"], strict=True)
    rows = [
        [names[a], names[b], plain(score)]
        + [some(np.intersect1d(neighbours(a), neighbours(b)))] * (not is_two_sided)
        for a, b, score in list({frozenset(pair[:2]): pair for pair in pairs}.values())[:_EXAMPLES]
    ]
    header = ["From", "To", "Score", "Both are linked to"][: 4 - is_two_sided]
    return [
        *blocks,
        Block("The strongest suggestions", "A score ranks pairs; it is not a probability.", header, rows),
    ]
