"""Whether no version of Python compiles a text. It may be meant for another than ours."""

import re

import tree_sitter_python
from tree_sitter import Language, Parser

from agentttc.python_parsing import FILENAME

PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)

_PYTHON = Language(tree_sitter_python.language())
_BRACKETS = r"\[(?:[^][]|\[(?:[^][]|\[(?:[^][]|\[[^][]*+\])*+\])*+\])*+\]"
# Syntax that the grammar may not know either, each with an older spelling of as many lines.
_NEWER = re.compile(
    rf"(?P<keep>\b(?:def|class|type) \w+ ?){_BRACKETS}"
    r"|\blazy +(?=import |from )"
    r"|(?<![\w'\"])(?P<template>[tT][rR]?|[rR][tT])(?=['\"])"
    r"|(?P<clause>\bexcept\*? )[\w. ]++(?:,[\w. ]*+)++(?=:)"
)
_NEWER_MESSAGES = ("unpacking cannot be used in", "f-string")
_IN_ALL_VERSIONS = ("outside function", "outside loop", "not properly in loop")


def python_flaw(text: str) -> SyntaxError | None:
    text = text.removeprefix("\ufeff")
    error = _compile_error(text)
    if error and (older := _NEWER.sub(_older_spelling, text)) != text:
        text, error = older, _compile_error(older)
    if not error or any(message in error.msg for message in _NEWER_MESSAGES):
        return None
    # The grammar knows Python 2 and recent versions of 3, but lets some wrong indentation pass.
    if type(error) is IndentationError or error.msg.endswith(_IN_ALL_VERSIONS):
        return error
    return (
        error if Parser(_PYTHON).parse(text.encode(errors="replace")).root_node.has_error else None
    )


def say(error: BaseException, lines_before: int = 0) -> str:
    if not isinstance(error, SyntaxError):
        return str(error)
    message = re.sub(r" \(detected.*| on line \d+", "", error.msg)
    return f"{message} (line {(error.lineno or 1) + lines_before})"


def _compile_error(text: str) -> SyntaxError | None:
    try:
        compile(text, FILENAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        return error
    except PARSE_ERRORS:
        pass
    return None


def _older_spelling(found: re.Match[str]) -> str:
    if found["clause"]:
        return "except Exception"
    if found["keep"]:
        return found["keep"].removeprefix("type ") + " \\\n" * found[0].count("\n")
    return "f" if found["template"] else ""
