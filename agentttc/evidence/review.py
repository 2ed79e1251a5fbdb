"""Gathers each kind of evidence that is on, and ranks the finalists by the sum of their terms."""

import asyncio
import functools
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from agentttc.errors import describe
from agentttc.evidence.base import Evidence, NothingToRun
from agentttc.evidence.context import StepContext
from agentttc.evidence.remembering import RememberingSandbox
from agentttc.evidence.score import rank_by_score, strategy_term
from agentttc.findings import EvidenceReport, Findings
from agentttc.pool import Candidate

logger = logging.getLogger(__name__)

# Time for a sandbox to report what has ended, once the deadline has passed.
_GRACE_SECONDS = 15


class Review:
    def __init__(
        self, step: StepContext, kinds: Sequence[Evidence], weights: Mapping[str, float]
    ) -> None:
        # Of the latest look at the pool.
        self.finalists: Sequence[Candidate] = ()
        self.reports: list[EvidenceReport] = []
        # What the step has waited for evidence, in all.
        self.seconds = 0.0
        self._step, self.kinds, self._weights = step, kinds, weights
        self._seconds_by_kind = defaultdict[str, float](float)
        if sandbox := step.workspace.sandbox:
            step.workspace = replace(step.workspace, sandbox=RememberingSandbox(sandbox))

    @property
    def runs_commands(self) -> bool:
        return bool(self._step.workspace.sandbox) and any(k.needs_sandbox for k in self.kinds)

    def has_failing_check(self) -> bool:
        return self.runs_commands and any(k.has_failing_check(self._step) for k in self.kinds)

    def prepare(self) -> None:
        """Start what needs no candidate, so that it overlaps their decoding."""
        if not (step := self._step).prepared:
            step.prepared = {k.name: asyncio.create_task(k.prepare(step)) for k in self.kinds}

    async def glance(self, passed: Sequence[Candidate], waited_for: bool = True) -> list[Candidate]:
        """As `rank`, by those kinds alone that can settle a step."""
        kinds = [kind for kind in self.kinds if kind.after_each_wave]
        return await self._look(passed, kinds, False, waited_for)

    async def confirm(self, passed: Sequence[Candidate]) -> list[Candidate]:
        """As `glance`, and by the kinds that can show what else an edit breaks."""
        kinds = [kind for kind in self.kinds if kind.after_each_wave or kind.confirms_a_stop]
        self._step.confirming = True
        try:
            return await self._look(passed, kinds, False, True)
        finally:
            self._step.confirming = False

    async def rank(self, finalists: Sequence[Candidate], by_strategy: bool) -> list[Candidate]:
        """Those that may win, best first. `by_strategy` makes the given order a term."""
        return await self._look(finalists, self.kinds, by_strategy, True)

    async def _look(
        self,
        finalists: Sequence[Candidate],
        kinds: Sequence[Evidence],
        by_strategy: bool,
        waited_for: bool,
    ) -> list[Candidate]:
        step, started = self._step, time.monotonic()
        for earlier in self.finalists:
            earlier.findings = Findings()
            step.edits.pop(earlier, None)
        self.finalists, self.reports, step.finalists = finalists, [], list(finalists)
        available: list[Evidence] = []
        for _, group in groupby(kinds, key=lambda kind: kind.stage):
            if not step.finalists:
                break
            of_stage = list(group)
            reports = await asyncio.gather(*map(self._gather, of_stage))
            self.reports += reports
            available += [k for k, each in zip(of_stage, reports, strict=True) if each.available]
            # Later stages spend their time on the best so far.
            step.finalists = ranking(finalists, available, self._weights, by_strategy)
        self.seconds += (time.monotonic() - started) * waited_for
        return step.finalists

    async def close(self) -> None:
        for task in self._step.prepared.values():
            task.cancel()
        await asyncio.gather(*self._step.prepared.values(), return_exceptions=True)

    async def _gather(self, kind: Evidence) -> EvidenceReport:
        step, started = self._step, time.monotonic()
        try:
            async with asyncio.timeout(step.deadline + _GRACE_SECONDS * kind.needs_sandbox):
                available, note = True, await kind.gather(step)
        except Exception as error:  # Whatever went wrong, the other terms still stand.
            late = isinstance(error, TimeoutError)
            available, note = False, "it ran past its time limit" if late else describe(error)
            _warn_once(kind.name, note)
        self._seconds_by_kind[kind.name] += time.monotonic() - started
        return EvidenceReport(
            kind=kind.name,
            available=available,
            idle=isinstance(note, NothingToRun),
            note=note,
            seconds=self._seconds_by_kind[kind.name],
            checks=step.checks.get(kind.name, []),
            tokens=step.advisor.decoded[kind.name],
        )


def ranking(
    finalists: Sequence[Candidate],
    kinds: Sequence[Evidence],
    weights: Mapping[str, float],
    by_strategy: bool,
) -> list[Candidate]:
    """For a step and its replay alike. `finalists` are in the strategy's order."""
    contenders = []
    for finalist in finalists:
        if (findings := finalist.findings).objection:
            findings.terms, findings.total, findings.lost_on = {}, None, None
        else:
            contenders.append(finalist)
    if not contenders:
        return []
    terms = [kind.terms(contenders) for kind in kinds]
    return rank_by_score(contenders, terms + [strategy_term(contenders)] * by_strategy, weights)


@functools.lru_cache(maxsize=256)
def _warn_once(kind: str, why: str) -> None:
    logger.warning("ttc.evidence.%s is unavailable, so edits are ranked without it: %s", kind, why)
