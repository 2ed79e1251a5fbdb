"""Walks Python code without running it, following the strings that become paths."""

import ast
import posixpath
import re
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from typing import TYPE_CHECKING

from agentttc.trigger.parse.effects import UNKNOWN
from agentttc.trigger.parse.python_calls import NAMELESS, Calls, Value, is_known, text
from agentttc.trigger.parse.python_source import statements

if TYPE_CHECKING:
    from agentttc.trigger.parse.shell import Shell

_MAY_WRITE = re.compile(
    r"open\s*\(|write|fileinput|shutil|subprocess|system|remove|unlink|rename|os\.replace|touch"
)
_MAX_ITERATIONS = 8
_MAX_CALLS = 16
_MAX_JOINED = 2048
_NODE_COST = 4

Function = ast.FunctionDef | ast.AsyncFunctionDef


def run_python(shell: "Shell", code: str, argv: Sequence[str] = ()) -> None:
    if _MAY_WRITE.search(code):
        shell.effects.spend(len(code))
        _Walker(shell, argv).run(statements(code))


class _Walker:
    def __init__(self, shell: "Shell", argv: Sequence[str]) -> None:
        self.shell = shell
        self.calls = Calls(shell)
        self.globals: dict[str, Value] = {"__file__": argv[0] if argv else "-"}
        self.names: MutableMapping[str, Value] = self.globals
        self.argv: Value = list(argv)
        self.imports: dict[str, str] = {}
        self.functions: dict[str, Function] = {}
        self.entered: dict[Function, int] = {}
        self.returned: Value = None
        self.loop_depth = 0

    def run(self, body: Sequence[ast.AST]) -> None:
        self.each(body)
        for function in list(self.functions.values()):
            if function not in self.entered and not function.name.startswith("test"):
                self.enter(function, [], {})

    def each(self, nodes: Sequence[ast.AST]) -> None:
        for node in nodes:
            self.statement(node)

    def statement(self, node: ast.AST) -> None:
        self.shell.effects.spend(_NODE_COST)
        match node:
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.bind(target, result)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.bind(target, self.value(value))
            case ast.AugAssign(target, operator, value):
                self.bind(target, self.value(ast.BinOp(target, operator, value)))
            case ast.withitem(context, target):
                self.bind(target, self.value(context))
            case ast.For(target, source, body):
                self.loop(target, source, body)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self.functions[node.name] = node
            case ast.Return(ast.expr() as value):
                self.returned = self.value(value)
            case ast.ImportFrom(module, aliases):
                self.imports |= {a.asname or a.name: f"{module}.{a.name}" for a in aliases}
            case ast.Import(aliases):
                self.imports |= {a.asname: a.name for a in aliases if a.asname}
            case ast.expr():
                self.value(node)
            case _:
                self.each(list(ast.iter_child_nodes(node)))

    def loop(self, target: ast.expr, source: ast.expr, body: Sequence[ast.AST]) -> None:
        items = self.value(source)
        items = list(items) if isinstance(items, list | dict) and items else [None]
        self.loop_depth += 1
        for item in items[: _MAX_ITERATIONS if self.loop_depth <= 2 else 1]:
            self.bind(target, item)
            self.each(body)
        self.loop_depth -= 1

    def bind(self, target: ast.expr | None, value: Value) -> None:
        match target:
            case ast.Name(name) | ast.Attribute(ast.Name("self"), name):
                named = value.replace(NAMELESS, UNKNOWN + name) if isinstance(value, str) else value
                self.names[name] = named
            case ast.Tuple(parts) | ast.List(parts):
                values = value if isinstance(value, list) and len(value) == len(parts) else None
                for index, part in enumerate(parts):
                    self.bind(part, values[index] if values else None)

    def enter(self, function: Function, values: list[Value], named: dict[str, Value]) -> Value:
        self.entered[function] = count = self.entered.get(function, 0) + 1
        if count > _MAX_CALLS:
            return None
        parameters = [a.arg for a in function.args.args if a.arg != "self"]
        defaults = map(self.value, reversed(function.args.defaults))
        local: dict[str, Value] = dict.fromkeys(parameters)
        local |= zip(reversed(parameters), defaults, strict=False)
        local |= zip(parameters, values, strict=False)
        outer, self.names, self.returned = self.names, ChainMap(local | named, self.globals), None
        self.each(function.body)
        self.names = outer
        return self.returned

    def value(self, node: ast.expr) -> Value:
        value = self._value(node)
        self.shell.effects.spend(_NODE_COST + (len(value) // 16 if isinstance(value, str) else 0))
        return value

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                if isinstance(constant, str):
                    self.calls.literal_lines += constant.count("\n") * bool(constant.strip())
                return constant if isinstance(constant, str) else None
            case ast.Name(name) | ast.Attribute(ast.Name("self"), name):
                value = self.names.get(name)
                return UNKNOWN + name if value is None else value
            case ast.Call():
                return self.call(node)
            case ast.Attribute(ast.Name("sys"), "argv"):
                return self.argv
            case ast.Attribute(owner, name):
                return _attribute(self.value(owner), name)
            case ast.JoinedStr(parts):
                return "".join(text(self.value(part)) for part in parts)
            case ast.FormattedValue(inner) | ast.Starred(inner) | ast.IfExp(body=inner):
                return self.value(inner)
            case ast.BinOp():
                return self.chain(node)
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                return [self.value(part) for part in parts]
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {text(self.value(key)): self.value(item) for key, item in pairs if key}
            case ast.Subscript(ast.Attribute(attr="environ"), index):
                return self.shell.variables.get(text(self.value(index)))
            case ast.Subscript(owner, index):
                return _item(self.value(owner), index)
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                self.loop(loops[0].target, loops[0].iter, [item])
                return None
        self.each(list(ast.iter_child_nodes(node)))
        return None

    def chain(self, node: ast.expr) -> Value:
        """`a + b + c` nests to the left, and may be thousands long."""
        steps = []
        while isinstance(node, ast.BinOp):
            steps.append(node)
            node = node.left
        result = self.value(node)
        for step in reversed(steps):
            right = self.value(step.right)
            if isinstance(step.op, ast.Div):
                result = posixpath.join(text(result), text(right))
            elif isinstance(step.op, ast.Add):
                result = text(result) + text(right)
            elif isinstance(step.op, ast.Mod):
                first = right[0] if isinstance(right, list) and right else right
                result = text(result).replace("%s", text(first), 1)
            else:
                result = None
            if len(text(result)) > _MAX_JOINED:
                result = None
        return result

    def call(self, node: ast.Call) -> Value:
        name = _dotted(node.func)
        head, dot, rest = name.partition(".")
        name = self.imports.get(head, head) + dot + rest
        owner, is_method = None, False
        if isinstance(node.func, ast.Attribute) and not self.calls.is_function(name):
            owner, is_method = self.value(node.func.value), True
        values = [_flag(argument) or self.value(argument) for argument in node.args]
        named = {k.arg or "": _flag(k.value) or self.value(k.value) for k in node.keywords}
        if function := self.functions.get(name.removeprefix("self.")):
            return self.enter(function, values, named)
        if is_method:
            return self.calls.method(owner, name.rpartition(".")[2], values, named)
        return self.calls.function(name, values, named)


def _dotted(node: ast.expr) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def _flag(node: ast.expr) -> Value:
    return "True" if isinstance(node, ast.Constant) and node.value in (True, 1) else None


def _attribute(owner: Value, name: str) -> Value:
    if name == "parent":
        return posixpath.dirname(text(owner)) or "."
    if name == "name" and is_known(owner):
        return owner if text(owner).startswith("/tmp/") else posixpath.basename(text(owner))
    if name == "suffix":
        return posixpath.splitext(text(owner))[1]
    return None


def _item(owner: Value, index: ast.expr) -> Value:
    match owner, index:
        case list(items), ast.Constant(int(position)) if position < len(items):
            return items[position]
        case dict(items), ast.Constant(str(key)):
            return items.get(key)
        case list(items), ast.Slice(ast.Constant(int(start)), None):
            return items[start:]
    return None
