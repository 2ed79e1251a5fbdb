"""Gathers each kind of evidence that is on, and falls back where one is unavailable."""

import functools
import logging
import time

from agentttc.errors import describe
from agentttc.evidence import consensus, dry_run, judge, rerun
from agentttc.evidence.base import Evidence, StepContext
from agentttc.findings import EvidenceReport

logger = logging.getLogger(__name__)

# In this order, since each builds on what those before it have found.
_EVIDENCE: dict[str, Evidence] = {
    "dry_run": dry_run.gather,
    "consensus": consensus.gather,
    "rerun": rerun.gather,
    "judge": judge.gather,
}


async def review(case: StepContext) -> list[EvidenceReport]:
    return [await _gather(kind, case) for kind in _EVIDENCE if getattr(case.settings, kind)]


async def _gather(kind: str, case: StepContext) -> EvidenceReport:
    started = time.monotonic()
    try:
        available, note = True, await _EVIDENCE[kind](case)
    except Exception as error:  # Whatever went wrong, the ranking so far still stands.
        available, note = False, describe(error)
        _warn_once(kind, note)
    return EvidenceReport(
        kind=kind,
        available=available,
        note=note,
        seconds=time.monotonic() - started,
        checks=case.checks if kind == "rerun" else [],
    )


@functools.lru_cache(maxsize=256)
def _warn_once(kind: str, why: str) -> None:
    logger.warning("ttc.evidence.%s is unavailable, so edits are ranked without it: %s", kind, why)
