"""Builds a chat request's messages and tools in a form that every chat template takes."""

from collections.abc import Iterable, Sequence

from agentttc.actions import Message
from agentttc.actions.reasoning import reasoning_fields
from agentttc.adapters.proxy.dialects.base import Json

# Text, or a chat message's part that is not text.
Part = str | Json
# vLLM takes these in its own Responses and Messages APIs, so they mean the same here.
SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "chat_template_kwargs",
    "cache_salt",
    "priority",
)


class PromptBuilder:
    """Many templates allow one system message, at the start, and no two turns of one role."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        # Few servers take an image from a tool, so it follows the results as the user's.
        self._attachments: list[Part] = []

    def system(self, parts: Sequence[Part]) -> None:
        if not parts:
            return
        if not self._messages or self._last_role == "system":
            self._turn("system")["content"] += parts
            return
        # Moved to the start it would void the prefix cache, and after a user's turn of its own
        # templates drop all earlier reasoning.
        turn = self._messages[-1] if self._last_role == "tool" else self._turn("user")
        turn["content"] += ["<system-reminder>", *parts, "</system-reminder>"]

    def user(self, parts: Sequence[Part]) -> None:
        if parts:
            self._turn("user")["content"] += parts

    def assistant(self, parts: Sequence[Part]) -> None:
        self._turn("assistant")["content"] += parts

    def reasoning(self, text: str) -> None:
        if text:
            turn = self._turn("assistant")
            turn |= reasoning_fields({"reasoning": turn.get("reasoning", "") + text})

    def call(self, id: str, name: str, arguments: str) -> None:
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._turn("assistant").setdefault("tool_calls", []).append(call)

    def result(self, id: str, parts: Sequence[Part]) -> None:
        texts = [part for part in parts if isinstance(part, str)]
        self._messages.append({"role": "tool", "tool_call_id": id, "content": texts})
        self._attachments += (part for part in parts if not isinstance(part, str))

    def messages(self) -> list[Message]:
        self._attach()
        return [message | {"content": _content(message)} for message in self._messages]

    @property
    def _last_role(self) -> str | None:
        return self._messages[-1]["role"] if self._messages else None

    def _turn(self, role: str) -> Message:
        self._attach()
        if self._last_role != role:
            self._messages.append({"role": role, "content": []})
        return self._messages[-1]

    def _attach(self) -> None:
        if self._attachments:
            self._messages.append({"role": "user", "content": self._attachments})
            self._attachments = []


def _content(message: Message) -> str | list[Json] | None:
    parts: list[Part] = message["content"]
    if not parts and message.get("tool_calls"):
        return None
    if len(texts := [part for part in parts if isinstance(part, str)]) == len(parts):
        return ("" if message["role"] == "assistant" else "\n\n").join(texts)
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def image_part(url: str) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def function_tool(name: str, description: str | None, parameters: Json | None) -> Json:
    function = {"name": name, "description": description or ""}
    return {"type": "function", "function": function | {"parameters": parameters or schema_of({})}}


def schema_of(types: dict[str, str], required: Iterable[str] = ()) -> Json:
    properties = {name: {"type": kind} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


def tool_fields(tools: list[Json], choice: str | Json | None, parallel: bool | None) -> Json:
    """Servers refuse a choice among no tools."""
    fields = {"tools": tools, "tool_choice": choice, "parallel_tool_calls": parallel}
    return {key: value for key, value in fields.items() if value is not None} if tools else {}


def choice_of(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}
