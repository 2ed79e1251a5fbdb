"""What an episode's steps add up to."""

from collections.abc import Mapping

from pydantic import BaseModel

from agentttc.log.records import StepRecord


class EvidenceTotals(BaseModel):
    """One kind of evidence, over the fan-outs that asked for it."""

    asked: int = 0
    unavailable: int = 0
    # The first reason for that.
    why: str = ""

    def add(self, other: "EvidenceTotals") -> None:
        self.asked += other.asked
        self.unavailable += other.unavailable
        self.why = self.why or other.why


class Totals(BaseModel):
    steps: int = 0
    unparsable: int = 0
    critical: int = 0
    fanouts: int = 0
    # Fan-outs that a sibling won, that a limit cut short, and that failed.
    replaced: int = 0
    cut: int = 0
    fallbacks: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    decoded_tokens: int = 0
    seconds: float = 0.0
    fanout_seconds: float = 0.0
    evidence: dict[str, EvidenceTotals] = {}

    def add(self, record: StepRecord) -> None:
        self.steps += 1
        self.unparsable += record.outcome == "unparsable"
        self.critical += bool(record.trigger and record.trigger.critical)
        self.fanouts += record.outcome in ("selected", "fallback")
        self.replaced += bool(record.pool and record.pool.winner)
        self.cut += bool(record.pool and record.pool.cut)
        self.fallbacks += record.outcome == "fallback"
        self.prompt_tokens += record.tokens.prompt
        self.reply_tokens += record.tokens.reply
        self.decoded_tokens += record.tokens.decoded
        self.seconds += record.seconds.total
        self.fanout_seconds += record.seconds.fanout
        for each in record.pool.evidence if record.pool else ():
            totals = self.evidence.setdefault(each.kind, EvidenceTotals())
            totals.asked += 1
            if not each.available:
                totals.add(EvidenceTotals(unavailable=1, why=each.note))


def evidence_warnings(evidence: Mapping[str, EvidenceTotals]) -> list[str]:
    return [
        f"The evidence {kind} was unavailable in {totals.unavailable:,} of the {totals.asked:,} "
        f"fan-outs that asked for it. First reason: {totals.why}"
        for kind, totals in evidence.items()
        if totals.unavailable
    ]
