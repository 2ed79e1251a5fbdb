"""Gives a replay's finalists the findings that the log has for them."""

from collections.abc import Sequence

from agentttc.evidence.ranking import count_votes, pair_to_judge
from agentttc.evidence.settings import KINDS, EvidenceSettings
from agentttc.findings import Findings
from agentttc.log.records import PoolRecord
from agentttc.pool import Candidate


def restore_findings(
    finalists: Sequence[Candidate], logged: PoolRecord, settings: EvidenceSettings
) -> str | None:
    """Returns what the log lacks, if anything."""
    gathered = {gathering.kind: gathering.available for gathering in logged.evidence}
    for kind in KINDS[1:]:
        if getattr(settings, kind) and kind not in gathered:
            return f"the evidence {kind}"
    if gathered.get("dry_run") and not settings.dry_run:
        return "effects as they would be read with no dry run"
    found: dict[Candidate, Findings] = {}
    for candidate in finalists:
        if not (findings := logged.candidates[candidate.index].evidence):
            return "evidence on candidates that were no finalists"
        found[candidate] = findings
        checks = findings.checks if settings.rerun else None
        candidate.findings = Findings(
            dry_run=findings.dry_run, effect=findings.effect, checks=checks
        )
    if settings.consensus:
        count_votes(finalists)
    if settings.judge and gathered["judge"]:
        for candidate in pair_to_judge(finalists):
            if (preference := found[candidate].preference) is None:
                return "the judge's view of other candidates"
            candidate.findings.preference = preference
    return None
