"""Try predictors, combine them on validation data, and test only the outcome and the baselines."""

import logging
import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

from pyg_course.analysis.predictors import Predictor
from pyg_course.analysis.requests import TrainingRequest
from pyg_course.runs import RunFolder, Trial, summarise
from pyg_course.runs.metrics import Scores, score_line
from pyg_course.training import from_first_rank

log = logging.getLogger(__name__)


class Problem(Protocol):
    """A question about one data set: what predictors learn from, and how they are combined and scored."""

    lesson: Any  # the `Judge` of the labels that they learn, if there are any

    def data(self, seed: int) -> Any: ...

    def combine(self, fitted: Sequence[Predictor], seed: int) -> Predictor:
        """The best that can be made of them on validation data."""

    def validate(self, combined: Predictor, seed: int) -> tuple[float, dict[str, float]]:
        """The error, where NaN means that there is no telling, and the scores."""

    def test(self, combined: Predictor, seed: int) -> Scores:
        """On each split that is held out."""


class Entry(NamedTuple):
    predictor: Predictor
    within: float = (
        math.inf
    )  # it is tried only if the last network's error is within this factor of the least


class Outcome(NamedTuple):
    winner: Any
    network: Any  # the best one, if any was trained
    metrics: dict[str, Any]
    baselines: dict[str, Any]  # as they were tested with the first seed


def hold_contest(
    problem: Problem,
    entries: Sequence[Entry],
    rival: str,
    request: TrainingRequest,
    folder: RunFolder,
    teams: Mapping[str, Sequence[Predictor]] | None = None,
) -> Outcome:
    """All run with the first seed; those that are chosen and the baselines then run with the others.

    Where validation cannot tell, the first network wins. If the user names the layer, baselines
    are only shown beside it. `rival` names the baseline that a user could write in twenty lines.
    Each of the `teams` is combined into one more baseline, which is only shown.
    """
    first, *later = request.seeds
    fitted: dict[Predictor, Predictor] = {}
    errors: dict[Predictor, float] = {}
    table = []
    for candidate, within in entries:
        if within < math.inf and from_first_rank(not _keeps_up(errors, within)):
            continue
        own = fitted[candidate] = _fit(candidate, problem, first, folder)
        errors[own], validation = problem.validate(problem.combine([own], first), first)
        table.append({"name": own.name, "baseline": own.is_baseline, "validation": validation})
        if len(entries) > 1 and validation:
            log.info("  %-32s validation: %s", own.name, score_line(validation))

    contenders = [each for each in errors if not each.is_baseline]
    eligible = [
        each
        for each in (contenders if "conv" in request.settings else errors)
        if not math.isnan(errors[each])
    ]
    trained = [each for each in errors if each.model is not None]
    winner = problem.combine(eligible or trained[:1], first)
    shares = {member.name: share for member, share in winner.parts().items()}
    if len(shares) > 1:
        table.append(
            {"name": winner.name, "baseline": False, "validation": problem.validate(winner, first)[1]}
        )
    if len(entries) > 1:
        log.info(
            "Chosen: %s",
            " + ".join(f"{share:.2f} × {name}" for name, share in shares.items())
            if len(shares) > 1
            else winner.name,
        )

    main = next(iter(winner.parts())) if len(shares) == 1 else winner
    trials = [Trial(first, problem.test(winner, first), main.model, main.history)]
    sides = {each.name: [each] for each in fitted if each.is_baseline} | dict(teams or {})
    members = [each for each in fitted if each.name in shares]
    baselines: dict[str, list[Trial]] = {name: [] for name in sides}
    tested: dict[str, Predictor] = {}
    for seed in request.seeds:
        wanted = dict.fromkeys(chain(*sides.values(), members))
        again = {
            c: fitted[c] if seed == first and c in fitted else _fit(c, problem, seed, folder) for c in wanted
        }
        for name, side in sides.items():
            tested.setdefault(name, combined := problem.combine([again[each] for each in side], seed))
            baselines[name].append(Trial(seed, problem.test(combined, seed)))
        if seed in later:
            trials.append(
                Trial(seed, problem.test(problem.combine([again[each] for each in members], seed), seed))
            )
    metrics: dict[str, Any] = summarise(winner.name, trials, baselines) | {
        "candidates": table,
        "rival": rival,
    }
    metrics["chosen"] |= {"structure": winner.state().structure, "members": shares}
    return Outcome(
        winner,
        min(trained, key=lambda each: (each.name not in shares, errors[each]), default=None),
        metrics,
        tested,
    )


def _keeps_up(errors: dict[Predictor, float], within: float) -> bool:
    networks = [error for each, error in errors.items() if each.model is not None]
    return not networks or networks[-1] <= within * min(errors.values())


def _fit(candidate: Predictor, problem: Problem, seed: int, folder: RunFolder) -> Predictor:
    return candidate.fit(problem.data(seed), problem.lesson, seed, folder.checkpoint(candidate.name, seed))
