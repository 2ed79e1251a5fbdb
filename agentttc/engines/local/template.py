"""From a chat request to token ids, and from a reply's token ids to a chat message."""

import re
import uuid
from contextlib import suppress
from typing import Any

import orjson
from jinja2 import TemplateError

from agentttc.actions import Message, text_of
from agentttc.actions.reasoning import reasoning_fields
from agentttc.engines.base import ChatRequest
from agentttc.engines.chat_stream import tidy_message
from agentttc.errors import RequestRejectedError

_TOOL_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_OPENING = 32  # A template may write the start of the reply, within this many tokens.


def render(tokenizer: Any, request: ChatRequest) -> list[int]:
    tools = request.get("tools") or None
    if tools and "tool" not in tokenizer.get_chat_template(tools=tools):
        raise RequestRejectedError(
            f"the chat template of {tokenizer.name_or_path} has no place for tools. "
            "Use text actions (TTCTextModel), or a model that was trained to call tools"
        )
    passed_on = ("add_generation_prompt", "continue_final_message", "reasoning_effort")
    options = {"add_generation_prompt": True}
    options |= {key: request[key] for key in passed_on if request.get(key) is not None}
    try:
        messages = [_for_template(message) for message in request.get("messages") or ()]
        options |= request.get("chat_template_kwargs") or {}
        text = tokenizer.apply_chat_template(messages, tools=tools, tokenize=False, **options)
        ids: list[int] = tokenizer.encode(text, add_special_tokens=False, verbose=False)
    except (AttributeError, LookupError, TemplateError, TypeError, ValueError) as error:
        raise RequestRejectedError(f"the chat template refuses these messages: {error}") from error
    return ids


def _for_template(message: Message) -> Message:
    """Templates want plain text, arguments as objects, and the older name for reasoning."""
    parts = message.get("content")
    if isinstance(parts, list) and any(part.get("type") != "text" for part in parts):
        raise RequestRejectedError("the local engine takes text only. Use vLLM for other content")
    message = message | {"content": text_of(message)} | reasoning_fields(message)
    if calls := message.pop("tool_calls", None):
        message["tool_calls"] = [call | {"function": _loaded(call["function"])} for call in calls]
    return message


def _loaded(function: dict[str, Any]) -> dict[str, Any]:
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        arguments = orjson.loads(arguments)
    return function | {"arguments": arguments}


def parse(
    tokenizer: Any, request: ChatRequest, prompt: list[int], reply: list[int], stops: list[str]
) -> Message:
    """Use the model's own response template if it has one, else think tags and Hermes calls."""
    tools = request.get("tools") if request.get("tool_choice") != "none" else None
    opening, text = tokenizer.decode(prompt[-_OPENING:]), tokenizer.decode(reply)
    text = text[: min((text.index(stop) for stop in stops if stop in text), default=None)]
    if getattr(tokenizer, "response_template", None):
        with suppress(KeyError, TypeError, ValueError):
            parts = tokenizer.parse_response(text, prefix=opening, tools=tools)
            reasoning = parts.get("reasoning_content") or parts.get("thinking")
            calls = [call["function"] for call in parts.get("tool_calls") or ()]
            return _message(reasoning, parts.get("content") or "", calls)

    reasoning = None
    if opening.rstrip().endswith("<think>") or text.lstrip().startswith("<think>"):
        reasoning, _, text = text.lstrip().removeprefix("<think>").partition("</think>")
    if tools and (calls := _TOOL_CALL.findall(text)):
        with suppress(KeyError, TypeError, ValueError):  # A broken call stays text, as in vLLM.
            content = text[: text.index("<tool_call>")]
            return _message(reasoning, content, [orjson.loads(call) for call in calls])
    return _message(reasoning, text, [])


def _message(reasoning: str | None, content: str, calls: list[dict[str, Any]]) -> Message:
    tool_calls = [
        {
            "id": f"call_{uuid.uuid4().hex}",
            "type": "function",
            "function": {
                "name": call["name"],
                "arguments": orjson.dumps(call["arguments"]).decode(),
            },
        }
        for call in calls
    ]
    text = None if calls and not content.strip() else content
    return tidy_message({"content": text, "reasoning": reasoning, "tool_calls": tool_calls})
