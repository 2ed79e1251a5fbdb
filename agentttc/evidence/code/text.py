"""Reads any text line by line, and knows enough of each language to drop its comments."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from agentttc.evidence.code.align import Span
from agentttc.evidence.code.hunks import CodeHunk, CodeLine, hunks_between

TOKEN = re.compile(r"\w+|\S")
STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
PYTHON = (".py", ".pyi")

# The first group is what only looks as if it held a comment.
_HASHES = re.compile(rf"({STRING})|(?<![^\s,:)])#(?!\{{).*")
_SLASHES = re.compile(
    rf"({STRING}|`[^`]*`|://|\\.|//go:.*)|//.*|/\*(?s:.*?)(?:\*/|\Z)"
    r"|(?m:^[ \t]+\*(?:/|$| [^;\n]*$))"
)
# A snippet may start inside a docstring, so that its closing quotes look like opening ones.
_TRIPLE = "|".join(
    rf"{quotes}(?:(?!{quotes}|\n[ \t]*+(?:async def|def|class) \w+[(:])(?s:.))*+{quotes}"
    for quotes in ('"""', "'''")
)
_DOCSTRING = rf"(?:(?<=:)[ \t]*+\n|\A)\s*+r?(?:{_TRIPLE})(?=[ \t]*+(?:\n|\Z))"
_PYTHON_COMMENTS = re.compile(rf"{_DOCSTRING}|({_TRIPLE}|{STRING})|#.*")
_BRACED = (
    ".js .jsx .mjs .cjs .ts .tsx .mts .cts .go .rs .java .c .h .cc .cpp .cxx .hh .hpp .hxx .php"
    " .cs .kt .scala .swift"
)
_COMMENTS = {
    **dict.fromkeys(_BRACED.split(), _SLASHES),
    **dict.fromkeys((".rb", ".toml"), _HASHES),
    **dict.fromkeys((*PYTHON, ".pyx"), _PYTHON_COMMENTS),
}


def suffix_of(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def decode(content: bytes) -> str:
    return content.decode(errors="replace")


def is_free_form(path: str) -> bool:
    """Whether indentation means nothing in this language."""
    return _COMMENTS.get(suffix_of(path)) in (_SLASHES, _HASHES) or suffix_of(path) == ".json"


def without_comments(path: str, text: str) -> str:
    if not (comments := _COMMENTS.get(suffix_of(path))):
        return text
    return comments.sub(lambda found: found[1] or "", text)


def lines_of(text: str) -> list[CodeLine]:
    return [
        CodeLine(len(line) - len(line.lstrip()), line.strip())
        for line in text.split("\n")
        if line and not line.isspace()
    ]


def text_hunks(old: bytes, new: bytes, spans: Sequence[Span]) -> Iterator[CodeHunk]:
    """Blank lines and trailing spaces are all that this ignores."""
    for span in spans:
        place = len(old[: span.start].rstrip())
        places, at = [place], span.start
        for line in old[span.old].split(b"\n"):
            if decode(line).strip():
                places.append(at + len(line.rstrip()))
            at += len(line) + 1
        yield from hunks_between(
            lines_of(decode(old[span.old])), lines_of(decode(new[span.new])), places
        )
