"""Lists the statements of Python source, and spells out only those that are asked for."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from agentttc.evidence.code.hunks import CodeLine
from agentttc.python_parsing import parse_python

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_BLOCKS = ("decorator_list", "body", "handlers", "cases", "orelse", "finalbody")
# These read their whole argument, so a list and a generator give the same.
_CONSUMERS = frozenset({"sum", "min", "max", "sorted", "list", "tuple", "set", "dict", "join"})


class _Scope(NamedTuple):
    depth: int = 0
    in_function: bool = False
    in_loop: bool = False


@dataclass(slots=True, unsafe_hash=True)
class Statement:
    """A simple statement, or the header of a compound one. Equal ones are spelt the same."""

    # What goes before the node's own text, as the `el` of `elif` does.
    prefix: str
    source: tuple[object, ...]
    node: ast.AST | None = field(compare=False)
    line: int = field(compare=False)
    scope: _Scope = field(compare=False)

    @property
    def spelt(self) -> CodeLine:
        return CodeLine(self.scope.depth, _spell(self))

    @property
    def is_stray(self) -> bool:
        """The parser lets these pass, and only the compiler refuses them."""
        if isinstance(self.node, ast.Return):
            return not self.scope.in_function
        return isinstance(self.node, ast.Break | ast.Continue) and not self.scope.in_loop


class Outline:
    """Without docstrings or `pass`. Raises what `ast.parse` does."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.statements: list[Statement] = []
        self._lines = source.split("\n")
        self._block(parse_python(source).body, _Scope())
        # One for each statement, and far cheaper to compare than its spelling.
        self.keys = [(each.scope.depth, each.prefix, each.source) for each in self.statements]

    def _block(self, body: Sequence[Any], scope: _Scope) -> None:
        for node in body:
            kind = type(node)
            if kind is ast.Pass or (kind is ast.Expr and type(node.value) is ast.Constant):
                continue
            if kind is ast.Match or hasattr(node, "body"):
                self._compound(node, "", scope)
            else:
                self._add(node, "", node, node.end_lineno, scope)

    def _compound(self, node: Any, prefix: str, scope: _Scope) -> None:
        kind = type(node)
        for decorator in getattr(node, "decorator_list", ()):
            self._add(decorator, "@", decorator, decorator.end_lineno, scope)
        body = node.cases if kind is ast.Match else node.body
        first, inner = (getattr(each, "pattern", each) for each in (node, body[0]))
        shares_line = self._lines[inner.lineno - 1][: inner.col_offset].strip()
        self._add(node, prefix, first, inner.lineno - (not shares_line), scope)
        nested = _Scope(scope.depth + 1, scope.in_function, scope.in_loop)
        if kind in _FUNCTIONS or kind is ast.ClassDef:
            self._block(body, _Scope(nested.depth, kind in _FUNCTIONS))
            return
        self._block(body, nested._replace(in_loop=True) if kind in _LOOPS else nested)
        if kind is ast.If and len(node.orelse) == 1 and type(node.orelse[0]) is ast.If:
            self._compound(node.orelse[0], "el", scope)
            return
        self._block(getattr(node, "handlers", ()), scope)
        for keyword, name in ("else:", "orelse"), ("finally:", "finalbody"):
            if body := getattr(node, name, None):
                self.statements.append(Statement(keyword, (), None, body[0].lineno, scope))
                self._block(body, nested)

    def _add(self, node: ast.AST, prefix: str, first: Any, last_line: int, scope: _Scope) -> None:
        line = self._lines[first.lineno - 1]
        text = line.lstrip()
        column = first.col_offset - len(line) + len(text)
        source = (column, text, *self._lines[first.lineno : last_line])
        self.statements.append(Statement(prefix, source, node, first.lineno, scope))


@lru_cache(maxsize=4096)
def _spell(statement: Statement) -> str:
    # The cache keeps the statement, which must not keep a whole function's tree alive.
    if (node := statement.node) is None:
        return statement.prefix
    if not isinstance(node, ast.expr) and any(name in _BLOCKS for name in node._fields):
        emptied: dict[str, Any] = {name: [] for name in _BLOCKS if name in node._fields}
        node = statement.node = type(node)(**vars(node) | emptied)
    text = ast.unparse(node)
    if "([" in text and " for " in text:
        text = ast.unparse(_with_generators(node))
    return statement.prefix + text.strip()


def _with_generators(node: ast.AST) -> ast.AST:
    for call in ast.walk(node):
        match call:
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [ast.ListComp(item, loops)]):
                if name in _CONSUMERS and isinstance(call.func, ast.Attribute) == (name == "join"):
                    call.args = [ast.GeneratorExp(item, loops)]
    return node
