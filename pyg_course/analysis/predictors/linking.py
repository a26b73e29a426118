"""Predictors of links. Each proposes pairs for some sources, and gives any pair a logit.

Their nodes are numbered as in `PreparedGraph.evidence`, by id, so that the order of the rows cannot matter.
"""

import copy
import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch_geometric.utils import scatter

from pyg_course.analysis.evidence import END_WIDTH, SHARED_WIDTH, Evidence
from pyg_course.analysis.predictors.interface import Combination, Predictor
from pyg_course.analysis.prepared import PreparedGraph
from pyg_course.data.schema import Schema
from pyg_course.runs.model_folder import State, checked
from pyg_course.tasks import walks
from pyg_course.tasks.link_split import common_neighbors, neighbor_matrix
from pyg_course.tasks.top_links import top_common_neighbors

_HIDDEN_SHARE = 0.1
_LESSON_LINKS = 12_000  # hidden links to learn from, over all rounds
_LESSON_SOURCES = 6_000
_MAX_ROUNDS = 12
_RANDOM_PAIRS = 6  # for each source; they stand for all the nodes that were not proposed
_STEPS, _SOURCES_A_STEP = 500, 48


class Linker(Predictor):
    def propose(self, graph: PreparedGraph, sources: Tensor, top: int) -> Tensor:
        return graph.kept(
            "candidates", [sources, torch.tensor(top)], lambda: graph.evidence.candidates(sources, top)
        )

    @abstractmethod
    def logits(self, graph: PreparedGraph, pairs: Tensor) -> Tensor: ...

    def scores(self, logits: Tensor) -> Tensor:
        return logits.double().sigmoid()

    def predict(self, data: Any, asked: Tensor | None = None) -> Tensor:
        pairs = data.order.argsort()[asked]
        return self.scores(self.logits(data, pairs))

    def lists(self, graph: PreparedGraph, sources: Tensor, top: int) -> tuple[Tensor, Tensor]:
        """Each source's `top` pairs, best first, and their scores."""
        pairs = self.propose(graph, sources, top)
        logits = self.logits(graph, pairs)
        order = logits.argsort(descending=True, stable=True)
        starts, by_source = pairs[0, order].int().sort(stable=True)
        is_among_first = torch.cat(
            [torch.ones(min(top, len(starts)), dtype=torch.bool), starts[top:] != starts[:-top]]
        )
        best = order[by_source[is_among_first]]
        return pairs[:, best], self.scores(logits[best])


@dataclass(eq=False)
class Heuristic(Linker):
    """A formula with nothing to learn. Its scores are the formula's values."""

    name: str
    is_baseline = True

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        return replace(self)

    def logits(self, graph: PreparedGraph, pairs: Tensor) -> Tensor:
        evidence = graph.evidence
        return (_FORMULAS[self.name](evidence, pairs, evidence.degrees[pairs[1]]) + 1e-12).log()

    def scores(self, logits: Tensor) -> Tensor:
        return logits.exp().double().round(decimals=5)

    def state(self) -> State:
        return State({"kind": "Heuristic", "formula": self.name})

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        if (name := checked(state.about, "formula", str)) not in _FORMULAS:
            raise ValueError(f"there is no formula {name!r}")
        return cls(name)


def _allocation(evidence: Evidence, pairs: Tensor, degrees: Tensor) -> Tensor:
    counts = evidence.counts(pairs)
    return counts[:, walks.ALLOCATED] + 0.1 * counts[:, walks.WALKED] + 1e-9 * degrees


_FORMULAS = {
    "common neighbours": lambda evidence, pairs, _: evidence.counts(pairs)[:, walks.COMMON],
    "resource allocation": _allocation,
    "item-to-item": lambda evidence, pairs, degrees: (
        evidence.counts(pairs)[:, walks.ITEM_TO_ITEM] / degrees.clamp(min=1).sqrt()
    ),
    "popularity": lambda evidence, pairs, degrees: degrees,
}


class _Scorer(nn.Module):
    """A pair's logit, which is the same from either end."""

    centre: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        width = END_WIDTH + SHARED_WIDTH
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.end = nn.Linear(width, 64)
        self.rest = nn.Sequential(nn.Linear(64, 32), nn.SiLU(), nn.Linear(32, 1))

    def forward(self, ends: Tensor, shared: Tensor) -> Tensor:
        x = (torch.cat([ends, shared.expand(2, -1, -1)], dim=2) - self.centre) / self.scale
        return self.rest(nn.functional.silu(self.end(x)).sum(0))[:, 0] - 4


class _Lesson(NamedTuple):
    """Lists of pairs, one after another."""

    ends: Tensor
    shared: Tensor
    is_link: Tensor
    is_proposed: Tensor
    stands_for: Tensor  # how many pairs each one does
    sizes: Tensor


@dataclass(eq=False)
class Ranker(Linker):
    """A small network on the `Evidence`. It learns by hiding some edges and finding them again."""

    scorer: Any = None
    name, is_baseline = "ranker of walks", False

    def fit(self, data: Any, judge: Any, seed: int, checkpoint: Path) -> Self:
        evidence, is_refit = data.evidence, self.scorer is not None
        hidden = max(1, round(_HIDDEN_SHARE * evidence.edges.size(1) / 2))
        rounds = min(_MAX_ROUNDS, math.ceil(_LESSON_LINKS / hidden))
        if is_refit and rounds == 1:  # it has had more examples than it can use
            return self
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            count = math.ceil(rounds / 2) if is_refit else rounds
            parts = list(
                zip(
                    *(_lesson(evidence, hidden, _LESSON_SOURCES // min(rounds, 3)) for _ in range(count)),
                    strict=True,
                )
            )
            lesson = _Lesson(torch.cat(parts[0], dim=1), *map(torch.cat, parts[1:]))
            scorer = copy.deepcopy(self.scorer) if is_refit else _standardising(lesson)
            _train(scorer, lesson, _STEPS // 4 if is_refit else _STEPS, 0.002 if is_refit else 0.01)
        return replace(self, scorer=scorer)

    def logits(self, graph: PreparedGraph, pairs: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.cat(
                [torch.empty(0), *(self.scorer(*block) for block in graph.evidence.features(pairs))]
            )

    def state(self) -> State:
        return State({"kind": "Ranker"}, self.scorer.state_dict())

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        return cls(state.loaded(_Scorer))


def _lesson(evidence: Evidence, count: int, most_sources: int) -> _Lesson:
    edges, is_target = evidence.edges, evidence.is_target
    links = edges[:, edges[0] < edges[1] if is_target is None else ~is_target[edges[0]]]
    links = links[:, torch.randperm(links.size(1))[:count]]
    rest = evidence.without(links)
    links = torch.cat([links, links.flip(0)], dim=1) if is_target is None else links
    sources = links[0].unique()
    sources = sources[torch.randperm(len(sources))[:most_sources]].sort().values
    links, proposed = links[:, torch.isin(links[0], sources)], rest.candidates(sources, 10)
    targets = rest.targets[torch.randint(len(rest.targets), (_RANDOM_PAIRS * len(sources),))]
    pairs = rest.new(
        torch.cat([proposed, links, torch.stack([sources.repeat(_RANDOM_PAIRS), targets])], dim=1)
    )
    is_link, is_proposed = (torch.isin(rest.keys(pairs), rest.keys(kind)) for kind in (links, proposed))
    stands_for = torch.where(is_link | is_proposed, 1.0, max(1.0, len(rest.targets) / _RANDOM_PAIRS))
    ends, shared = zip(*rest.features(pairs), strict=True)
    sizes = pairs[0].unique_consecutive(return_counts=True)[1]
    return _Lesson(
        torch.cat(ends, dim=1), torch.cat(shared), is_link.float(), is_proposed.float(), stands_for, sizes
    )


def _standardising(lesson: _Lesson) -> _Scorer:
    scorer, step = _Scorer(), len(lesson.shared) // 20_000 + 1
    sample = torch.cat([lesson.ends[:, ::step], lesson.shared[::step].expand(2, -1, -1)], dim=2).flatten(0, 1)
    scorer.centre, scorer.scale = sample.mean(0), sample.std(0, correction=0).clamp(min=0.1)
    return scorer


def _train(scorer: _Scorer, lesson: _Lesson, steps: int, rate: float) -> None:
    """A softmax over each source's proposals ranks them. A logistic loss on all its pairs sets the level."""
    steps = min(steps, 10 + 20 * len(lesson.sizes) // _SOURCES_A_STEP)
    optimizer = torch.optim.AdamW(scorer.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps, pct_start=0.15)
    starts = lesson.sizes.cumsum(0) - lesson.sizes
    for _ in range(steps):
        lists = torch.randint(len(starts), (_SOURCES_A_STEP,))
        sizes = lesson.sizes[lists]
        owner = torch.repeat_interleave(sizes)
        rows = (starts[lists] - sizes.cumsum(0) + sizes)[owner] + torch.arange(len(owner))
        logits = scorer(lesson.ends.index_select(1, rows), lesson.shared.index_select(0, rows))
        is_link, is_proposed = lesson.is_link[rows], lesson.is_proposed[rows]
        terms = [logits.clamp(-60, 30).exp(), is_link, logits * is_link]
        mass, found, total = scatter(torch.stack(terms, dim=1) * is_proposed[:, None], owner).unbind(1)
        misfit = softplus(logits) * lesson.stands_for[rows] - logits * is_link
        each = found * (mass + 1e-30).log() - total + 0.1 * scatter(misfit, owner)
        loss = (each / scatter(is_link, owner)).mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(scorer.parameters(), 2.0)
        optimizer.step()
        schedule.step()


class LinkBlend(Combination, Linker):
    """A weighted mean of logits, on all the pairs that any member proposes."""

    members: Any

    def propose(self, graph: PreparedGraph, sources: Tensor, top: int) -> Tensor:
        return graph.evidence.new(
            torch.cat([member.propose(graph, sources, top) for member in self.members], dim=1)
        )

    def logits(self, graph: PreparedGraph, pairs: Tensor) -> Tensor:
        found: Any = sum(
            share * member.logits(graph, pairs)
            for member, share in zip(self.members, self.shares, strict=True)
        )
        return found


class CommonNeighbors(Heuristic):
    """As models of format 1 stored it: with every pair that has a common neighbour counted, and no others listed."""

    def propose(self, graph: PreparedGraph, sources: Tensor, top: int) -> Tensor:
        return top_common_neighbors(graph.evidence.edges, len(graph), top)[0]

    def logits(self, graph: PreparedGraph, pairs: Tensor) -> Tensor:
        return common_neighbors(neighbor_matrix(graph.evidence.edges, len(graph)), pairs)

    def scores(self, logits: Tensor) -> Tensor:
        return logits

    @classmethod
    def restore(cls, state: State, schema: Schema) -> Self:
        return cls("common neighbours")
