"""Ranks a replay's finalists by the findings that the log has for them."""

from collections.abc import Sequence

from agentttc.evidence.base import Evidence
from agentttc.evidence.effects import ReadEffects
from agentttc.evidence.review import ranking
from agentttc.evidence.settings import EvidenceSettings
from agentttc.log.records import PoolRecord
from agentttc.pool import Candidate
from agentttc.rescore.engine import NotInLogError
from agentttc.rescore.stand_ins import LoggedTerms


def rank_as_logged(
    finalists: Sequence[Candidate],
    logged: PoolRecord,
    settings: EvidenceSettings,
    by_strategy: bool,
) -> list[Candidate]:
    available = {report.kind: report.available for report in logged.evidence}
    available.setdefault(ReadEffects().name, True)  # The first logs have effects, and no report.
    wanted = settings.kinds(has_sandbox=True)
    if available.get("dry_run") and all(kind.name != "dry_run" for kind in wanted):
        raise _lacks("effects as they would be read with no dry run")
    for finalist in finalists:
        if not (findings := logged.candidates[finalist.index].evidence):
            raise _lacks("evidence on candidates that were no finalists")
        finalist.findings = findings.model_copy(deep=True)
    kinds: list[Evidence] = []
    for kind in wanted:
        if kind.name in available:
            kinds += [kind] * available[kind.name]
        elif isinstance(settings.switches.get(kind.name), Evidence):
            raise _lacks(f"the evidence {kind.name}")
    if lack := next(filter(None, (kind.restore(finalists) for kind in kinds)), None):
        raise _lacks(lack)
    others = LoggedTerms.of(logged, settings)
    weights = settings.weights | dict.fromkeys(others.values, 1.0)
    return ranking(finalists, [*kinds, others], weights, by_strategy)


def _lacks(what: str) -> NotInLogError:
    return NotInLogError(f"{what}; evidence cannot be gathered again, so add --set evidence=[]")
