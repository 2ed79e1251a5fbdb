"""The log's types. A later release may add fields; any other change raises the version."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from agentttc.actions import Message
from agentttc.findings import EvidenceReport, Findings

VERSION = 1
# Of the records whose prompt has `reused`. All others stay readable by earlier releases.
VERSION_WITH_REUSE = 2
# In place of the id of a token that may spell a secret.
WITHHELD_ID = -1

Fate = Literal["won", "outranked", "rejected", "dropped", "failed", "unfinished"]
Outcome = Literal["routine", "unparsable", "draft", "selected", "fallback", "error", "cancelled"]


class TriggerRecord(BaseModel):
    critical: bool
    reason: str
    paths: list[str] = []
    lines: int = 0


class TokenCounts(BaseModel):
    prompt: int = 0
    draft: int = 0
    # The reply that the agent got.
    reply: int = 0
    # Every token decoded for the step, the losers' too.
    decoded: int = 0
    # Tokens that siblings had to prefill again, because the prefix cache lacked them.
    recomputed: int = 0


class StepSeconds(BaseModel):
    total: float
    draft: float
    # What the fan-out added after the draft had ended.
    fanout: float = 0.0
    # How long before the draft's end the siblings started.
    head_start: float = 0.0
    # What the strategy spent on deciding.
    controller: float = 0.0
    # The part of `fanout` that went to evidence, after the search.
    evidence: float = 0.0


class Reuse(NamedTuple):
    """`length` of the base's messages, from `start` on, are inserted at position `at`."""

    at: int
    start: int
    length: int


class PromptRecord(BaseModel):
    """The first `kept` messages of the record `base`, and then `messages`."""

    base: str | None = None
    kept: int = 0
    messages: list[Message]
    # Where an early message changed: the later ones that did not. Applied in order.
    reused: list[Reuse] | None = None
    # The rest of the request: tools and sampling settings. None if they are the base's.
    request: dict[str, Any] | None = None


class CandidateRecord(BaseModel):
    index: int
    fate: Fate
    note: str = ""
    score: float | None = None
    scope: Literal["reasoning", "full"] | None = None
    scored_tokens: int | None = None
    reasoning_end: int | None = None
    finish: Literal["stop", "length"] | None = None
    parent: int | None = None
    inherited: int = 0
    token_ids: list[int] = []
    # Pieces and signals stop where only the action was left to decode.
    pieces: list[str] = []
    signals: dict[str, list[float | None]] = {}
    # Only for the candidates that were parsed.
    message: Message | None = None
    actions: list[tuple[str, dict[str, Any]]] = []
    # Only for the finalists.
    evidence: Findings | None = None


class MoveRecord(BaseModel):
    kind: Literal["start", "pause", "resume", "fork", "drop"]
    candidate: int
    # The candidate's length then, inherited tokens included.
    tokens: int
    # Since the search began.
    seconds: float
    # Of a fork, which stands for the child's start.
    parent: int | None = None
    reason: str | None = None


class PoolRecord(BaseModel):
    # The `ttc` settings that decide a search: n, strategy, trigger, scope, filter and so on.
    settings: dict[str, Any]
    scope: Literal["reasoning", "full", "per-candidate"]
    seed: int
    winner: int | None = None
    why: str
    cut: Literal["deadline", "stall", "tokens"] | None = None
    # Why the step was settled before the pool had all n.
    stopped: str | None = None
    candidates: list[CandidateRecord]
    # What the search did to the siblings, in order.
    moves: list[MoveRecord] = []
    evidence: list[EvidenceReport] = []


class StepRecord(BaseModel):
    # First, so that a reader can tell even a torn line from another program's.
    version: int = VERSION
    id: str
    episode: str
    # How many replies the history held.
    step: int
    time: float
    model: str
    engine: str
    outcome: Outcome
    error: str | None = None
    # The first words of the task, on the first record that a writer stores of an episode.
    title: str | None = None
    # What the agent was given to do, as text. Empty if the reply had no action.
    action: str | None = None
    trigger: TriggerRecord | None = None
    tokens: TokenCounts
    seconds: StepSeconds
    prompt: PromptRecord | None = None
    pool: PoolRecord | None = None
