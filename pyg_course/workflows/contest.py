"""Try candidates, pick one on validation data, and test only that one."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from pyg_course.models import Model
from pyg_course.saving import Structure, Trained
from pyg_course.settings import Settings
from pyg_course.training import History
from pyg_course.training.devices import from_first_rank
from pyg_course.workflows.run import Run, Scores, mean_scores, score_line

log = logging.getLogger(__name__)


class Candidate(NamedTuple):
    name: str
    settings: Settings | None = None  # None for a baseline with nothing to learn
    structure: Structure = "none"
    is_baseline: bool = False


@dataclass
class Attempt:
    """A candidate, trained with one seed."""

    trained: Trained
    merit: float  # on validation data; higher is better, and NaN means that there is no telling
    score: Callable[[str], dict[str, float]]  # the scores of a split, computed only when asked
    splits: Sequence[str]
    history: History = field(default_factory=History)

    def scores(self) -> Scores:
        return {split: self.score(split) for split in self.splits}


class Outcome(NamedTuple):
    winner: Attempt
    network: Attempt  # the winner, or if that has no embedding the best network
    metrics: dict[str, Any]


def hold_contest(
    run: Run, candidates: Sequence[Candidate], attempt: Callable[[Candidate, int], Attempt]
) -> Outcome:
    """Each candidate runs with the first seed; the winner and the baselines then run with the others.

    Ties go to the earlier candidate. Where validation cannot tell, the first network wins.
    """
    tried, table = {}, []
    for candidate in candidates:
        tried[candidate.name] = first = attempt(candidate, run.seed)
        validation = first.score("validation") if "validation" in first.splits else {}
        table.append({"name": candidate.name, "baseline": candidate.is_baseline, "validation": validation})
        if len(candidates) > 1:
            log.info("  %-32s validation: %s", candidate.name, score_line(validation) or "none")
    judged = [candidate for candidate in candidates if not math.isnan(tried[candidate.name].merit)]
    if run.values.get("conv"):  # the user asked for that network, so baselines are only shown beside it
        judged = [candidate for candidate in judged if not candidate.is_baseline]
    unjudged = next(candidate for candidate in candidates if not candidate.is_baseline)
    name = from_first_rank(
        max(judged, key=lambda candidate: tried[candidate.name].merit, default=unjudged).name
    )
    if len(candidates) > 1:
        log.info("Chosen: %s", name)
    winner, scores = tried[name], {}
    for candidate in candidates:
        if candidate.name == name or candidate.is_baseline:
            later = [attempt(candidate, seed).scores() for seed in run.seeds[1:]]
            scores[candidate.name] = [tried[candidate.name].scores(), *later]
    network = max(
        (each for each in tried.values() if isinstance(each.trained.model, Model)),
        key=lambda each: (each is winner, each.merit),
    )
    baselines = {c.name: mean_scores(scores[c.name]) for c in candidates if c.is_baseline}
    chosen = {"name": name, "structure": winner.trained.structure}
    if winner is network:
        chosen |= {"best_epoch": winner.history.best_epoch, "settings": asdict(winner.trained.model.settings)}
    return Outcome(
        winner, network, run.summarise(scores[name], baselines=baselines, candidates=table, chosen=chosen)
    )
