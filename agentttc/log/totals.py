"""What an episode's steps add up to."""

from collections.abc import Mapping
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from agentttc.log.records import StepRecord


class EvidenceTotals(BaseModel):
    """One kind of evidence, over the fan-outs that asked for it."""

    asked: int = 0
    idle: int = 0  # It worked, but had nothing to run.
    unavailable: int = 0
    # The first reason for that.
    why: str = ""

    def add(self, other: "EvidenceTotals") -> None:
        self.asked += other.asked
        self.idle += other.idle
        self.unavailable += other.unavailable
        self.why = self.why or other.why


def _once_named(former: str, name: str) -> Any:
    """Trajectories of the first release hold some counters under other names."""
    return Field(default=0, validation_alias=AliasChoices(name, former))


class Counters(BaseModel):
    """What the viewer, a trajectory and a run's report all count."""

    steps: int = 0
    prompt_tokens: int = 0
    decoded_tokens: int = 0  # The losers' too.
    recomputed_tokens: int = 0  # Prefilled again for siblings.
    unparsable_drafts: int = _once_named("unparsable", "unparsable_drafts")
    fan_outs: int = _once_named("fanouts", "fan_outs")
    # Fan-outs that a sibling won, that a limit cut short, and that failed.
    drafts_replaced: int = _once_named("replaced", "drafts_replaced")
    cut_short: int = _once_named("cut", "cut_short")
    fallen_back: int = _once_named("fallbacks", "fallen_back")
    evidence: dict[str, EvidenceTotals] = {}  # By kind.


class Totals(Counters):
    critical: int = 0
    reply_tokens: int = 0
    seconds: float = 0.0
    fanout_seconds: float = 0.0

    def add(self, record: StepRecord) -> None:
        self.steps += 1
        self.unparsable_drafts += record.outcome == "unparsable"
        self.critical += bool(record.trigger and record.trigger.critical)
        self.fan_outs += record.outcome in ("selected", "fallback") or (
            record.pool is not None and record.pool.winner is not None
        )
        self.drafts_replaced += bool(record.pool and record.pool.winner)
        self.cut_short += bool(record.pool and record.pool.cut)
        self.fallen_back += record.outcome == "fallback"
        self.prompt_tokens += record.tokens.prompt
        self.reply_tokens += record.tokens.reply
        self.decoded_tokens += record.tokens.decoded
        self.recomputed_tokens += record.tokens.recomputed
        self.seconds += record.seconds.total
        self.fanout_seconds += record.seconds.fanout
        for each in record.pool.evidence if record.pool else ():
            totals = self.evidence.setdefault(each.kind, EvidenceTotals())
            totals.asked += 1
            totals.idle += each.idle
            if not each.available:
                totals.add(EvidenceTotals(unavailable=1, why=each.note))


def evidence_warnings(evidence: Mapping[str, EvidenceTotals]) -> list[str]:
    return [
        f"The evidence {kind} was unavailable in {totals.unavailable:,} of the {totals.asked:,} "
        f"fan-outs that asked for it. First reason: {totals.why}"
        for kind, totals in evidence.items()
        if totals.unavailable
    ]
