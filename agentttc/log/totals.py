"""What an episode's steps add up to."""

from pydantic import BaseModel

from agentttc.log.records import StepRecord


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
