"""The names that new Python statements bring: locals, which do not matter, and missing globals."""

import builtins
import keyword
import re
import symtable
from collections.abc import Iterable, Sequence

from agentttc.evidence.code.hunks import CodeLine
from agentttc.evidence.code.python_syntax import PARSE_ERRORS
from agentttc.evidence.code.text import STRING
from agentttc.trigger.parse.python_source import FILENAME

# All of these read what `ast.unparse` writes, where only a keyword argument touches its `=`.
_VARIABLE = re.compile(rf"[bf]?(?:{STRING})|(?<![.\w])([^\W\d]\w*+)(?!=)")
_ASSIGNED = re.compile(r"^([\w, ()*]+) = |^for ([\w, ()*]+?) in |^(?:with|except) .* as (\w+):$")
_ITERATED = re.compile(r" for ([\w, ()*]+?) in ")
_WORD = re.compile(r"\w+")
_ALWAYS_DEFINED = frozenset(
    {*dir(builtins), *keyword.kwlist, "__file__", "__path__", "__class__", "__builtins__"}
    | {"_", "WindowsError", "PythonFinalizationError", "__annotations__"}
)
_DEFINES_ANYTHING = re.compile(rb"import \*|globals\(\)|exec\(")


def assigned_in(lines: Iterable[CodeLine]) -> list[str]:
    found = (_ASSIGNED.match(line.text) for line in lines)
    names = (name for each in found if each for name in _WORD.findall(each[each.lastindex or 0]))
    return list(dict.fromkeys(names))


def variables_in(lines: Iterable[CodeLine]) -> set[str]:
    return {name for line in lines for name in _VARIABLE.findall(line.text) if name}


def respelt(lines: Sequence[CodeLine], new_locals: Sequence[str]) -> list[CodeLine]:
    """With new locals and comprehensions' variables numbered, and no local just to return it."""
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


def undefined_among(names: set[str], passage: str, before: bytes, after: bytes) -> set[str]:
    """The globals that a passage uses, which neither it nor the text around it could define."""
    suspects = {name for name in names - _ALWAYS_DEFINED if not _mentions(name, before, after)}
    if not suspects:
        return set()
    try:
        tables = [symtable.symtable(passage, FILENAME, "exec")]
    except PARSE_ERRORS:
        return set()
    used, bound = set[str](), set[str]()
    for table in tables:
        tables += table.get_children()
        for name in suspects.intersection(table.get_identifiers()):
            symbol = table.lookup(name)
            if symbol.is_global():
                (bound if symbol.is_assigned() or symbol.is_imported() else used).add(name)
    if used <= bound or _DEFINES_ANYTHING.search(before + passage.encode() + after):
        return set()
    return used - bound


def _mentions(name: str, *texts: bytes) -> bool:
    word = name.encode()
    for text in texts:
        at = text.find(word)
        while at >= 0:
            neighbours = text[at - 1 : at], text[at + len(word) : at + len(word) + 1]
            if not any(each.isalnum() or each == b"_" for each in neighbours):
                return True
            at = text.find(word, at + 1)
    return False


def _renamed(text: str, numbers: dict[str, str]) -> str:
    iterated = _WORD.findall(" ".join(_ITERATED.findall(text)))
    numbers = numbers | {name: f"<item {number}>" for number, name in enumerate(iterated)}
    return _VARIABLE.sub(lambda found: numbers.get(found[1], found[0]), text) if numbers else text
