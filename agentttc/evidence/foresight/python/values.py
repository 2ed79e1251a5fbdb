"""The operations on plain values that a script may use, and what each one costs."""

import ast
import operator
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from typing import Any

from agentttc.evidence.foresight import gaps
from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.trigger.parse import MAX_SIZE

Spend = Callable[[int], None]

_MAX_NUMBER = 1 << 40
_MAX_FIELDS = 16
_ITEM_COST = 8
_METHODS: dict[type, tuple[str, ...]] = {
    str: (
        *("count", "endswith", "find", "index", "isdigit", "isspace", "join", "lower", "lstrip"),
        *("partition", "removeprefix", "removesuffix", "replace", "rfind", "rindex", "rpartition"),
        *("rsplit", "rstrip", "split", "splitlines", "startswith", "strip", "upper"),
    ),
    list: ("append", "copy", "count", "extend", "index", "insert", "pop", "remove", "reverse"),
    dict: ("get", "items", "keys", "values"),
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.BitOr: operator.or_,
}
COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}


class PartialText(str):
    """A file's text with gaps. What is not found in it may yet be in the file."""


@dataclass(frozen=True)
class Name:
    """A module, function or class, by its dotted name."""

    dotted: str


@dataclass(frozen=True)
class FilePath:
    text: str


def weight(value: Any) -> int:
    if isinstance(value, str):
        return len(value) // 16
    if isinstance(value, dict):
        return weight(list(value.items()))
    return sum(_ITEM_COST + weight(each) for each in value) if type(value) in (list, tuple) else 0


def storable(value: Any) -> Any:
    """Collections hold no collections but short tuples, so that none can grow exponentially."""
    fields = value if type(value) is tuple and len(value) <= _MAX_FIELDS else (value,)
    if any(type(each) in (list, tuple, dict) for each in fields):
        raise UnforeseeableError
    return value


def text_of(value: object) -> str:
    if isinstance(value, FilePath):
        return value.text
    if not isinstance(value, str | int):
        raise UnforeseeableError
    return value if isinstance(value, str) else str(value)


def arithmetic(op: ast.operator, left: Any, right: Any, spend: Spend) -> Any:
    if isinstance(op, ast.Div) and isinstance(left, FilePath):
        spend(len(left.text) + len(part := text_of(right)))
        return FilePath(part if part.startswith("/") else f"{left.text}/{part}")
    if type(op) not in _ARITHMETIC or not isinstance(left, str | int | list | tuple):
        raise UnforeseeableError
    if isinstance(op, ast.Mult) and isinstance(left, Sized) != isinstance(right, Sized):
        items, times = (left, right) if isinstance(left, Sized) else (right, left)
        spend(max(0, times) * (len(items) + weight(items)))
    spend(weight(left) + weight(right))
    result = _ARITHMETIC[type(op)](left, right)
    if abs(result) > _MAX_NUMBER if isinstance(result, int) else len(result) > MAX_SIZE:
        raise UnforeseeableError
    return result


def call_method(owner: Any, name: str, args: list[Any], named: dict[str, Any], spend: Spend) -> Any:
    kind = str if isinstance(owner, str) else type(owner)
    if name not in _METHODS.get(kind, ()):
        raise UnforeseeableError
    if name in ("append", "insert"):
        storable(args[-1])
    else:
        spend(weight(owner) + sum(map(weight, args)))
    if name == "join":
        spend(len(owner) * len(args[0]))
    elif name == "replace":
        spend(owner.count(args[0]) * len(args[1]))
    elif name == "extend":
        spend(_ITEM_COST * len(args[0]))
    elif name.endswith("strip") and args:
        spend(len(owner) * len(args[0] or "") // 64)
    result = getattr(owner, name)(*args, **named)
    if isinstance(owner, PartialText):
        return _despite_gaps(owner, name, args, result)
    if kind is dict and name != "get":
        return [storable(each) for each in result]
    spend(weight(result))
    return result


def _despite_gaps(text: PartialText, name: str, args: list[Any], result: Any) -> Any:
    """The agent is taken to be right that what it looks for is in the file."""
    if name == "replace":
        return PartialText(result if args[0] in text else gaps.with_guess(text, *args[:2]))
    if name == "count":
        return result or 1
    if name in ("find", "rfind") and result < 0:
        raise UnforeseeableError
    return result


def items_of(value: Any, spend: Spend) -> Iterable[Any]:
    if not isinstance(value, str | list | tuple | dict | range):
        raise UnforeseeableError
    spend(_ITEM_COST * len(value))
    return value
