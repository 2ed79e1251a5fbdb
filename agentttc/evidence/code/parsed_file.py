"""Reads a file down to what it means, where we have a parser, so that spelling splits no vote."""

import ast
import builtins
import json
import posixpath
import re
import symtable
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from agentttc.evidence.code.python_syntax import say
from agentttc.evidence.spelling import FUNCTIONS, is_docstring, normal_form
from agentttc.trigger import names
from agentttc.trigger.parse.python_source import FILENAME

_PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
_DATA: dict[str, Callable[[str], Any]] = {".json": json.loads, ".toml": tomllib.loads}
_ALWAYS_DEFINED = frozenset({*dir(builtins), "__file__", "__path__", "__class__", "__builtins__"})


@dataclass(frozen=True)
class ParsedFile:
    # Its statements or lines, equal for files that mean the same.
    form: tuple[str, ...]
    error: str = ""
    # Of Python: the functions, classes and methods that it defines, and the globals that it lacks.
    defined: frozenset[str] = frozenset()
    undefined: frozenset[str] = frozenset()


def read(path: str, content: bytes) -> ParsedFile:
    text, error = content.decode("utf-8-sig", errors="replace"), ""
    try:
        if path.endswith((".py", ".pyi")):
            return _read_python(text)
        if load := _DATA.get(path[path.rfind(".") :]):
            text = json.dumps(load(text), sort_keys=True, default=str)
    except _PARSE_ERRORS as failure:
        error = say(failure)
    return ParsedFile(tuple(line.rstrip() for line in text.splitlines() if line.strip()), error)


def must_compile(path: str) -> bool:
    """Python, but for the samples beside a project's tests, which may be broken on purpose."""
    is_sample = names.is_test(path) and "test" not in posixpath.basename(path)
    return path.endswith(".py") and not is_sample


def _read_python(text: str) -> ParsedFile:
    tree = ast.parse(text, FILENAME)
    lines = re.split(r"\r\n?|\n", text)
    statements = list(_statements(tree.body, lines, ""))
    return ParsedFile(
        form=tuple(normal_form(source) for _, source in statements),
        defined=frozenset(name for name, _ in statements if name),
        undefined=_undefined(text, tree),
    )


def _statements(body: list[ast.stmt], lines: list[str], owner: str) -> Iterator[tuple[str, str]]:
    """The name and source of each statement of a module and of its classes.

    An edit changes few of them, so the others' normal forms come from a cache.
    """
    for node in body:
        if isinstance(node, ast.ClassDef):
            header = map(ast.unparse, [*node.decorator_list, *node.bases, *node.keywords])
            yield owner + node.name, repr(("class", node.name, *header))
            yield from _statements(node.body, lines, f"{owner}{node.name}.")
            yield "", repr(("end", node.name))
        elif isinstance(node, FUNCTIONS):
            start = min(each.lineno for each in (node, *node.decorator_list))
            source = "\n".join(lines[start - 1 : node.end_lineno])
            yield owner + node.name, "if 1:\n" * bool(node.col_offset) + source
        elif not is_docstring(node):
            yield "", ast.unparse(node)


def _undefined(text: str, tree: ast.Module) -> frozenset[str]:
    if any(isinstance(n, ast.ImportFrom) and n.names[0].name == "*" for n in tree.body):
        return frozenset()
    used, bound = set(), set(_ALWAYS_DEFINED)
    tables = [symtable.symtable(text, FILENAME, "exec")]
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            if symbol.is_global() and (symbol.is_assigned() or symbol.is_imported()):
                bound.add(symbol.get_name())
            elif symbol.is_global():
                used.add(symbol.get_name())
    return frozenset(used - bound)
