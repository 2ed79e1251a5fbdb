"""Where a reply's reasoning ends and its action begins."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

from agentttc.actions.formats import Message

THINK_END = "</think>"

_MESSAGE = "<|message|>"
# In a header, these show that the thought is over. Stop strings see no special token, so a server
# finds the final channel by the last.
_ACTION_SIGNS = ("to=functions", "<|channel|>final", "assistantfinal")
# A broken reply may open its next header without closing the body.
_BODY_END = re.compile(r"<\|(?:end|start|channel)\|>")
_CHANNEL = re.compile(r"<\|channel\|>\s*(\w*)")
_LONGEST_MARKER = 64


def reasoning_fields(message: Message) -> Message:
    """Its reasoning, if any, under both names: vLLM renamed the field, and ignores the other."""
    reasoning = message.get("reasoning") or message.get("reasoning_content")
    return {"reasoning": reasoning, "reasoning_content": reasoning} if reasoning else {}


class Boundary(Protocol):
    def find(self, pieces: Sequence[str], searched: int = 0) -> int | None:
        """How many tokens are reasoning, or None while it has not ended.

        `searched` says that the first so many pieces are known to hold no end.
        """

    def halt_at(self, pieces: Sequence[str]) -> tuple[str, ...]:
        """The markers at which decoding should next halt, so that no action is decoded."""


@dataclass(frozen=True)
class Delimited:
    """Reasoning is all that comes before the first of some markers."""

    markers: tuple[str, ...]

    def find(self, pieces: Sequence[str], searched: int = 0) -> int | None:
        start = max(0, searched - _LONGEST_MARKER)  # A marker may span tokens.
        tail = pieces[start:]
        text = "".join(tail)
        offsets = [offset for marker in self.markers if (offset := text.find(marker)) >= 0]
        return start + _token_at(tail, min(offsets)) if offsets else None

    def halt_at(self, pieces: Sequence[str]) -> tuple[str, ...]:
        return self.markers


@dataclass(frozen=True)
class Channels:
    """gpt-oss: reasoning is the opening run of analysis messages that have no recipient."""

    def find(self, pieces: Sequence[str], searched: int = 0) -> int | None:
        news = "".join(pieces[max(0, searched - _LONGEST_MARKER) :])
        if not any(marker in news for marker in (_MESSAGE, *_ACTION_SIGNS)):
            return None
        text = "".join(pieces)
        thought_end = 0
        while (body := text.find(_MESSAGE, thought_end)) >= 0:
            header = text[thought_end:body]
            if "to=" in header or set(_CHANNEL.findall(header)) != {"analysis"}:
                return _token_at(pieces, thought_end)
            if not (end := _BODY_END.search(text, body)):
                return None
            thought_end = end.start()
        acts = any(sign in text[thought_end:] for sign in _ACTION_SIGNS)
        return _token_at(pieces, thought_end) if acts else None

    def halt_at(self, pieces: Sequence[str]) -> tuple[str, ...]:
        # Not at <|end|>: another thought may follow, so each sibling would be resumed to see.
        return _ACTION_SIGNS


def boundary_of(pieces: Sequence[str], message: Message, openers: tuple[str, ...]) -> Boundary:
    """The boundary for a pool, from how its draft is written."""
    text = "".join(pieces).lstrip()
    if text.startswith("<|channel|>") or re.match(r"to=\S+\s*<\|channel\|>", text):
        return Channels()
    before, closed, _ = text.partition(THINK_END)
    opened = text.startswith("<think>") or message.get("reasoning")
    # An edit may quote the tag, so without an opening it only counts ahead of the action.
    if closed and (opened or not any(opener in before for opener in openers)):
        return Delimited((THINK_END,))
    return Delimited(openers)


def _token_at(pieces: Sequence[str], offset: int) -> int:
    return bisect_right(list(accumulate(map(len, pieces))), offset)
