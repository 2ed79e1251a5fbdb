"""Anthropic's Messages API, which Claude Code speaks."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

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

# Claude Code's line for Anthropic's billing. It varies, and would void the prefix cache.
_BILLING = "x-anthropic-billing-header"
# Clients keep only thinking that is signed. Ours needs no proof.
_SIGNATURE = "agentttc"
_BLOCKS: dict[TextField, str] = {"reasoning": "thinking", "content": "text"}
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_EDITOR_TEXTS = dict.fromkeys(("command", "path", "file_text", "old_str", "new_str"), "string")
# The client runs these tools, but sends no schema, since Claude is trained on them.
_BUILT_IN = {
    "bash": ("Runs a shell command.", schema_of({"command": "string"}, ["command"])),
    "text_editor": (
        "Views and edits files. The commands are view, create (with file_text), str_replace "
        "(with old_str and new_str) and insert (with insert_line and insert_text).",
        schema_of(
            _EDITOR_TEXTS | {"insert_line": "integer", "insert_text": "string"}, ["command", "path"]
        ),
    ),
}


class MessagesDialect(Dialect):
    path = "/messages"
    count_path = "/messages/count_tokens"

    def __init__(self, body: Json) -> None:
        fields = Fields(body)
        self.request = (
            fields.those("model", "stream", "max_tokens", *SAMPLING, stop="stop_sequences")
            | {"messages": _prompt_of(fields).messages()}
            | _tools_of(fields)
            | _output_of(fields)
        )
        self._blocks = 0
        self._open: str | None = None

    def whole(self, response: ChatResponse) -> Json:
        texts = texts_in(response["choices"][0]["message"])
        content = [_block(_BLOCKS[field], text) for field, text in texts.items() if text.strip()]
        return self._message(
            content=[*content, *_tool_uses(response)],
            **self._stop(response),
            usage=_usage(response["usage"]),
            ttc=response["ttc"],
        )

    def opening(self, response: ChatResponse) -> bytes:
        usage = _usage(response.get("usage") or {}) | {"output_tokens": 0}
        message = self._message(content=[], stop_reason=None, stop_sequence=None, usage=usage)
        return named_event("message_start", message=message)

    def text(self, field: TextField, text: str) -> bytes:
        kind, events = _BLOCKS[field], b""
        if self._open != kind:
            if text.isspace():  # The API has no blank blocks.
                return b""
            events = self._start(_block(kind, ""))
        return events + self._delta(f"{kind}_delta", **{kind: text})

    def ending(self, response: ChatResponse) -> bytes:
        events = b""
        for use in _tool_uses(response):
            events += self._start(use | {"input": {}})
            arguments = orjson.dumps(use["input"]).decode()
            events += self._delta("input_json_delta", partial_json=arguments)
        last = {"delta": self._stop(response), "usage": _usage(response["usage"])}
        events += self._close() + named_event("message_delta", **last, ttc=response["ttc"])
        return events + named_event("message_stop")

    def keep_alive(self) -> bytes:
        return named_event("ping")

    def failure(self, refusal: RefusalError) -> bytes:
        return named_event("error", error=_error(refusal))

    @staticmethod
    def error_body(refusal: RefusalError) -> bytes:
        return orjson.dumps({"type": "error", "error": _error(refusal)})

    def _message(self, **fields: object) -> Json:
        head = {"id": new_id("msg"), "type": "message", "role": "assistant"}
        return head | {"model": self.request["model"]} | fields

    def _stop(self, response: ChatResponse) -> Json:
        choice = response["choices"][0]
        reason, sequence = "end_turn", None
        if choice["finish_reason"] == "length":
            reason = "max_tokens"
        elif choice["message"].get("tool_calls"):
            reason = "tool_use"
        elif choice["finish_reason"] == "content_filter":
            reason = "refusal"
        elif isinstance(choice.get("stop_reason"), str):  # Only vLLM says which it was.
            reason, sequence = "stop_sequence", choice["stop_reason"]
        return {"stop_reason": reason, "stop_sequence": sequence}

    def _start(self, block: Json) -> bytes:
        closing = self._close()
        self._open = block["type"]
        return closing + named_event("content_block_start", index=self._blocks, content_block=block)

    def _delta(self, kind: str, **fields: str) -> bytes:
        return named_event("content_block_delta", index=self._blocks, delta={"type": kind} | fields)

    def _close(self) -> bytes:
        if not self._open:
            return b""
        signed = self._open == "thinking"
        events = self._delta("signature_delta", signature=_SIGNATURE) if signed else b""
        events += named_event("content_block_stop", index=self._blocks)
        self._open, self._blocks = None, self._blocks + 1
        return events


def _prompt_of(body: Fields) -> PromptBuilder:
    prompt = PromptBuilder()
    system = _parts(body.blocks("system"))
    prompt.system([part for part in system if not str(part).startswith(_BILLING)])
    roles = {"user": prompt.user, "assistant": prompt.assistant, "system": prompt.system}
    for message in body.each("messages"):
        if not (add := roles.get(message.need("role", str))):
            raise message.error("role", f"it must be one of {', '.join(roles)}")
        others = []
        for block in message.blocks("content"):
            match block.need("type", str):
                case "thinking":
                    prompt.reasoning(block.need("thinking", str))
                case "tool_use":
                    arguments = orjson.dumps(block.need("input", dict)).decode()
                    prompt.call(block.need("id", str), block.need("name", str), arguments)
                case "tool_result":
                    prompt.result(block.need("tool_use_id", str), _parts(block.blocks("content")))
                case _:
                    others.append(block)
        add(_parts(others))  # Last, since a call's results must follow it directly.
    return prompt


def _parts(blocks: Iterable[Fields]) -> list[Part]:
    parts: list[Part] = []
    for block in blocks:
        match block.need("type", str):
            case "text":
                parts.append(block.need("text", str))
            case "image":
                parts.append(image_part(_url_of(block.section("source"))))
            case "document":
                parts += _document(block.section("source"))
            case "tool_reference":
                parts.append(f"The tool {block.need('tool_name', str)} can now be called.")
            case other:
                leave_out("content blocks", other)
    return parts


def _document(source: Fields) -> list[Part]:
    match source.need("type", str):
        case "text":
            return [source.need("data", str)]
        case "content":
            return _parts(source.blocks("content"))
    return [{"type": "file", "file": {"filename": "document", "file_data": _url_of(source)}}]


def _url_of(source: Fields) -> str:
    if source.need("type", str) == "base64":
        return f"data:{source.need('media_type', str)};base64,{source.need('data', str)}"
    return source.need("url", str)


def _tools_of(body: Fields) -> Json:
    tools = []
    for tool in body.each("tools"):
        kind = tool.get("type", str) or "custom"
        if kind == "custom":
            described = tool.get("description", str), tool.need("input_schema", dict)
            tools.append(function_tool(tool.need("name", str), *described))
        elif built_in := _BUILT_IN.get(kind.rpartition("_")[0]):  # Less its date.
            tools.append(function_tool(tool.need("name", str), *built_in))
        else:
            leave_out("tools", kind)
    asked = body.section("tool_choice")
    kind = asked.get("type", str) or ""
    choice = choice_of(asked.need("name", str)) if kind == "tool" else _CHOICES.get(kind)
    serial = asked.get("disable_parallel_tool_use", bool)
    return tool_fields(tools, choice, False if serial else None)


def _output_of(body: Fields) -> Json:
    config, fields = body.section("output_config"), Json()
    if body.section("thinking").get("type", str) == "disabled":
        fields["include_reasoning"] = False
    if effort := config.get("effort", str):
        fields["reasoning_effort"] = effort if effort in ("low", "medium") else "high"
    if schema := config.section("format").get("schema", dict):
        shape = {"name": "output", "schema": schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": shape}
    return fields


def _block(kind: str, text: str) -> Json:
    signed = {"signature": text and _SIGNATURE} if kind == "thinking" else {}
    return {"type": kind, kind: text} | signed


def _tool_uses(response: ChatResponse) -> Iterator[Json]:
    for call in response["choices"][0]["message"].get("tool_calls") or ():
        arguments = None
        with suppress(ValueError):
            arguments = orjson.loads(call["function"]["arguments"])
        # Only an object can be sent. Given an empty one, the agent tells the model what it lacks.
        input = arguments if isinstance(arguments, dict) else {}
        id = call["id"] or new_id("toolu")
        yield {"type": "tool_use", "id": id, "name": call["function"]["name"], "input": input}


def _usage(usage: Json) -> Json:
    """Here the input does not count what was cached."""
    cached = detail_in(usage, "prompt_tokens_details", "cached_tokens")
    return {
        "input_tokens": usage.get("prompt_tokens", 0) - cached,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": cached,
        "output_tokens": usage.get("completion_tokens", 0),
    }


def _error(refusal: RefusalError) -> Json:
    usual = "api_error" if refusal.status >= 500 else "invalid_request_error"
    # Claude Code shortens its history when it reads these words.
    lead = "prompt is too long: " if refusal.code == CONTEXT_OVERFLOW else ""
    return {"type": _ERRORS.get(refusal.status, usual), "message": f"{lead}{refusal}"}
