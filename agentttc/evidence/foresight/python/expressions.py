"""The values of a script's expressions."""

import ast
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from typing import Any

from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.evidence.foresight.python import values
from agentttc.evidence.foresight.python.library import FLAGS, Library
from agentttc.evidence.foresight.python.values import Name, PartialText, Spend, storable, weight

# With the budget of an action, this allows some 65,000 nodes: a loop over a long file.
NODE_COST = 256


class Evaluator(ABC):
    def __init__(self, module: ast.Module, library: Library, spend: Spend) -> None:
        self._module, self._library, self._spend = module, library, spend
        self._scope: ChainMap[str, Any] = ChainMap({"__name__": "__main__"})

    def value(self, node: ast.expr | None) -> Any:
        self._spend(NODE_COST)
        match node:
            case ast.Name(id=name):
                for scope in self._scope.maps:
                    if name in scope:
                        return scope[name]
                return Name(name)
            case ast.Constant(value=str() | int() | None as constant):
                return constant
            case ast.Call():
                return self._call(node)
            case ast.Compare():
                return self._compare(node)
            case None:
                return None
            case ast.Subscript():
                owner, key = self.value(node.value), self.value(node.slice)
                self._spend(weight(item := owner[key]))
                return item
            case ast.Slice():
                return slice(*map(self.value, (node.lower, node.upper, node.step)))
            case ast.BinOp():
                left, right = self.value(node.left), self.value(node.right)
                return values.arithmetic(node.op, left, right, self._spend)
            case ast.BoolOp():
                for operand in node.values:
                    if self.holds(result := self.value(operand)) == isinstance(node.op, ast.Or):
                        break
                return result
            case ast.UnaryOp(op=ast.Not()):
                return not self.holds(self.value(node.operand))
            case ast.UnaryOp(op=ast.USub()):
                return -self.value(node.operand)
            case ast.IfExp():
                return self.value(node.body if self.holds(self.value(node.test)) else node.orelse)
            case ast.List() | ast.Tuple():
                items = [storable(self.value(each)) for each in node.elts]
                return items if isinstance(node, ast.List) else tuple(items)
            case ast.Dict() if all(node.keys):
                pairs = zip(map(self.value, node.keys), map(self.value, node.values), strict=True)
                return dict(map(storable, pairs))
            case ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]):
                return list(self._comprehend(node.elt, loop))
            case ast.JoinedStr():
                parts = [values.text_of(self.value(each)) for each in node.values]
                self._spend(sum(map(len, parts)))
                return "".join(parts)
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return self.value(node.value)
            case ast.Attribute() if isinstance(owner := self.value(node.value), Name):
                dotted = f"{owner.dotted}.{node.attr}"
                return FLAGS.get(dotted) or Name(dotted)
            case ast.Lambda():
                return self._function(node.args, [ast.Return(node.body)])
        raise UnforeseeableError

    @staticmethod
    def holds(value: object) -> bool:
        if isinstance(value, Name):
            raise UnforeseeableError
        return bool(value)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name():
                self._scope[target.id] = value
            case ast.Tuple() | ast.List():
                for part, item in zip(target.elts, self._library.items(value), strict=True):
                    self.assign(part, item)
            case ast.Subscript():
                owner, key = self.value(target.value), self.value(target.slice)
                is_slice = isinstance(key, slice)
                owner[key] = self._library.items(value) if is_slice else storable(value)
            case _:
                raise UnforeseeableError

    @abstractmethod
    def _function(self, parameters: ast.arguments, body: list[ast.stmt]) -> partial[Any]:
        """A function of the script's own. Its body is made of statements."""

    def _comprehend(self, item: ast.expr, loop: ast.comprehension) -> Iterator[Any]:
        items = self._library.items(self.value(loop.iter))
        self._scope = self._scope.new_child()
        for each in items:
            self.assign(loop.target, each)
            if all(self.holds(self.value(test)) for test in loop.ifs):
                yield storable(self.value(item))
        self._scope = self._scope.parents

    def _compare(self, node: ast.Compare) -> bool:
        left = self.value(node.left)
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand)
            if isinstance(left, Name) or isinstance(right, Name):
                raise UnforeseeableError
            self._spend(weight(left) + weight(right))
            holds = values.COMPARISONS[type(op)](left, right)
            if isinstance(right, PartialText) and isinstance(op, ast.In | ast.NotIn):
                holds = (left in right or self._is_replaced(node.left)) == isinstance(op, ast.In)
            if not holds:
                return False
            left = right
        return True

    def _is_replaced(self, sought: ast.expr) -> bool:
        """Text that the script goes on to replace is taken to be in the file, and other not."""
        for node in ast.walk(self._module):
            self._spend(NODE_COST)
            match node:
                case ast.Call(func=ast.Attribute(attr="replace"), args=[old, *_]):
                    if ast.dump(old) == ast.dump(sought):
                        return True
        return False

    def _call(self, node: ast.Call) -> Any:
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        owner = self.value(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
        if isinstance(owner, Name) and owner.dotted == "print" and _only_prints(node):
            return None
        args = [self.value(each) for each in node.args]
        named = {each.arg or "": self.value(each.value) for each in node.keywords}
        if isinstance(owner, Name):
            return self._library.call(f"{owner.dotted}.{method}".rstrip("."), args, named)
        if method:
            return self._library.call_method(owner, method, args, named)
        if isinstance(owner, partial):
            return owner(*args, **named)
        raise UnforeseeableError


def _only_prints(call: ast.Call) -> bool:
    to_file = any(k.arg == "file" and not isinstance(k.value, ast.Attribute) for k in call.keywords)
    inner = (node.func for node in ast.walk(call) if isinstance(node, ast.Call))
    return not to_file and all(getattr(func, "id", "") in ("print", "len", "str") for func in inner)
