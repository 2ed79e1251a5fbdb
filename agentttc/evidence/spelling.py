"""One spelling for Python statements that do the same."""

import ast
from functools import lru_cache

from agentttc.python_parsing import parse_python

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

# These read their whole argument, so a list and a generator give the same.
_CONSUMERS = frozenset({"sum", "min", "max", "sorted", "list", "tuple", "set", "dict", "join"})


@lru_cache(maxsize=4096)
def normal_form(source: str) -> str:
    """Without comments, docstrings or layout, and with local variables numbered."""
    tree = _Respelling().visit(parse_python(source))
    nodes = list(ast.walk(tree))
    if any(isinstance(node, FUNCTIONS) for node in nodes):
        _number_locals(nodes)
    return ast.unparse(tree)


def is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


class _Respelling(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        node.body = [each for each in node.body if not is_docstring(each)] or [ast.Pass()]
        match node.body[-2:]:
            case [ast.Assign([ast.Name(name)], value), ast.Return(ast.Name(returned))]:
                if name == returned:
                    node.body[-2:] = [ast.Return(value)]
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), [ast.ListComp(item, loops)]):
                if name in _CONSUMERS and isinstance(node.func, ast.Attribute) == (name == "join"):
                    node.args = [ast.GeneratorExp(item, loops)]
        return self.generic_visit(node)


def _number_locals(nodes: list[ast.AST]) -> None:
    kept = {node.arg for node in nodes if isinstance(node, ast.arg)}
    kept |= {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    for owner in (node for node in nodes if isinstance(node, ast.ClassDef)):
        kept |= {node.id for node in ast.walk(owner) if isinstance(node, ast.Name)}
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id not in kept]
    assigned = dict.fromkeys(use.id for use in uses if isinstance(use.ctx, ast.Store))
    numbers = {name: f"_local{number}" for number, name in enumerate(assigned)}
    for use in uses:
        use.id = numbers.get(use.id, use.id)
