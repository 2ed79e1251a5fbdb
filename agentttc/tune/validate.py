"""Cross-validation: each task is replayed under weights that were fitted without its repository."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentttc.errors import InputError
from agentttc.labelled.reader import read_pools
from agentttc.labelled.records import LabelledPool
from agentttc.rescore.engine import NotInLogError
from agentttc.rescore.many import Fitted
from agentttc.rescore.outcome import PoolOutcome, steps_on
from agentttc.rescore.selectors import SelectorResult, compare_selectors
from agentttc.statistics import Estimate, paired_difference
from agentttc.train.splits import folds_of, repository_of
from agentttc.tune.fit import Choice, Contender, WeightFitter

FOLDS = 5
FEWEST_REPOSITORIES = 3


@dataclass(frozen=True)
class Tuning:
    pools: int
    tasks: int
    # Pools that lack what the default needs.
    left_out: int
    folds: int
    # "repository", or "task" where there are too few.
    split_by: str
    # Those that differ from the defaults, fitted on every task.
    weights: dict[str, float]
    # Terms that never told two edits apart.
    idle_terms: list[str]
    # Under "default" and "tuned": how often the pick is right on unseen tasks, and a step's tokens.
    correct: dict[str, float]
    tokens: dict[str, float]
    gain: Estimate

    @property
    def beats_default(self) -> bool:
        return bool(self.weights) and self.gain.low > 0


async def tune(path: Path) -> Tuning:
    """The pools are read twice, since many would not fit in memory."""
    default = SelectorResult("default")
    repositories: dict[str, str] = {}
    choices: list[Choice] = []
    for pool in read_pools(path):
        try:
            steps = await steps_on(pool, {})
        except NotInLogError as lack:
            default.add(pool.task, lack)
            continue
        default.add(pool.task, PoolOutcome.of(steps, pool))
        repositories[pool.task] = _repository_of(pool)
        choices += [
            Choice(pool.task, [Contender(terms, pool.labels[at] or 0) for at, terms in each])
            for each in (step.contenders for step in steps)
            if each
        ]
    if not repositories:
        why = f"they lack {min(default.lacks)}" if default.lacks else "it is empty"
        raise InputError(f"no pool of {path} can be replayed: {why}; run `agentttc pilot`")
    fitter = WeightFitter(choices)
    folds = folds_of(repositories, FOLDS, seed=0, fewest=FEWEST_REPOSITORIES)
    fitted = [fitter.fit(unseen=fold) for fold in folds]
    by_task = {task: each for fold, each in zip(folds, fitted, strict=True) for task in fold}

    async def as_fitted(pool: LabelledPool) -> Fitted:
        return section_with(by_task[pool.task]), None

    # The real replay, in which other weights may also stop a step sooner or later.
    usable = (pool for pool in read_pools(path) if pool.task in by_task)
    (tuned,) = await compare_selectors(usable, {"tuned": as_fitted})
    has_enough = len(set(repositories.values())) >= FEWEST_REPOSITORIES
    return Tuning(
        pools=sum(map(len, default.by_task.values())),
        tasks=len(repositories),
        left_out=default.lacks.total(),
        folds=len(folds),
        split_by="repository" if has_enough else "task",
        weights=fitter.fit(),
        idle_terms=fitter.idle_terms,
        correct={each.name: float(each.means("correct").mean()) for each in (default, tuned)},
        tokens={each.name: float(each.means("tokens").mean()) for each in (default, tuned)},
        gain=paired_difference(tuned.means("correct") - default.means("correct", tuned.by_task)),
    )


def section_with(weights: dict[str, float]) -> dict[str, Any]:
    return {"evidence": {"weights": weights}}


def _repository_of(pool: LabelledPool) -> str:
    """Empty where neither the pool nor its task's name tells."""
    named = repository_of(pool.task)
    return pool.repo or (named if named != pool.task else "")
