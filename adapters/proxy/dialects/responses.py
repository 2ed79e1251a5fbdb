"""OpenAI's Responses API, which Codex speaks. Nothing is stored between requests."""

import itertools
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from agentttc.adapters.proxy.dialects.base import Dialect, Json, detail_in, named_event, new_id
from agentttc.adapters.proxy.dialects.fields import Fields, leave_out
from agentttc.adapters.proxy.dialects.prompt import (
    SAMPLING,
    Part,
    PromptBuilder,
    choice_of,
    function_tool,
    image_part,
    schema_of,
    tool_fields,
)
from agentttc.adapters.proxy.errors import CONTEXT_OVERFLOW, RefusalError
from agentttc.engines.base import ChatResponse
from agentttc.step.preview import TextField, texts_in

_STATELESS = "the proxy stores nothing; send the whole conversation in `input`, with store: false"
_ECHOED = ("instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "top_p")
_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}


class _TextKind(NamedTuple):
    """How one kind of text is named: its item, the item's list, its part, and their events."""

    item: str
    list: str
    part: str
    part_event: str
    text_event: str


_ANSWER = _TextKind("message", "content", "output_text", "content_part", "output_text")
_THOUGHT = _TextKind("reasoning", "content", "reasoning_text", "content_part", "reasoning_text")
_SUMMARY = _TextKind(
    "reasoning", "summary", "summary_text", "reasoning_summary_part", "reasoning_summary_text"
)


class ResponsesDialect(Dialect):
    path = "/responses"
    count_path = "/responses/input_tokens"

    def __init__(self, body: Json) -> None:
        fields = Fields(body)
        for key in ("previous_response_id", "conversation", "prompt", "background"):
            if body.get(key):
                raise fields.error(key, _STATELESS)
        self._tools = _Tools(fields.each("tools"))
        reasoning = fields.section("reasoning")
        self.request = (
            fields.those("model", "stream", *SAMPLING, max_tokens="max_output_tokens")
            | reasoning.those(reasoning_effort="effort")
            | {"messages": _prompt_of(fields, self._tools).messages()}
            | self._tools.fields(fields)
            | _format_of(fields.section("text").section("format"))
        )
        # A client that asks for a summary shows only that, so there the reasoning is its own.
        self._thought = (
            _SUMMARY if reasoning.get("summary", str) not in (None, "none") else _THOUGHT
        )
        self._head = {
            "id": new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "store": False,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        } | fields.those("model", "tools", "tool_choice", "parallel_tool_calls", *_ECHOED)
        self._output: list[Json] = []
        self._sequence = itertools.count()
        # The item that text is being added to.
        self._open: _TextKind | None = None
        self._id, self._texts = "", list[str]()

    def whole(self, response: ChatResponse) -> Json:
        for field, text in texts_in(response["choices"][0]["message"]).items():
            self.text(field, text)
        self._calls(response)
        return self._final(response)

    def opening(self, response: ChatResponse) -> bytes:
        created = self._event("created", response=self._snapshot("in_progress"))
        return created + self.keep_alive()

    def text(self, field: TextField, text: str) -> bytes:
        kind, events = _ANSWER if field == "content" else self._thought, b""
        if self._open != kind:
            if not text.strip():
                return b""
            events = self._close()
            self._open, self._id = kind, new_id("msg" if kind is _ANSWER else "rs")
            events += self._item("added", _text_item(kind, self._id, "in_progress", []))
            events += self._in_part(kind, f"{kind.part_event}.added", part=_part(kind, ""))
        self._texts.append(text)
        return events + self._in_part(kind, f"{kind.text_event}.delta", delta=text)

    def ending(self, response: ChatResponse) -> bytes:
        calls, final = self._calls(response), self._final(response)
        return calls + self._event(final["status"], response=final)

    def keep_alive(self) -> bytes:
        # Codex's idle timer does not count comments. The tools are long, and have been sent.
        return self._event("in_progress", response=self._snapshot("in_progress", tools=[]))

    def failure(self, refusal: RefusalError) -> bytes:
        code = "rate_limit_exceeded" if refusal.status == 429 else "server_error"
        error = {"code": refusal.code if refusal.code == CONTEXT_OVERFLOW else code}
        failed = self._snapshot("failed", error=error | {"message": str(refusal)})
        return self._event("failed", response=failed)

    @staticmethod
    def count(tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}

    def _close(self) -> bytes:
        if not (kind := self._open):
            return b""
        part = _part(kind, "".join(self._texts))
        self._open, self._texts = None, []
        events = self._in_part(kind, f"{kind.text_event}.done", text=part["text"])
        events += self._in_part(kind, f"{kind.part_event}.done", part=part)
        return events + self._item("done", _text_item(kind, self._id, "completed", [part]))

    def _calls(self, response: ChatResponse) -> bytes:
        events = self._close()
        for call in response["choices"][0]["message"].get("tool_calls") or ():
            item = self._tools.item_of(call)
            key = "input" if "input" in item else "arguments"
            name, place = f"{item['type']}_{key}", self._place(item["id"])
            events += self._item("added", item | {key: "", "status": "in_progress"})
            events += self._event(f"{name}.delta", **place, delta=item[key])
            events += self._event(f"{name}.done", **place, name=item["name"], **{key: item[key]})
            events += self._item("done", item)
        return events

    def _final(self, response: ChatResponse) -> Json:
        cut = _CUT_SHORT.get(response["choices"][0]["finish_reason"])
        return self._snapshot(
            "incomplete" if cut else "completed",
            incomplete_details=cut and {"reason": cut},
            usage=_usage(response["usage"]),
            ttc=response["ttc"],
        )

    def _snapshot(self, status: str, **fields: Any) -> Json:
        return self._head | {"status": status, "output": self._output, "error": None} | fields

    def _item(self, stage: str, item: Json) -> bytes:
        event = self._event(f"output_item.{stage}", output_index=len(self._output), item=item)
        if stage == "done":
            self._output.append(item)
        return event

    def _in_part(self, kind: _TextKind, name: str, **fields: Any) -> bytes:
        fields |= {"logprobs": []} if name.startswith("output_text") else {}
        return self._event(name, **self._place(self._id), **{f"{kind.list}_index": 0}, **fields)

    def _place(self, id: str) -> Json:
        return {"item_id": id, "output_index": len(self._output)}

    def _event(self, name: str, /, **fields: Any) -> bytes:
        return named_event(f"response.{name}", sequence_number=next(self._sequence), **fields)


class _Tools:
    """Tools as functions. A custom tool takes one string, and a namespace becomes a prefix."""

    def __init__(self, tools: Iterable[Fields]) -> None:
        self._functions: dict[str, Json] = {}
        self._callees: dict[str, Json] = {}
        self.add(tools)

    def add(self, tools: Iterable[Fields], namespace: str | None = None) -> None:
        for tool in tools:
            if (kind := tool.need("type", str)) == "namespace":
                self.add(tool.each("tools"), tool.need("name", str))
            elif kind in ("function", "custom"):
                self._add(tool, kind == "custom", namespace)
            else:
                leave_out("tools", kind)

    def _add(self, tool: Fields, custom: bool, namespace: str | None) -> None:
        description, schema = tool.get("description", str), tool.get("parameters", dict)
        if custom:
            schema = schema_of({"input": "string"}, ["input"])
            if grammar := tool.section("format").get("definition", str):
                schema["properties"]["input"]["description"] = f"Text in this grammar:\n{grammar}"
        name = _flat_name(tool, namespace)
        self._functions[name] = function_tool(name, description, schema)
        callee = {"type": "custom_tool_call" if custom else "function_call"} | tool.those("name")
        self._callees[name] = callee | ({"namespace": namespace} if namespace else {})

    def fields(self, body: Fields) -> Json:
        choice, functions = body.values.get("tool_choice"), self._functions
        if isinstance(choice, dict):
            asked = body.section("tool_choice")
            if asked.get("type", str) == "allowed_tools":
                allowed = {_flat_name(tool) for tool in asked.each("tools") if tool.those("name")}
                functions = {name: tool for name, tool in functions.items() if name in allowed}
                choice = asked.get("mode", str)
            else:
                choice = choice_of(_flat_name(asked))
        return tool_fields(list(functions.values()), choice, body.get("parallel_tool_calls", bool))

    def item_of(self, call: Json) -> Json:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        item = self._callees.get(name, {"type": "function_call", "name": name})
        item = item | {"call_id": call["id"] or new_id("call"), "status": "completed"}
        if item["type"] == "function_call":
            return item | {"id": new_id("fc"), "arguments": arguments}
        with suppress(ValueError, KeyError, TypeError):  # Else the model wrote the text bare.
            if isinstance(text := orjson.loads(arguments)["input"], str):
                arguments = text
        return item | {"id": new_id("ctc"), "input": arguments}


def _flat_name(named: Fields, namespace: str | None = None) -> str:
    name, namespace = named.need("name", str), namespace or named.get("namespace", str)
    return name if namespace in (None, "functions") else f"{namespace}__{name}"


def _prompt_of(body: Fields, tools: _Tools) -> PromptBuilder:
    prompt = PromptBuilder()
    prompt.system(list(_parts(body, "instructions")))
    if isinstance(text := body.values.get("input"), str):
        prompt.user([text])
        return prompt
    if not body.need("input", list):
        raise body.error("input", "it must not be empty")
    roles = {"user": prompt.user, "assistant": prompt.assistant}
    roles |= dict.fromkeys(("system", "developer"), prompt.system)
    for item in body.each("input"):
        match item.get("type", str) or "message":
            case "message":
                if not (add := roles.get(item.need("role", str))):
                    raise item.error("role", f"it must be one of {', '.join(roles)}")
                add(list(_parts(item, "content")))
            case "reasoning":
                parts = list(item.each("content")) or item.each("summary")
                prompt.reasoning("".join(part.need("text", str) for part in parts))
            case "function_call":
                prompt.call(
                    item.need("call_id", str), _flat_name(item), item.need("arguments", str)
                )
            case "custom_tool_call":
                arguments = orjson.dumps({"input": item.need("input", str)}).decode()
                prompt.call(item.need("call_id", str), _flat_name(item), arguments)
            case "function_call_output" | "custom_tool_call_output":
                prompt.result(item.need("call_id", str), list(_parts(item, "output")))
            case "additional_tools":
                tools.add(item.each("tools"))
            case "item_reference":
                raise item.error("id", _STATELESS)
            case other:
                leave_out("input items", other)
    return prompt


def _parts(item: Fields, key: str) -> Iterator[Part]:
    for part in item.blocks(key):
        match part.need("type", str):
            case "text" | "input_text" | "output_text":
                yield part.need("text", str)
            case "refusal":
                yield part.need("refusal", str)
            case "input_image":
                yield image_part(part.need("image_url", str))
            case "input_file":
                yield {"type": "file", "file": part.those("filename", "file_data", "file_id")}
            case other:
                leave_out("content parts", other)


def _format_of(format: Fields) -> Json:
    if (kind := format.get("type", str)) in (None, "text"):
        return {}
    shape = format.those("name", "description", "schema", "strict")
    return {"response_format": {"type": kind} | ({"json_schema": shape} if shape else {})}


def _part(kind: _TextKind, text: str) -> Json:
    return {"type": kind.part, "text": text} | ({"annotations": []} if kind is _ANSWER else {})


def _text_item(kind: _TextKind, id: str, status: str, parts: list[Json]) -> Json:
    own: Json = {"role": "assistant"} if kind is _ANSWER else {"summary": []}
    return {"type": kind.item, "id": id, "status": status} | own | {kind.list: parts}


def _usage(usage: Json) -> Json:
    prompt, reply = usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0)
    cached = detail_in(usage, "prompt_tokens_details", "cached_tokens")
    thought = detail_in(usage, "completion_tokens_details", "reasoning_tokens")
    return {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": reply,
        "output_tokens_details": {"reasoning_tokens": thought},
        "total_tokens": prompt + reply,
    }
