"""What the proxy asks of a wire API. A dialect knows nothing of selection."""

import uuid
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import orjson

from agentttc.adapters.proxy.errors import RefusalError
from agentttc.engines.base import ChatRequest, ChatResponse
from agentttc.step.preview import TextField

Json = dict[str, Any]


class Dialect(ABC):
    """One request and its reply. The methods that return bytes write the events of a stream."""

    path: ClassVar[str]
    # Where it counts a prompt's tokens, if it does.
    count_path: ClassVar[str | None] = None
    # The request as a chat completion's.
    request: ChatRequest

    @abstractmethod
    def __init__(self, body: Json) -> None:
        """Raises MalformedRequestError, naming the field as the caller spelt it."""

    @abstractmethod
    def whole(self, response: ChatResponse) -> Json:
        """The reply to a request that is not streamed."""

    @abstractmethod
    def opening(self, response: ChatResponse) -> bytes:
        """The first events. `response` is the reply so far, which may be empty."""

    @abstractmethod
    def text(self, field: TextField, text: str) -> bytes:
        """More reasoning, or more content."""

    @abstractmethod
    def ending(self, response: ChatResponse) -> bytes:
        """All that follows the text: the tool calls, why the reply ended, and its usage."""

    @abstractmethod
    def keep_alive(self) -> bytes: ...

    @abstractmethod
    def failure(self, refusal: RefusalError) -> bytes:
        """Ends a stream whose status has been sent."""

    @staticmethod
    def error_body(refusal: RefusalError) -> bytes:
        return orjson.dumps({"error": refusal.fields})

    @staticmethod
    def count(tokens: int) -> Json:
        return {"input_tokens": tokens}


def named_event(type: str, /, **fields: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (type.encode(), orjson.dumps({"type": type} | fields))


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def detail_in(usage: Json, section: str, name: str) -> int:
    """A count that not every server reports."""
    return (usage.get(section) or {}).get(name) or 0
