"""From a pilot's comparison to what to run next, and what that will cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from agentttc.harness.pilot.baseline import BaselineRun
from agentttc.harness.pilot.comparison import DRAFT, PoolComparison, selectors
from agentttc.harness.pilot.records import PilotStep
from agentttc.harness.store.mini_runs import covered_seconds
from agentttc.statistics import Estimate, repeats_needed

# The repeats of the run that a pilot's own tokens are set against.
USUAL_REPEATS = 8
_DEFAULT = "default"


@dataclass(frozen=True)
class PilotAdvice:
    preset: str
    # Whether its gain at a step is more than noise.
    shown: bool
    # Over all tasks, with nothing gained where the agent makes no edit.
    gain: Estimate
    # A two-arm run that would show that gain four times in five. None if no run would.
    tasks: int
    repeats: int | None
    gpu_hours: float | None


@dataclass(frozen=True)
class PilotCost:
    decoded_tokens: int
    # An estimate for `baseline` and `default` on the same tasks, with USUAL_REPEATS.
    run_tokens: int
    share: float


class RunForecast:
    """A run's cost, from the baseline's episodes and what selection adds to each of their edits."""

    def __init__(
        self, baseline: BaselineRun, steps: Sequence[PilotStep], comparison: PoolComparison
    ) -> None:
        self._baseline, self._steps, self._comparison = baseline, steps, comparison
        self._edits = fmean(step.edits for step in steps)

    def advice(self, tasks: int, gpus: float) -> PilotAdvice:
        comparison, preset = self._comparison, self._best_selector()
        lead = comparison.lead(preset, DRAFT)
        editing = fmean(step.edits > 0 for step in self._steps)
        gain = Estimate(editing * lead.value, editing * lead.low, editing * lead.high)
        rate = editing * float(comparison.correct(DRAFT).mean())
        repeats = repeats_needed(gain.value, rate, tasks) or None
        hours = None
        if repeats and (plain := self._baseline.seconds / len(self._baseline.episodes)):
            spans = [step.span for step in self._steps if step.span]
            a_token = covered_seconds(spans) / sum(step.pool_tokens for step in self._steps)
            both = 2 * plain + a_token * self._added_tokens(preset)
            hours = gpus * tasks * repeats * both / 3600
        return PilotAdvice(preset, lead.low > 0, gain, tasks, repeats, hours)

    def cost(self) -> PilotCost:
        tasks = {step.task for step in self._steps}
        episodes = [each for each in self._baseline.episodes if each.task in tasks]
        plain = fmean([e.activity.decoded_tokens for e in episodes if e.activity] or [0])
        run = round(USUAL_REPEATS * len(tasks) * (2 * plain + self._added_tokens(_DEFAULT)))
        own = sum(step.decoded_tokens for step in self._steps)
        return PilotCost(own, run, own / max(run, 1))

    def _best_selector(self) -> str:
        """One of so many will lead by luck, so the default stays unless it is clearly beaten."""
        comparison = self._comparison
        compared = [name for name in selectors() if name not in comparison.left_out]
        leads = {name: comparison.lead(name, _DEFAULT, len(compared)) for name in compared}
        better = [name for name, lead in leads.items() if lead.low > 0]
        return max(better, key=lambda name: leads[name].value, default=_DEFAULT)

    def _added_tokens(self, selector: str) -> float:
        own, draft = (self._comparison.summary(name).tokens for name in (selector, DRAFT))
        return self._edits * (own - draft)
