"""A chat reply's tokens: those that its logprobs show, and stand-ins for any that they do not."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from agentttc.engines.base import CONFIDENCE, Tokens
from agentttc.engines.call_stream import mend_surrogates
from agentttc.engines.chat_stream import ChatStream, prefilled_in

_CHARACTERS_PER_TOKEN = 4


class TokenCursor:
    """Each `take` gives the tokens that have come since the last."""

    def __init__(self, stream: ChatStream, read: Callable[[list[dict[str, Any]]], Tokens]) -> None:
        self._stream, self._read = stream, read
        self._entries = self._parts = self._given = 0
        self._has_ids = False

    def take(self, estimate: bool) -> Tokens:
        """With `estimate`, text that came with no logprobs counts, at most a token to a chunk."""
        stream = self._stream
        if stream.logprobs or not estimate:
            tokens = self._read_or_count(stream.logprobs[self._entries :])
            self._entries = len(stream.logprobs)
        else:
            parts = stream.spelt[self._parts :]
            text = "".join(parts)
            tokens = _stand_ins(text, min(len(parts), len(text) // _CHARACTERS_PER_TOKEN))
            self._parts += len(parts) if tokens else 0
        self._given += len(tokens)
        self._has_ids |= bool(tokens.ids)
        return tokens

    def take_rest(self) -> Tokens:
        """For a reply that has ended. The total is then the server's own count, if it gave one."""
        stream = self._stream
        tokens, total = self.take(estimate=False), stream.usage.get("completion_tokens", 0)
        if not stream.logprobs:
            total = total or max(len(stream.spelt), _estimate(stream.spelt))
            text = "".join(stream.spelt[self._parts :])
            tokens = _stand_ins(text, max(total - self._given, bool(text)))
        elif total > self._given and not self._has_ids:  # There is no stand-in for an id.
            tokens.extend(_stand_ins("", total - self._given))
        tokens.finish = "stop" if stream.finish_reason in ("stop", "tool_calls") else "length"
        tokens.prefilled, tokens.choice_fields = prefilled_in(stream.usage), stream.choice_fields
        return tokens

    def _read_or_count(self, entries: list[dict[str, Any]]) -> Tokens:
        try:
            return self._read(entries)
        except (AttributeError, OverflowError, TypeError, ValueError):
            return _stand_ins("", len(entries))  # Logprobs in a form of the server's own.


def _estimate(parts: list[str]) -> int:
    return sum(map(len, parts)) // _CHARACTERS_PER_TOKEN


def _stand_ins(text: str, count: int) -> Tokens:
    """The text in so many even pieces, none of which has a confidence."""
    text = mend_surrogates(text)
    cuts = [len(text) * place // max(count, 1) for place in range(count + 1)]
    pieces = [text[start:end] for start, end in pairwise(cuts)]
    return Tokens(pieces=pieces, signals={CONFIDENCE: [math.nan] * count})
