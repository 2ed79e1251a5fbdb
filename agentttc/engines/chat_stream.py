"""Puts a streamed chat completion back together."""

from typing import Any

from agentttc.actions import Message, text_of
from agentttc.actions.reasoning import THINK_END, reasoning_fields
from agentttc.engines.base import ChatResponse, Finish
from agentttc.engines.call_stream import CallStream, mend_surrogates
from agentttc.engines.events import UNREAD_LOGPROBS, object_in
from agentttc.errors import ServerUnavailableError

_TEXT_FIELDS = ("reasoning", "reasoning_content", "content", "refusal")
_ENVELOPE = ("id", "created", "model", "system_fingerprint", "prompt_token_ids")
# What is rebuilt here. The rest of a whole completion is handed on as it came.
_REBUILT = {*_TEXT_FIELDS, "role", "tool_calls", "index", "message", "finish_reason", "logprobs"}
# Servers have many words for a normal end, and few for the others.
_BROKEN = ("abort", "aborted", "cancelled", "error", "timeout", "insufficient_system_resource")
_FILTERED = ("content_filter", "safety", "recitation", "refusal", "sensitive")
_AT_LIMIT = ("length", "limit", "max_", "context", "repetition")
_NO_REASON = ("", "none", "null", "unknown")
_MOST_TOKENS = 1 << 24


class ChatStream:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.usage: dict[str, Any] = {}
        # The reply as the model might have written it, for when no logprobs show its tokens.
        self.spelt: list[str] = []
        # What the choice holds beside its message, such as `token_ids`.
        self.choice_fields: dict[str, Any] = {}
        self._logprobs: list[dict[str, Any]] = []
        self._unread_logprobs: list[bytes] = []
        self._message_fields: Message = {}
        self._envelope: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = {}
        self._calls = CallStream()
        self._closed = False

    def add(self, event: dict[str, Any]) -> None:
        """Take one chunk, or one whole completion."""
        if unread := event.pop(UNREAD_LOGPROBS, None):
            self._unread_logprobs.append(unread)
        if not self._envelope.get("id"):  # Azure's first chunk has an empty one.
            self._envelope |= {key: event[key] for key in _ENVELOPE if key in event}
        self._closed |= bool(event.get("done"))
        if usage := event.get("usage"):
            self.usage = _counted(usage) or self.usage
        for choice in filter(None, event.get("choices") or ()):
            if (reason := choice.get("finish_reason")) and str(reason).lower() not in _NO_REASON:
                self.finish_reason = str(reason).lower()
            if entries := _entries_in(choice.get("logprobs")):
                self.logprobs.extend(entries)
            if ids := choice.get("token_ids"):
                self.choice_fields.setdefault("token_ids", []).extend(ids)
            if (stop := choice.get("stop_reason")) is not None:
                self.choice_fields["stop_reason"] = stop
            if delta := choice.get("delta"):
                self._add_delta(delta, whole=False)
            elif (message := choice.get("message")) and self.is_empty:  # Else it is a repeat.
                self._add_delta(message, whole=True)
                self._closed = True
                self._envelope |= _others(event)
                self.choice_fields, self._message_fields = _others(choice), _others(message)

    @property
    def logprobs(self) -> list[dict[str, Any]]:
        for unread in self._unread_logprobs:
            self._logprobs += _entries_in(object_in(unread))
        self._unread_logprobs.clear()
        return self._logprobs

    @property
    def has_top_logprobs(self) -> bool:
        return bool(self._unread_logprobs) or any(e.get("top_logprobs") for e in self._logprobs)

    def _add_delta(self, delta: Message, whole: bool) -> None:
        for name in _TEXT_FIELDS:
            if (text := delta.get(name)) and isinstance(text, str | list):
                text = text if isinstance(text, str) else text_of({"content": text})
                if name == "content" and name not in self._texts:
                    self._end_thought()
                self._texts.setdefault(name, []).append(text)
                if name != "reasoning_content" or "reasoning" not in self._texts:
                    self.spelt.append(text)
        for piece in delta.get("tool_calls") or ():
            if not self._calls:
                self.spelt.append("<tool_call>")
            self.spelt.append(self._calls.add(piece or {}, whole))

    def _end_thought(self) -> None:
        if self._texts:
            self.spelt.append(THINK_END)

    def end(self, limit: int | None, url: str) -> None:
        """Settle how a stream that has closed ended, by what it holds. Raises if it broke off."""
        reason = self.finish_reason or ("stop" if self._closed and not self.is_empty else None)
        # Tool parsers close the JSON of a call that was cut off, and report a normal end.
        at_limit = self._calls and limit and self.usage.get("completion_tokens") == limit
        if finish_of(reason, url) == "length" or at_limit:
            self.finish_reason = "content_filter" if reason in _FILTERED else "length"
        else:
            self.finish_reason = "tool_calls" if self._calls else "stop"

    @property
    def is_empty(self) -> bool:
        return not (self._texts or self._calls)

    @property
    def message(self) -> Message:
        texts = {name: mend_surrogates("".join(parts)) for name, parts in self._texts.items()}
        return tidy_message(texts | {"tool_calls": self._calls.calls}) | self._message_fields

    @property
    def response(self) -> ChatResponse:
        choice = {"index": 0, "message": self.message, "finish_reason": self.finish_reason}
        choices = [choice | self.choice_fields]
        return self._envelope | {
            "object": "chat.completion",
            "choices": choices,
            "usage": self.usage,
        }


def _entries_in(logprobs: Any) -> list[dict[str, Any]]:
    entries = logprobs.get("content") if isinstance(logprobs, dict) else None
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []


def _others(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value and key not in _REBUILT}


def _counted(usage: Any) -> dict[str, Any]:
    """Without the counts that are null, or no counts."""
    return {
        name: value
        for name, value in (usage.items() if isinstance(usage, dict) else ())
        if not name.endswith("_tokens") or (isinstance(value, int) and 0 <= value < _MOST_TOKENS)
    }


def tidy_message(fields: dict[str, Any]) -> Message:
    """An assistant message with no empty fields, and its reasoning under both names in use."""
    message = {"role": "assistant", "content": fields.get("content")} | reasoning_fields(fields)
    return message | {name: fields[name] for name in ("tool_calls", "refusal") if fields.get(name)}


def finish_of(reason: str | None, url: str) -> Finish:
    """How a stream that has closed ended."""
    if reason is None or reason in _BROKEN:
        raise ServerUnavailableError(f"{url} broke off its reply; see the server's log")
    return "length" if reason in _FILTERED or any(w in reason for w in _AT_LIMIT) else "stop"


def prefilled_in(usage: dict[str, Any]) -> int:
    """Prompt tokens that missed the cache; 0 where the server does not say."""
    match usage:
        case {"prompt_tokens": int(prompt), "prompt_tokens_details": {"cached_tokens": int(hits)}}:
            return max(0, prompt - hits)
    return 0
