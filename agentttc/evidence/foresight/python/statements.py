"""Follows a script's statements in order, and says how it ends."""

import ast
from collections import ChainMap
from functools import partial
from typing import TYPE_CHECKING, Any

from agentttc.evidence.foresight import gaps
from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.evidence.foresight.portable.operations import EditError
from agentttc.evidence.foresight.python import values
from agentttc.evidence.foresight.python.expressions import NODE_COST, Evaluator
from agentttc.evidence.foresight.python.library import Library, ScriptExit
from agentttc.evidence.foresight.python.values import Name
from agentttc.python_parsing import parse_python
from agentttc.trigger.parse.effects import TooComplexError

if TYPE_CHECKING:
    from agentttc.evidence.foresight.shell import ExactShell

_MAX_LINE_NUMBER = 20_000
# What the listed operations raise on arguments that they were not meant for.
_MISUSES = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError, StopIteration)


def follow_python(shell: "ExactShell", code: str) -> None:
    try:
        module = parse_python(code)
    except (SyntaxError, ValueError, MemoryError) as error:
        # Perhaps it is for a newer Python than ours, or is no edit at all.
        raise UnforeseeableError from error
    numbers = (node.value for node in ast.walk(module) if isinstance(node, ast.Constant))
    lines = [each for each in numbers if isinstance(each, int) and each < _MAX_LINE_NUMBER]
    library, effects = Library(shell, max(lines, default=0)), shell.effects
    writes, budget = len(effects.writes), effects.budget
    try:
        _Follower(module, library, effects.spend).block(module.body)
    except ScriptExit:
        pass
    except EditError as error:
        if library.partial:
            raise UnforeseeableError from error
        library.flush()
        error.sure &= len(effects.writes) == writes
        raise
    except (*_MISUSES, TooComplexError, RecursionError) as error:
        effects.budget = max(effects.budget, budget // 8)  # For the commands that follow.
        raise UnforeseeableError from error
    library.flush()
    for path, text in library.partial.items():
        gaps.require_rest(text, effects.tree.read(path) or "")
    if len(effects.writes) == writes and library.partial:
        raise UnforeseeableError


class _Follower(Evaluator):
    _returned: Any = None

    def block(self, body: list[ast.stmt]) -> ast.stmt | None:
        """The `break`, `continue` or `return` that cuts it short, if any."""
        for node in body:
            if jump := self._statement(node):
                return jump
        return None

    def _statement(self, node: ast.stmt) -> ast.stmt | None:
        self._spend(NODE_COST)
        match node:
            case ast.Expr():
                self.value(node.value)
            case ast.If():
                return self.block(node.body if self.holds(self.value(node.test)) else node.orelse)
            case ast.Assign():
                value = self.value(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AugAssign():
                old, more = self.value(node.target), self.value(node.value)
                if isinstance(old, list) and isinstance(node.op, ast.Add):
                    self._library.call_method(old, "extend", [more], {})
                else:
                    self.assign(node.target, values.arithmetic(node.op, old, more, self._spend))
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Break() | ast.Continue():
                return node
            case ast.Return():
                self._returned = self.value(node.value)
                return node
            case ast.With():
                for item in node.items:
                    self.assign(item.optional_vars or ast.Name(""), self.value(item.context_expr))
                return self.block(node.body)
            case ast.Try(finalbody=[]):
                try:
                    jump = self.block(node.body)
                except (EditError, ScriptExit) as error:  # A handler may catch it.
                    raise UnforeseeableError from error
                return jump or self.block(node.orelse)
            case ast.Delete(targets=[ast.Subscript() as target]):
                del self.value(target.value)[self.value(target.slice)]
            case ast.FunctionDef(decorator_list=[]):
                self._scope[node.name] = self._function(node.args, node.body)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Assert():
                if not self.holds(self.value(node.test)):
                    raise EditError("an assertion of its script fails")
            case ast.Raise(exc=ast.Call(func=ast.Name(id="SystemExit"), args=[])):
                raise ScriptExit
            case ast.Raise():
                raise EditError("its script raises an error")
            case ast.Pass():
                pass
            case _:
                raise UnforeseeableError
        return None

    def _loop(self, node: ast.For | ast.While) -> ast.stmt | None:
        if isinstance(node, ast.For):
            rounds = self._library.items(self.value(node.iter))
        else:
            rounds = iter(lambda: self.holds(self.value(node.test)), False)
        for item in rounds:
            if isinstance(node, ast.For):
                self.assign(node.target, item)
            jump = self.block(node.body)
            if jump and not isinstance(jump, ast.Continue):
                return jump if isinstance(jump, ast.Return) else None
        return self.block(node.orelse)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                self._scope[alias.asname or alias.name] = Name(f"{node.module}.{alias.name}")
            elif alias.asname:
                self._scope[alias.asname] = Name(alias.name)

    def _function(self, parameters: ast.arguments, body: list[ast.stmt]) -> partial[Any]:
        if parameters.vararg or parameters.kwarg or parameters.kwonlyargs or parameters.posonlyargs:
            raise UnforeseeableError
        names = [each.arg for each in parameters.args]
        defaults = zip(names[::-1], map(self.value, parameters.defaults[::-1]), strict=False)
        return partial(self._enter, self._scope, names, dict(defaults), body)

    def _enter(
        self,
        home: ChainMap[str, Any],
        names: list[str],
        defaults: dict[str, Any],
        body: list[ast.stmt],
        /,
        *args: Any,
        **named: Any,
    ) -> Any:
        given = defaults | dict(zip(names, args, strict=False)) | named
        if given.keys() != set(names) or len(args) > len(names):
            raise UnforeseeableError
        outer, self._scope = self._scope, home.new_child(given)
        jump = self.block(body)
        self._scope = outer
        return self._returned if jump else None
