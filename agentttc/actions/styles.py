"""The actions of agents that write them in a reply's text, and use no tool calls."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agentttc.actions.formats import Action, Message, text_of
from agentttc.actions.reasoning import THINK_END

Style = Literal[
    "shell", "untagged", "search-replace", "whole-file", "diff", "function-tags", "xml-tags"
]
# Not `untagged`: in most replies such a block is a quotation, not a command.
USUAL_STYLES: tuple[Style, ...] = (
    "shell",
    "search-replace",
    "whole-file",
    "diff",
    "function-tags",
    "xml-tags",
)

_SHELLS = ("bash", "sh", "shell", "zsh", "mswea_bash_command")
_FENCE = re.compile(r"(`{3,})[ \t]*([^`\s]*)")
_SEARCH = re.compile(r"<{5,9} SEARCH>?")
_DIVIDER = re.compile(r"={5,9}")
_REPLACE = re.compile(r">{5,9} REPLACE|={5,9}")
_FUNCTION = re.compile(r"<function=([\w.-]+)>")
_FUNCTION_END = re.compile(r"\s*</function>")
# The tools of Cline and its forks. Any other tag may be markup.
_XML_TOOL = re.compile(
    r"(?:^|(?<=[>.:]))\s*<(write_to_file|replace_in_file|apply_diff|insert_content"
    r"|search_and_replace|execute_command|read_file|list_files|search_files"
    r"|list_code_definition_names|use_mcp_tool|attempt_completion|ask_followup_question)>"
)
_XML_ARGUMENT = re.compile(r"<(\w+)>")
_XML_THOUGHT = re.compile(r"\A\s*<thinking>.*?</thinking>", re.DOTALL)
_PATH = re.compile(r"[\w@+~./\\\[\]-]+")
_LOOKBACK_FOR_PATH = 3


class _Block(NamedTuple):
    action: Action
    opener: str
    closed: bool
    malformed: bool = False


@dataclass(frozen=True)
class TextActions:
    """Every block of the reply that is written in one of `styles`."""

    styles: tuple[Style, ...] = USUAL_STYLES

    def parse(self, message: Message) -> list[Action]:
        blocks = self._blocks(message)
        actions = [block.action for block in blocks if block.closed and not block.malformed]
        return actions if len(actions) == len(blocks) else []

    def parse_partial(self, message: Message) -> list[Action]:
        return [block.action for block in self._blocks(message) if not block.malformed]

    def parse_loosely(self, message: Message) -> list[Action]:
        """Malformed blocks too, such as an edit that names no file."""
        return [block.action for block in self._blocks(message)]

    def openers(self, message: Message) -> tuple[str, ...]:
        # Only the draft's own: vLLM takes four stop strings, and the agent may need some.
        return tuple(block.opener for block in self._blocks(message)[:1])

    def _blocks(self, message: Message) -> list[_Block]:
        text = text_of(message).replace("\r\n", "\n")
        return list(_Scanner(answer_in(text), self.styles).blocks())


def answer_in(text: str) -> str:
    """Less the thought, which a server with no reasoning parser leaves in the text."""
    if text.lstrip().startswith("<think>"):
        return text.partition(THINK_END)[2]
    return _XML_THOUGHT.sub("", text.split(f"\n{THINK_END}\n", 1)[-1])


class _Scanner:
    def __init__(self, text: str, styles: tuple[Style, ...]) -> None:
        self._lines = text.split("\n")
        self._styles = styles
        self._at = 0
        self._last_path = ""

    def blocks(self) -> Iterator[_Block]:
        in_edit_fence = False
        while self._at < len(self._lines):
            line = self._lines[self._at].strip()
            self._at += 1
            if "search-replace" in self._styles and _SEARCH.fullmatch(line):
                yield self._search_replace()
            elif "function-tags" in self._styles and (function := _FUNCTION.match(line)):
                yield self._function(function[1], line[function.end() :])
            elif "xml-tags" in self._styles and "<" in line and (tag := _XML_TOOL.search(line)):
                yield self._xml_tool(tag[1], line[tag.end() :])
            elif fence := _FENCE.fullmatch(line):
                if in_edit_fence or self._edit_follows() or self._xml_tool_follows():
                    in_edit_fence = not in_edit_fence
                elif block := self._fenced(fence[1], fence[2]):
                    yield block

    def _edit_follows(self) -> bool:
        ahead = self._lines[self._at : self._at + 2]  # The file's name may be inside the fence.
        return "search-replace" in self._styles and any(_SEARCH.match(line) for line in ahead)

    def _xml_tool_follows(self) -> bool:
        ahead = self._lines[self._at : self._at + 1]
        return "xml-tags" in self._styles and any(map(_XML_TOOL.match, ahead))

    def _read_until(self, end: re.Pattern[str]) -> tuple[str, bool]:
        start = self._at
        while self._at < len(self._lines):
            self._at += 1
            if end.fullmatch(self._lines[self._at - 1].rstrip()):
                return "\n".join(self._lines[start : self._at - 1]), True
        return "\n".join(self._lines[start:]), False

    def _fenced(self, fence: str, tag: str) -> _Block | None:
        path = _path_in(self._lines[self._at - 2]) if self._at > 1 else ""
        indent = self._lines[self._at - 1].index("`")
        text, closed = self._read_until(re.compile(rf"\s{{0,{indent}}}{fence}`*"))
        language = tag.lower()
        if "diff" in self._styles and language == "diff":
            return _Block(Action("apply_patch", {"patch": text}), fence + tag, closed)
        # A bare word, such as "Output", is a caption.
        if "whole-file" in self._styles and ("." in path or "/" in path):
            return _Block(Action("edit_file", {"path": path, "content": text}), fence + tag, closed)
        if ("shell" in self._styles and language in _SHELLS) or (
            "untagged" in self._styles and not tag
        ):
            return _Block(Action("bash", {"command": text.strip()}), fence + tag, closed)
        return None

    def _search_replace(self) -> _Block:
        before = self._lines[max(0, self._at - 1 - _LOOKBACK_FOR_PATH) : self._at - 1]
        named = next((line for line in reversed(before) if not _FENCE.match(line.strip())), "")
        path = self._last_path = _path_in(named) or self._last_path
        old, _ = self._read_until(_DIVIDER)
        new, closed = self._read_until(_REPLACE)
        action = Action("edit_file", {"path": path, "old_str": old, "new_str": new})
        return _Block(action, "<<<<<<< SEARCH", closed, malformed=not path)

    def _function(self, name: str, rest: str) -> _Block:
        # The closing tag is a stop string for some agents, so the reply may lack it.
        text = rest if "</function" in rest else rest + self._read_until(_FUNCTION_END)[0]
        *whole, last = text.partition("</function")[0].split("</parameter>")
        arguments = {}
        for parameter in [*whole, last]:
            key, found, value = parameter.partition("<parameter=")[2].partition(">")
            if found:
                arguments[key] = value.removeprefix("\n").removesuffix("\n")
        return _Block(Action(name, arguments), "<function=", "<parameter=" not in last)

    def _xml_tool(self, name: str, rest: str) -> _Block:
        text, closed, _ = "\n".join([rest, *self._lines[self._at :]]).partition(f"</{name}>")
        self._at += text.count("\n")
        arguments, whole = {}, True
        while opening := _XML_ARGUMENT.search(text):
            # A file's text may hold the tag that ends it.
            key, text = opening[1], text[opening.end() :]
            split = text.rpartition if key in ("content", "diff") else text.partition
            whole = f"</{key}>" in text
            value, _, text = split(f"</{key}>") if whole else (text, "", "")
            arguments[key] = value.strip() if key == "path" else value.removeprefix("\n")
        return _Block(Action(name, arguments), f"<{name}>", bool(closed) and whole)


def _path_in(line: str) -> str:
    """The file that a line names, as a heading, in bold or in backticks."""
    name = line.strip().lstrip("# ").rstrip(":").strip("*`")
    return name if _PATH.fullmatch(name) and not name.endswith(".") else ""
