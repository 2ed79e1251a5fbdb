"""Shell text to a tree-sitter tree, with the here-documents lifted out first.

The grammar loses here-documents that are followed by `;`, share a line, are still open or
contain a line that starts like their delimiter, and agents type all of these.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from agentttc.trigger.parse.effects import TooComplexError

# Lifted input comes back as `<` on descriptors that no real command uses.
HEREDOC, HERESTRING = "901", "902"

_BASH = Language(tree_sitter_bash.language())
_SHIFT = "\ue000"  # Stands in for every other `<<`, so that the grammar never meets one.
_HEREDOC = r"""<<(?P<tabs>-?)[ \t]*(?P<tag>'[^'\n]*'|"[^"\n]*"|\\?[\w.!@%+-]+)"""
_IN_CODE = re.compile(
    rf"""\\.|\$'(?:[^'\\]|\\.)*+'?|'[^']*'?|(?<![^\s;&|(])\#[^\n]*|\(\([^()\n]*\)\)"""
    rf"""|<<<|{_HEREDOC}|&&|["()\n<>|&;$`{{\[]""",
    re.DOTALL,
)
_IN_QUOTES = re.compile(r'\\.|\$\(|["$`]', re.DOTALL)
MAX_CACHED = 1 << 14
_MAX_DEPTH = 100
# The grammar's error recovery is quadratic, so a long script is parsed in parts.
_OPERATORS_IN_PART = 1000
_MAX_OPERATORS = 4000


class Heredoc(NamedTuple):
    body: str
    expands: bool
    tag: str


class Script(NamedTuple):
    roots: list[Node]
    heredocs: list[Heredoc]
    broken: bool
    closers: str
    """The quotes and brackets that it leaves open."""


def parse(command: str) -> Script:
    """The trigger and the evidence read the same candidates in turn, so short ones are kept."""
    return (_parse if len(command) > MAX_CACHED else _parse_once)(command)


def _parse(command: str) -> Script:
    parts, heredocs, closers = _lift(command.replace("\r\n", "\n"))
    parts[-1] += closers
    sources = (part.replace("<<", _SHIFT).encode(errors="replace") for part in parts)
    roots = [Parser(_BASH).parse(source).root_node for source in sources]
    return Script(roots, heredocs, bool(closers) or roots[-1].has_error, closers)


_parse_once = lru_cache(maxsize=128)(_parse)


def parse_as_it_is(command: str) -> Node:
    """The grammar's own reading, as a second opinion on whether the command is broken."""
    return Parser(_BASH).parse(command.encode(errors="replace")).root_node


def text_of(node: Node | None) -> str:
    return decode(node.text or b"") if node else ""


def decode(source: bytes) -> str:
    return source.decode(errors="replace").replace(_SHIFT, "<<")


def _lift(text: str) -> tuple[list[str], list[Heredoc], str]:
    """The code in parts, its here-documents, and the quotes and brackets that it leaves open."""
    parts: list[str] = []
    pieces: list[str] = []
    heredocs: list[Heredoc] = []
    waiting: list[re.Match[str]] = []
    closers: list[str] = []
    position = copied = operators = 0
    while match := (_IN_QUOTES if closers[-1:] == ['"'] else _IN_CODE).search(text, position):
        token, position = match[0], match.end()
        operators += token[0] not in "\\'#"
        if operators > _MAX_OPERATORS:
            raise TooComplexError("too many operators in one statement")
        if closers[-1:] == [token]:
            closers.pop()
        elif token in ('"', "(", "$("):
            closers.append('"' if token == '"' else ")")
            if len(closers) > _MAX_DEPTH:
                raise TooComplexError("nested too deeply")
        elif token.startswith(("'", "$'")) and token.count("'") == 1:
            closers.append("'")
        elif token.startswith("<<"):
            number = len(heredocs) + len(waiting)
            redirect = f" {HERESTRING}< " if token == "<<<" else f" {HEREDOC}< h{number} "
            pieces += text[copied : match.start()], redirect
            copied = position
            if token != "<<<":
                waiting.append(match)
        elif token == "\n" and waiting:
            pieces.append(text[copied:position])
            for opener in waiting:
                heredoc, position = _read_body(text, position, opener)
                heredocs.append(heredoc)
            copied, waiting = position, []
        if operators > _OPERATORS_IN_PART and token in ("\n", ";", "&&") and not closers:
            parts.append("".join([*pieces, text[copied:position]]).removesuffix("&&"))
            pieces, copied, operators = [], position, 0
    heredocs += [Heredoc("", False, _tag_of(opener)) for opener in waiting]
    return [*parts, "".join([*pieces, text[copied:]])], heredocs, "".join(reversed(closers))


def _read_body(text: str, start: int, opener: re.Match[str]) -> tuple[Heredoc, int]:
    tag = _tag_of(opener)
    lines, position = [], start
    while position < len(text):
        end = text.find("\n", position) + 1 or len(text)
        line = text[position:end].lstrip("\t") if opener["tabs"] else text[position:end]
        # Bash would not end at `EOF && ...`, but that is what the agent means.
        if line.startswith(tag) and line[len(tag) :].strip()[:2] in ("", "&&", ")", ')"'):
            position = end - len(line) + len(tag)
            break
        lines.append(line)
        position = end
    if text.startswith("\n", position):
        position += 1
    return Heredoc("".join(lines), tag == opener["tag"], tag), position


def _tag_of(opener: re.Match[str]) -> str:
    return opener["tag"].strip("'\"\\")
