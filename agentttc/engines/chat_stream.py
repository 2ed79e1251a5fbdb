"""Puts a streamed chat completion back together."""

from typing import Any

from agentttc.actions import Message
from agentttc.actions.reasoning import reasoning_fields
from agentttc.engines.base import ChatResponse, Finish
from agentttc.errors import ServerUnavailableError

_TEXT_FIELDS = ("content", "reasoning", "reasoning_content", "refusal")
_ENVELOPE = ("id", "created", "model", "system_fingerprint")


class ChatStream:
    def __init__(self) -> None:
        self.logprobs: list[dict[str, Any]] = []
        self.finish_reason: str | None = None
        self.usage: dict[str, Any] = {}
        self._envelope: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = {}
        self._calls: dict[int, dict[str, Any]] = {}

    def add(self, event: dict[str, Any]) -> None:
        """Take one chunk, or one whole completion."""
        self._envelope = self._envelope or {key: event[key] for key in _ENVELOPE if key in event}
        self.usage = event.get("usage") or self.usage
        for choice in event.get("choices") or ():
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            self.logprobs += (choice.get("logprobs") or {}).get("content") or ()
            delta = choice.get("delta") or choice.get("message") or {}
            for name in _TEXT_FIELDS:
                if text := delta.get(name):
                    self._texts.setdefault(name, []).append(text)
            for position, call in enumerate(delta.get("tool_calls") or ()):
                self._add_call(call.get("index", position), call)

    def _add_call(self, index: int, delta: dict[str, Any]) -> None:
        call = self._calls.setdefault(index, {"id": None, "name": "", "arguments": []})
        function = delta.get("function") or {}
        call["id"] = delta.get("id") or call["id"]
        call["name"] = function.get("name") or call["name"]
        call["arguments"].append(function.get("arguments") or "")

    @property
    def is_empty(self) -> bool:
        return not (self._texts or self._calls)

    @property
    def message(self) -> Message:
        texts = {name: "".join(parts) for name, parts in self._texts.items()}
        calls = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": "".join(call["arguments"])},
            }
            for call in self._calls.values()
        ]
        return tidy_message(texts | {"tool_calls": calls})

    @property
    def response(self) -> ChatResponse:
        choice = {"index": 0, "message": self.message, "finish_reason": self.finish_reason}
        completion = {"object": "chat.completion", "choices": [choice], "usage": self.usage}
        return self._envelope | completion


def tidy_message(fields: dict[str, Any]) -> Message:
    """An assistant message with no empty fields, and its reasoning under both names in use."""
    message = {"role": "assistant", "content": fields.get("content")} | reasoning_fields(fields)
    return message | {name: fields[name] for name in ("tool_calls", "refusal") if fields.get(name)}


def finish_of(reason: str | None, url: str) -> Finish:
    """How a stream that has closed ended."""
    if reason in (None, "abort", "error"):
        raise ServerUnavailableError(f"{url} broke off its reply; see the server's log")
    return "stop" if reason in ("stop", "tool_calls", "function_call") else "length"


def prefilled_in(usage: dict[str, Any]) -> int:
    """Prompt tokens that missed the cache; 0 where the server does not say."""
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return 0 if cached is None else int(usage["prompt_tokens"] - cached)
