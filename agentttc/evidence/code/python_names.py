"""The names that new Python statements bring: locals, which do not matter, and missing globals."""

import builtins
import keyword
import re
import symtable
from collections.abc import Iterable, Sequence
from functools import lru_cache

from agentttc.evidence.code.hunks import CodeHunk, CodeLine
from agentttc.evidence.code.python_syntax import PARSE_ERRORS
from agentttc.evidence.code.text import STRING, decode
from agentttc.python_parsing import FILENAME

# All of these read what `ast.unparse` writes, where only a keyword argument touches its `=`.
_VARIABLE = re.compile(rf"[bf]?(?:{STRING})|(?<![.\w])([^\W\d]\w*+)(?!=)")
_ASSIGNED = re.compile(r"^([\w, ()*]+) = |^for ([\w, ()*]+?) in |^(?:with|except) .* as (\w+):$")
_ITERATED = re.compile(r" for ([\w, ()*]+?) in ")
_BOUND = re.compile(r"(?m)^(?:import|from|def) (.*)")
_SIGNATURE = re.compile(r"def \w+\([^)]*\)")
_WORD = re.compile(r"\w+")
_WORDS_ONLY = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
_ALWAYS_DEFINED = frozenset(
    {*dir(builtins), *keyword.kwlist, "__file__", "__path__", "__class__", "__builtins__"}
    | {"_", "WindowsError", "PythonFinalizationError", "__annotations__"}
)
_DEFINES_ANYTHING = (b"import *", b"globals()", b"exec(")


def new_locals(lines: Sequence[CodeLine], old: bytes, new: str) -> list[str]:
    """What new lines of functions assign, and the old text does not know."""
    if not lines or "global " in new:
        return []
    names = [name for name in _assigned_in(lines) if name not in _words_in(old)]
    # A caller may pass a parameter by name.
    parameters = {*_WORD.findall("".join(_SIGNATURE.findall(new)))} if names else set()
    return [name for name in names if name not in parameters]


def respelt(lines: Sequence[CodeLine], new_locals: Sequence[str]) -> list[CodeLine]:
    """With new locals and comprehensions' variables numbered, and no local just to return it."""
    if not new_locals and not any(" for " in line.text for line in lines):
        return list(lines)
    joined: list[CodeLine] = []
    for depth, text in lines:
        name = text.removeprefix("return ")
        if name in new_locals and joined and joined[-1].depth == depth:
            target, _, value = joined[-1].text.partition(" = ")
            if target == name:
                text = f"return {value}"
                joined.pop()
        joined.append(CodeLine(depth, text))
    numbers = {name: f"<local {number}>" for number, name in enumerate(new_locals)}
    return [CodeLine(depth, _renamed(text, numbers)) for depth, text in joined]


def undefined_in(hunks: Sequence[CodeHunk], old: bytes, passages: Sequence[str]) -> frozenset[str]:
    """Globals that the old file never mentions, and that the new passages use but do not define."""
    added = [line for hunk in hunks for line in hunk.added]
    text = "\n".join(line.text for line in added)
    names = {*_VARIABLE.findall(text)} - _ALWAYS_DEFINED - {"", *_assigned_in(added)}
    names -= {*_WORD.findall(" ".join(_BOUND.findall(text) + _ITERATED.findall(text)))}
    if not names or not (suspects := names - _words_in(old)):
        return frozenset()
    try:
        tables = [symtable.symtable(passage, FILENAME, "exec") for passage in passages]
    except PARSE_ERRORS:
        return frozenset()
    used, bound = set[str](), set[str]()
    for table in tables:
        tables += table.get_children()
        for name in suspects.intersection(table.get_identifiers()):
            symbol = table.lookup(name)
            if symbol.is_assigned() or symbol.is_imported() or symbol.is_parameter():
                bound.add(name)
            elif symbol.is_global():
                used.add(name)
    if used <= bound or any(mark in old or mark.decode() in text for mark in _DEFINES_ANYTHING):
        return frozenset()
    return frozenset(used - bound)


def _assigned_in(lines: Iterable[CodeLine]) -> list[str]:
    found = (_ASSIGNED.match(line.text) for line in lines)
    names = (name for each in found if each for name in _WORD.findall(each[each.lastindex or 0]))
    return list(dict.fromkeys(names))


@lru_cache(maxsize=16)
def _words_in(content: bytes) -> frozenset[str]:
    return frozenset(decode(content.translate(_WORDS_ONLY)).split())


def _renamed(text: str, numbers: dict[str, str]) -> str:
    iterated = _WORD.findall(" ".join(_ITERATED.findall(text)))
    numbers = numbers | {name: f"<item {number}>" for number, name in enumerate(iterated)}
    return _VARIABLE.sub(lambda found: numbers.get(found[1], found[0]), text) if numbers else text
