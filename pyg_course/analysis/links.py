"""Which links are missing?"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyg_course import runs, split_links
from pyg_course.analysis import recipes, steps
from pyg_course.analysis.calls import serves
from pyg_course.analysis.contest import hold_contest
from pyg_course.analysis.predictors import LinkBlend, Predictor
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.analysis.requests import LinksRequest
from pyg_course.runs.memory import remembering
from pyg_course.runs.metrics import Scores
from pyg_course.runs.model_folder import Stored
from pyg_course.runs.result import Grounds, Result
from pyg_course.tasks.scores import link_scores

_SCORED_SOURCES = 3000  # of each split
_SCORED_PAIRS = 20_000
_NETWORK_SHARES = (0.25, 0.5)
_STILL_SEEN = (
    "The scored model saw only the training period's edges and weights. It still saw the whole node table, and "
    "which nodes exist, also those that come later."
)


@serves(LinksRequest)
def run_links(edges: Any, nodes: Any = None, **options: Any) -> Result:
    """List each node's `top` likeliest new links."""
    request = LinksRequest.of(edges=edges, nodes=nodes, **options)
    folder, seed, top = steps.claim_folder(request), request.seeds[0], request.links.top
    named = steps.without_labels(steps.read(request.files, request.columns, question="links"))
    graph = PreparedGraph(named)
    problem = _LinksProblem(graph, top)

    entries, rival = recipes.for_links(named, request.settings, top)
    steps.announce(entries, request, folder)
    winner, network, metrics, baselines = hold_contest(problem, entries, rival.name, request, folder)

    sizes = [pairs.positive.size(1) for pairs in problem.data(problem.seed).links[1:]]
    notes = [
        "Edges held out: {:,} for validation and {:,} for the test. The lists use every edge.".format(*sizes)
    ]
    notes += [_STILL_SEEN] * bool(named.timeline)
    hits = {each.name: problem.first_hits[each] for each in (baselines[rival.name], winner)}
    del problem  # and with it, a second copy of the graph
    final = winner.fit(graph, None, seed, folder.checkpoint("refit", seed))
    table = best_links(final, graph, top)
    stored = Stored("links", named.schema, remembering(final.state(), named), top)
    embedding = network.embed(graph) if network else graph.evidence.spectrum[graph.order.argsort(), :64]
    history, grounds = network and network.history, Grounds(named, hits=hits)
    result = Result(
        metrics, table, stored, named.notes + notes, named.ids, embedding.numpy(), history, grounds
    )
    runs.save(folder, result)
    return steps.present(folder, result)


def best_links(predictor: Any, graph: PreparedGraph, top: int) -> pd.DataFrame:
    pairs, scores = predictor.lists(graph, graph.evidence.sources, top)
    pairs = graph.order[pairs]
    by_source = pairs[0].argsort(stable=True)
    return runs.link_table(graph.named, pairs[:, by_source], scores[by_source])


class _LinksProblem:
    """Each seed has its own split, and all features come from its training edges alone.

    Predictors are judged by their lists, made by the search that makes the user's. Beyond 3,000 sources with a
    held-out link, a random 3,000 are.
    """

    lesson = None

    def __init__(self, graph: PreparedGraph, top: int) -> None:
        self.graph, self.top, self.seed = graph, top, -1
        self.first_hits: dict[Predictor, np.ndarray] = {}  # each one's recalls on the test, for the report

    def data(self, seed: int) -> Any:
        if seed != self.seed:
            data, timeline = self.graph.data, self.graph.named.timeline
            links = split_links(
                data, seed=seed, two_sided="is_target" in data, held_out=timeline and timeline.later
            )
            if timeline:  # without what later rows add to an old link: more weight, or the way back
                links.graph.update(timeline.past)
            self.seed, self.split = seed, PreparedGraph(self.graph.named, links)
            self.wanted = {
                name: self._wanted(getattr(links, name).positive, seed) for name in ("validation", "test")
            }
            self.sources = torch.cat([pairs[0] for pairs in self.wanted.values()]).unique()
            kinds = [kind[:, :_SCORED_PAIRS] for kind in (*links.validation, *links.test)]
            self.pairs, self.sizes = (
                self.graph.order.argsort()[torch.cat(kinds, dim=1)],
                [kind.size(1) for kind in kinds],
            )
            self.listed: dict[Predictor, Tensor] = {}
        return self.split

    def _wanted(self, links: Tensor, seed: int) -> Tensor:
        links = self.graph.order.argsort()[links]
        links = links if "is_target" in self.graph.data else torch.cat([links, links.flip(0)], dim=1)
        sources = links[0].unique()
        order = torch.randperm(len(sources), generator=torch.Generator().manual_seed(seed))
        return links[:, torch.isin(links[0], sources[order[:_SCORED_SOURCES]])]

    def combine(self, fitted: Sequence[Predictor], seed: int) -> Predictor:
        """The first that learns, unless another or a blend with a network beats it by more than chance would."""
        first = next((each for each in fitted if not each.is_baseline), fitted[0])
        others = [each for each in fitted if each is not first]
        networks = [
            each
            for each in others
            if each.model is not None and self._recall(each) > 0.6 * self._recall(first)
        ]
        others += [
            LinkBlend([first, each], [1 - share, share]) for each in networks for share in _NETWORK_SHARES
        ]

        def lead(other: Predictor) -> float:
            gains = self._hits(other, "validation")[0] - self._hits(first, "validation")[0]
            return float(gains.mean() - 1.5 * gains.std(correction=0) / math.sqrt(len(gains)))

        return max([first, *others], key=lead)

    def validate(self, combined: Predictor, seed: int) -> tuple[float, dict[str, float]]:
        return 1 / max(self._recall(combined), 1e-9), self._list_scores(combined, "validation")

    def test(self, combined: Any, seed: int) -> Scores:
        """Also how well held-out edges are told from random non-edges, which is far easier."""
        self.first_hits.setdefault(combined, self._hits(combined, "test")[0].numpy())
        logits = combined.logits(self.split, self.pairs).split(self.sizes)
        return {
            "validation": self._list_scores(combined, "validation") | link_scores(*logits[:2]),
            "test": self._list_scores(combined, "test") | link_scores(*logits[2:]),
        }

    def _recall(self, predictor: Predictor) -> float:
        return float(self._hits(predictor, "validation")[0].mean())

    def _list_scores(self, predictor: Predictor, split: str) -> dict[str, float]:
        recall, precision = self._hits(predictor, split)
        return {f"recall@{self.top}": float(recall.mean()), f"precision@{self.top}": float(precision.mean())}

    def _hits(self, predictor: Any, split: str) -> tuple[Tensor, Tensor]:
        """For each source, the share of its held-out links that its list holds, and their share of the list."""
        evidence, wanted = self.split.evidence, self.wanted[split]
        if predictor not in self.listed:
            self.listed[predictor] = evidence.keys(predictor.lists(self.split, self.sources, self.top)[0])
        _, owner, sizes = wanted[0].unique(return_inverse=True, return_counts=True)
        hits = torch.bincount(owner, torch.isin(evidence.keys(wanted), self.listed[predictor]).double())
        return hits / sizes, hits / self.top
