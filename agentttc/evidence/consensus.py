"""Consensus: finalists with the same effect vote together."""

from agentttc.evidence.base import StepContext
from agentttc.evidence.effects import with_effects
from agentttc.evidence.ranking import count_votes


async def gather(case: StepContext) -> str:
    voters = with_effects(case)
    groups = count_votes(case.finalists)
    seen = "" if all(effect.observed for _, effect in voters) else ", read from the actions' text"
    return f"voters: {len(voters)}, distinct effects: {groups}{seen}"
