"""An engine decodes from a shared prefix and reports tokens and signals. It knows no strategy."""

from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from agentttc.actions import Message
from agentttc.probes.grid import Floats
from agentttc.probes.signals import CONFIDENCE as CONFIDENCE
from agentttc.probes.signals import Readout as Readout

# An OpenAI chat completions body, and the reply to one.
ChatRequest = dict[str, Any]
ChatResponse = dict[str, Any]

Finish = Literal["stop", "length"]

# Tokens to a chunk. Fewer, larger chunks cost both ends less, but delay each decision.
STREAM_INTERVAL = 16


@dataclass(frozen=True)
class Capabilities:
    # Can a candidate be continued from its tokens? Pauses and forks need that.
    resume: bool
    signals: frozenset[str] = frozenset({CONFIDENCE})


@dataclass
class Tokens:
    """A run of decoded tokens. `pieces` and each signal hold one entry a token, or none."""

    ids: list[int] = field(default_factory=list)
    # Each token's text, special tokens included. Reported along with signals.
    pieces: list[str] = field(default_factory=list)
    # NaN marks a position with no usable value.
    signals: dict[str, list[float]] = field(default_factory=dict)
    # Set when the reply has ended, which a halt at a marker is not.
    finish: Finish | None = None
    # Prompt tokens that were computed for this run because no cache held them.
    prefilled: int = 0
    # ZIP-RC's joint at each token. Too large for the log, which has its expectations.
    joints: list[Floats] = field(default_factory=list, compare=False, repr=False)
    # Once the reply has ended: what its choice holds beside the message, for the caller.
    choice_fields: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __len__(self) -> int:
        return max(len(self.ids), len(self.pieces))

    def extend(self, more: "Tokens") -> None:
        self.ids += more.ids
        self.pieces += more.pieces
        self.joints += more.joints
        for name, values in more.signals.items():
            self.signals.setdefault(name, []).extend(values)
        self.finish, self.choice_fields = more.finish, more.choice_fields
        self.prefilled += more.prefilled


@dataclass(frozen=True)
class Extension:
    """One stretch of decoding for one candidate."""

    # Names the candidate within its prefix, so that an engine can keep its state.
    candidate: int
    # What the candidate, or the parent that it was forked from, has decoded so far.
    after: Sequence[int]
    seed: int
    # None asks for no signals and no pieces, which is cheaper.
    readout: Readout | None
    # Halt, with `finish` unset, after the token that completes one of these. Only a saving:
    # an engine may ignore it.
    halt_at: tuple[str, ...] = ()
    # The candidate that this one was forked from, for a probe that remembers earlier steps.
    parent: int | None = None
    # How many tokens an engine may hold back, to report them together.
    interval: int = STREAM_INTERVAL


@dataclass(frozen=True)
class Draft:
    response: ChatResponse
    # Called on critical steps only, so that routine ones do not pay for it.
    tokens: Callable[[], Tokens]

    @property
    def message(self) -> Message:
        message: Message = self.response["choices"][0]["message"]
        return message


class Prefix(Protocol):
    """One prompt, encoded once, with the sampling settings of its request."""

    @property
    def resumable(self) -> bool:
        """False where candidates must be decoded whole, as under a grammar."""

    def decode(self, extension: Extension) -> AsyncGenerator[Tokens, None]:
        """Yield new tokens until the reply ends or halts. Closing the generator aborts it.

        Many run at once. The request's `max_tokens` covers `after` and the new tokens together.
        """

    async def parse(self, candidate: int, tokens: Tokens) -> Message:
        """The assistant message that a finished candidate spells."""

    async def aclose(self) -> None: ...


@runtime_checkable
class Recomputing(Protocol):
    """A prefix whose candidates may lose some of their cache when they pause."""

    def resume_cost(self, decoded: int) -> int:
        """The tokens that a candidate of this length prefills again to go on, or its fork does."""


class Engine(Protocol):
    """Shared by every agent in the process, and used from one event loop."""

    @property
    def name(self) -> str: ...

    @property
    def capabilities(self) -> Capabilities: ...

    async def draft(
        self, request: ChatRequest, readout: Readout, watch: Callable[[Draft], None] | None = None
    ) -> Draft:
        """Answer the request as an ordinary chat completion.

        An engine may show `watch` the reply so far, now and then, from the event loop.
        """

    async def open(self, request: ChatRequest) -> Prefix: ...


@runtime_checkable
class Probing(Protocol):
    """An engine that can report more than confidence."""

    async def prepare(self, readout: Readout) -> None:
        """Get ready to report the readout, or raise an error that names the fix. Cheap twice."""
