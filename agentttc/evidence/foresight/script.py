"""Any action as a shell command, for a sandbox that has only bash and Python 3.6."""

import ast
import inspect
import shlex
from collections.abc import Sequence
from functools import cache

from agentttc.actions import Action
from agentttc.evidence.foresight.calls import read_call
from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.evidence.foresight.portable import disk, operations, patches
from agentttc.evidence.foresight.portable.operations import EditError
from agentttc.python_parsing import parse_python
from agentttc.trigger import Edits

_PATCH_PROGRAMS = ("apply_patch", "applypatch")


def as_script(actions: Sequence[Action], trigger: Edits) -> tuple[str, ...]:
    """One shell command for each action, that does the same; none if any action cannot be."""
    try:
        return tuple(_command(action, trigger) for action in actions)
    except UnforeseeableError:
        return ()


def _command(action: Action, trigger: Edits) -> str:
    try:
        call = read_call(action, trigger)
    except EditError as error:
        return f"echo {shlex.quote(str(error))} >&2; false"
    if call.operations:
        # `ascii` gives one line of literals, so a model's text can neither run nor end the input.
        program = f"{_portable_source()}\ncarry_out({list(call.operations)!a})"
        command = f"python3 -I - <<'AGENTTTC_EDIT'\n{program}\nAGENTTTC_EDIT"
    else:
        used = [name for name in _PATCH_PROGRAMS if name in call.command]
        command = "".join(map(_stand_in, used)) + (call.command or "true")
    return call._replace(command=command).in_folder()


def _stand_in(name: str) -> str:
    program = shlex.quote(f"{_portable_source()}\nrun_apply_patch()")
    function = f'{name}() {{ python3 -I -c {program} "$@"; }}'
    return f"command -v {name} >/dev/null || {{ {function}; export -f {name}; }}\n"


@cache
def _portable_source() -> str:
    source = "\n".join(map(inspect.getsource, (operations, patches, disk)))
    return ast.unparse(_ForOldPython().visit(parse_python(source)))


class _ForOldPython(ast.NodeTransformer):
    """Drops annotations, which an old Python would evaluate, and imports of our own modules."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        return None if (node.module or "").startswith("agentttc") else node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return ast.Pass() if isinstance(node.value, ast.Constant) else node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = ast.Name("object")
        return node
