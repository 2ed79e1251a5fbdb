"""What a reply that does not parse was meant to do. The agent never gets these actions."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from agentttc.actions.formats import Action, ActionFormat, Message, TextBlock, ToolCalls, text_of
from agentttc.actions.styles import TextActions, answer_in
from agentttc.python_parsing import python_literal

_NAME = re.compile(r"\W*(?:functions\.)?([\w.-]*)")
_CALL_MARKER = re.compile(
    r"</?tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>|to=functions\.|<invoke name="
)
# The tool's name, in each form of a call whose arguments follow as JSON.
_JSON_CALL = re.compile(
    r"""["'](?:name|tool)["']\s*:\s*["']([\w.-]+)["']\s*,\s*["'](?:arguments|parameters|input)["']"""
    r"|(?:to=functions\.|\[TOOL_CALLS\]|<function=)([\w.-]+)(?=[^{\n]{0,60}\n?\{)"
)
_TAGGED_CALL = re.compile(r"""<(?:function=|invoke name="|tool_call>\s*)([\w.-]+)""")
_TAGGED_ARGUMENT = re.compile(
    r"""<(?:parameter=|parameter name="|arg_key>)(\w+)(?:"?>|</arg_key>\s*<arg_value>)\n?"""
    r"(.*?)(?=\n?</(?:parameter|arg_value)>|\Z)",
    re.DOTALL,
)
_TEXT_KEY = re.compile(r'[{,]\s*"(\w+)"\s*:\s*"')
_TEXT_END = re.compile(r'"[\s,}\]]*$')
_ESCAPE = re.compile(r'\\(["\\/nt])')
_MAX_CALLS = 16


def intended_actions(message: Message, format: ActionFormat) -> list[Action]:
    """As far as they can be made out, so that the trigger can tell whether they were an edit."""
    if isinstance(format, ToolCalls):
        return list(_broken_calls(message)) or _calls_in_text(message, format)
    if isinstance(format, TextBlock) and (blocks := format.parse_each(message)):
        return blocks
    if isinstance(format, TextActions):
        return format.parse_loosely(message)
    return format.parse_partial(message)


def is_final_answer(message: Message, format: ActionFormat) -> bool:
    """Whether a reply in which no action can be made out is text that is meant for the user."""
    text = answer_in(text_of(message))
    attempted = message.get("tool_calls") or _CALL_MARKER.search(text)
    return bool(text.strip()) and not attempted and not getattr(format, "required", False)


def _broken_calls(message: Message) -> Iterator[Action]:
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        name = _NAME.match(function.get("name") or "")
        yield Action(name[1] if name else "", _arguments_in(function.get("arguments") or ""))


def _calls_in_text(message: Message, format: ToolCalls) -> list[Action]:
    """Those that the server's parser missed. A reply with no text may have them in its thought."""
    text = answer_in(text_of(message)).strip() or message.get("reasoning") or ""
    declared = {(tool.get("function") or {}).get("name") for tool in format.tools}
    for opener, read in (_TAGGED_CALL, _tagged_arguments_in), (_JSON_CALL, _arguments_in):
        starts = [m for m in opener.finditer(text) if m[m.lastindex or 0] in declared][:_MAX_CALLS]
        ends = [start.start() for start in starts[1:]] + [len(text)]
        actions = [
            Action(start[start.lastindex or 0], arguments)
            for start, end in zip(starts, ends, strict=False)
            if (arguments := read(text[start.end() : end]))
        ]
        if actions:
            return actions
    return []


def _tagged_arguments_in(text: str) -> dict[str, Any]:
    return dict(_TAGGED_ARGUMENT.findall(text))


def _arguments_in(text: str) -> dict[str, Any]:
    """The first JSON object in the text, however it is broken."""
    start = text.find("{")
    if start < 0:
        return {}
    if text[:start].rstrip(" \n").endswith('"') and text[start + 1 :].lstrip().startswith('\\"'):
        text, start = _unescaped(text[start:]), 0  # It was encoded twice.
    text = text[start:]
    for read in _up_to_its_end, _python_literal, _up_to_the_cut:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            if isinstance(arguments := read(text), dict) and arguments:
                return arguments
    return _texts_in(text)


def _up_to_its_end(text: str) -> Any:
    return json.JSONDecoder(strict=False).raw_decode(text)[0]


def _python_literal(text: str) -> Any:
    return text.startswith("{'") and python_literal(text[: text.rindex("}") + 1])


def _up_to_the_cut(text: str) -> Any:
    with suppress(ValueError):
        return from_json(text)
    # Only where the text ends too soon: past an unescaped quote, this would stop without a word.
    return not text.rstrip().endswith("}") and from_json(text, allow_partial="trailing-strings")


def _texts_in(text: str) -> dict[str, Any]:
    """Each string runs to the next key, whatever quotes and escapes it holds."""
    _, *parts = _TEXT_KEY.split(text.partition("</tool_call>")[0])
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {key: _unescaped(_TEXT_END.sub("", value)) for key, value in pairs}


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text)
