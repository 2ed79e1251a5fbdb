"""Gathers each kind of evidence that is on, and ranks the finalists by the sum of their terms."""

import asyncio
import functools
import logging
import time
from collections.abc import Mapping, Sequence
from itertools import groupby

from agentttc.errors import describe
from agentttc.evidence.base import Evidence
from agentttc.evidence.context import StepContext
from agentttc.evidence.score import rank_by_score, strategy_term
from agentttc.findings import EvidenceReport
from agentttc.pool import Candidate

logger = logging.getLogger(__name__)

# Time for a sandbox to report what has ended, once the deadline has passed.
_GRACE_SECONDS = 15


class Review:
    def __init__(
        self, step: StepContext, kinds: Sequence[Evidence], weights: Mapping[str, float]
    ) -> None:
        self.reports: list[EvidenceReport] = []
        self.seconds = 0.0
        self._step, self._kinds, self._weights = step, kinds, weights

    def prepare(self) -> None:
        """Start what needs no candidate, so that it overlaps their decoding."""
        step = self._step
        step.prepared = {k.name: asyncio.create_task(k.prepare(step)) for k in self._kinds}

    async def rank(self, finalists: Sequence[Candidate], by_strategy: bool) -> list[Candidate]:
        """Those that may win, best first. `by_strategy` makes the given order a term."""
        step, started = self._step, time.monotonic()
        step.finalists = list(finalists)
        available: list[Evidence] = []
        for _, of_stage in groupby(self._kinds, key=lambda kind: kind.stage):
            kinds = list(of_stage)
            reports = await asyncio.gather(*map(self._gather, kinds))
            self.reports += reports
            available += [k for k, report in zip(kinds, reports, strict=True) if report.available]
            # Later stages spend their time on the best so far.
            step.finalists = ranking(finalists, available, self._weights, by_strategy)
        self.seconds = time.monotonic() - started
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
        return EvidenceReport(
            kind=kind.name,
            available=available,
            note=note,
            seconds=time.monotonic() - started,
            checks=step.checks.get(kind.name, []),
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
