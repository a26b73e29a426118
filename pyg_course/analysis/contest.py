"""Try predictors, pick one on validation data, and test only that one and the baselines."""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from pyg_course.analysis.predictors import Predictor
from pyg_course.analysis.requests import TrainingRequest
from pyg_course.runs import RunFolder, Trial, summarise
from pyg_course.runs.metrics import Scores, score_line
from pyg_course.training import from_first_rank

log = logging.getLogger(__name__)


class Problem(Protocol):
    """A question about one data set: what predictors learn from, and how they are scored."""

    judge: Any

    def data(self, seed: int) -> Any: ...

    def validate(self, fitted: Predictor, seed: int) -> tuple[float, dict[str, float]]:
        """The merit, where higher is better and NaN means that there is no telling, and the scores."""

    def test(self, fitted: Predictor, seed: int) -> Scores:
        """On each split that is held out."""


class Outcome(NamedTuple):
    winner: Any
    network: Any  # the winner or, if that has no embedding, the best network
    metrics: dict[str, Any]


def hold_contest(
    problem: Problem, candidates: Sequence[Predictor], request: TrainingRequest, folder: RunFolder
) -> Outcome:
    """Each candidate runs with the first seed; the winner and the baselines then run with the others.

    Ties go to the earlier candidate. Where validation cannot tell, the first network wins. If the user names
    the layer, baselines are only shown beside it.
    """
    first, *later = request.seeds
    fitted, merits, table = {}, {}, []
    for candidate in candidates:
        name = candidate.name
        fitted[name] = _fit(candidate, problem, first, folder)
        merits[name], validation = problem.validate(fitted[name], first)
        table.append({"name": name, "baseline": candidate.is_baseline, "validation": validation})
        if len(candidates) > 1:
            log.info("  %-32s validation: %s", name, score_line(validation))

    contenders = [c.name for c in candidates if not c.is_baseline]
    eligible = [
        name
        for name in (contenders if "conv" in request.settings else merits)
        if not math.isnan(merits[name])
    ]
    chosen = from_first_rank(max(eligible, key=merits.__getitem__, default=contenders[0]))
    if len(candidates) > 1:
        log.info("Chosen: %s", chosen)

    trials = {}
    for candidate in (c for c in candidates if c.name == chosen or c.is_baseline):
        own = fitted[candidate.name]
        trials[candidate.name] = [Trial(first, problem.test(own, first), own.model, own.history)]
        trials[candidate.name] += [
            Trial(s, problem.test(_fit(candidate, problem, s, folder), s)) for s in later
        ]
    metrics = summarise(
        chosen, trials[chosen], {name: each for name, each in trials.items() if name not in contenders}
    )
    metrics["candidates"], metrics["chosen"]["structure"] = table, fitted[chosen].state().structure
    networks = [name for name in fitted if fitted[name].model is not None]
    return Outcome(
        fitted[chosen], fitted[max(networks, key=lambda name: (name == chosen, merits[name]))], metrics
    )


def _fit(candidate: Predictor, problem: Problem, seed: int, folder: RunFolder) -> Predictor:
    return candidate.fit(problem.data(seed), problem.judge, seed, folder.checkpoint(candidate.name, seed))
