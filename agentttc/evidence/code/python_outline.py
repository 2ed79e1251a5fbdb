"""Lists the statements of Python source, and spells out only those that are asked for."""

import ast
import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from agentttc.evidence.code.hunks import CodeLine
from agentttc.trigger.parse.python_source import FILENAME

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_BLOCKS = ("decorator_list", "body", "handlers", "cases", "orelse", "finalbody")
# These read their whole argument, so a list and a generator give the same.
_CONSUMERS = frozenset({"sum", "min", "max", "sorted", "list", "tuple", "set", "dict", "join"})


@dataclass(slots=True)
class Statement:
    """A simple statement, or the header of a compound one."""

    node: ast.AST | None
    depth: int
    line: int
    # What goes before the node's own text, as the `el` of `elif` does.
    prefix: str
    in_function: bool
    in_loop: bool
    _spelt: CodeLine | None = field(default=None, repr=False)

    @property
    def spelt(self) -> CodeLine:
        if self._spelt is None:
            self._spelt = CodeLine(self.depth, self.prefix + _spell(self.node))
        return self._spelt

    @property
    def is_stray(self) -> bool:
        """The parser lets these pass, and only the compiler refuses them."""
        if isinstance(self.node, ast.Return):
            return not self.in_function
        return isinstance(self.node, ast.Break | ast.Continue) and not self.in_loop


class Outline:
    """Without docstrings or `pass`. Raises what `ast.parse` does."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.statements: list[Statement] = []
        # One for each statement, and far cheaper than its spelling. Equal keys spell the same.
        self.keys: list[tuple[object, ...]] = []
        self._lines = source.split("\n")
        self._block(ast.parse(source, FILENAME).body, 0, False, False)

    def line_offsets(self) -> list[int]:
        """In bytes, by line number."""
        return [0, 0, *accumulate(len(line) + 1 for line in self.source.encode().split(b"\n"))]

    def _block(self, body: Sequence[ast.AST], depth: int, function: bool, loop: bool) -> None:
        for node in body:
            kind = type(node)
            if kind is ast.Pass or (
                isinstance(node, ast.Expr) and type(node.value) is ast.Constant
            ):
                continue
            if hasattr(node, "body") or kind is ast.Match:
                self._compound(node, depth, function, loop)
            else:
                self._add(node, node, node, "", depth, function, loop)

    def _compound(self, node: ast.AST, depth: int, function: bool, loop: bool) -> None:
        for decorator in getattr(node, "decorator_list", ()):
            self._add(decorator, decorator, decorator, "@", depth, function, loop)
        self._header(node, "", depth, function, loop)
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            self._block(node.body, depth + 1, isinstance(node, _FUNCTIONS), False)
            return
        body = node.cases if isinstance(node, ast.Match) else getattr(node, "body", ())
        self._block(body, depth + 1, function, loop or isinstance(node, _LOOPS))
        while isinstance(node, ast.If) and len(node.orelse) == 1 and type(node.orelse[0]) is ast.If:
            node = node.orelse[0]
            self._header(node, "el", depth, function, loop)
            self._block(node.body, depth + 1, function, loop)
        self._block(getattr(node, "handlers", ()), depth, function, loop)
        for keyword, name in ("else:", "orelse"), ("finally:", "finalbody"):
            if body := getattr(node, name, ()):
                self.statements.append(
                    Statement(None, depth, body[0].lineno, keyword, function, loop)
                )
                self.keys.append((depth, keyword))
                self._block(body, depth + 1, function, loop)

    def _header(self, node: ast.AST, prefix: str, depth: int, function: bool, loop: bool) -> None:
        inner = node.cases[0].pattern if isinstance(node, ast.Match) else getattr(node, "body")[0]  # noqa: B009
        self._add(node, getattr(node, "pattern", node), inner, prefix, depth, function, loop)

    def _add(
        self,
        node: ast.AST,
        first: ast.AST,
        last: ast.AST,
        prefix: str,
        depth: int,
        function: bool,
        loop: bool,
    ) -> None:
        start: int = first.lineno  # type: ignore[attr-defined]
        end: int = last.end_lineno if last is node else last.lineno  # type: ignore[attr-defined]
        self.statements.append(Statement(node, depth, start, prefix, function, loop))
        self.keys.append((depth, prefix, first.col_offset, *self._lines[start - 1 : end]))  # type: ignore[attr-defined]


def _spell(node: ast.AST | None) -> str:
    if node is None:
        return ""
    if (hasattr(node, "body") and not isinstance(node, ast.expr)) or isinstance(node, ast.Match):
        node = copy.copy(node)
        vars(node).update({name: [] for name in _BLOCKS if hasattr(node, name)})
    text = ast.unparse(node).strip()
    if "([" in text and " for " in text:
        text = ast.unparse(_with_generators(node)).strip()
    return text


def _with_generators(node: ast.AST) -> ast.AST:
    for call in ast.walk(node):
        match call:
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [ast.ListComp(item, loops)]):
                if name in _CONSUMERS and isinstance(call.func, ast.Attribute) == (name == "join"):
                    call.args = [ast.GeneratorExp(item, loops)]
    return node
