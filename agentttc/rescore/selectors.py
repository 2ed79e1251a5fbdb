"""Selectors side by side on labelled pools, each against the draft. The unit is the task."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from agentttc.labelled.records import LabelledPool
from agentttc.rescore.engine import NotInLogError
from agentttc.rescore.many import Prober, Section, outcomes_on
from agentttc.rescore.outcome import PoolOutcome
from agentttc.statistics import Floats, paired_difference


@dataclass
class SelectorResult:
    name: str
    by_task: dict[str, list[PoolOutcome]] = field(default_factory=lambda: defaultdict(list))
    # Why pools were left out, and how many.
    lacks: Counter[str] = field(default_factory=Counter)

    def add(self, task: str, outcome: PoolOutcome | NotInLogError) -> None:
        if isinstance(outcome, NotInLogError):
            self.lacks[str(outcome)] += 1
        else:
            self.by_task[task].append(outcome)

    def means(self, figure: str, tasks: Iterable[str] = ()) -> Floats:
        """One for each task, over its pools."""
        by_task = (self.by_task[task] for task in tasks or self.by_task)
        return np.array([fmean(getattr(each, figure) for each in of_task) for of_task in by_task])

    def summary(self) -> dict[str, Any]:
        outcomes = [outcome for of_task in self.by_task.values() for outcome in of_task]
        summary = {
            "name": self.name,
            "pools": len(outcomes) + self.lacks.total(),
            "replayed": len(outcomes),
            "tasks": len(self.by_task),
            "lacks": self.lacks,
            "caveats": Counter(caveat for outcome in outcomes for caveat in outcome.caveats),
        }
        if not outcomes:
            return summary
        means = {key: self.means(key) for key in ("correct", "draft", "tokens", "candidates")}
        gain = asdict(paired_difference(means["correct"] - means["draft"]))
        return summary | {key: float(each.mean()) for key, each in means.items()} | {"gain": gain}


async def compare_selectors(
    pools: Iterable[LabelledPool], selectors: Mapping[str, Section | Prober]
) -> list[SelectorResult]:
    results = [SelectorResult(name) for name in selectors]
    async for pool, outcomes in outcomes_on(pools, selectors):
        for result in results:
            result.add(pool.task, outcomes[result.name])
    return results
