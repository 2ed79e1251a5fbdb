"""`ast.parse` for any thread. The linter refuses the plain one."""

import ast
import threading
import warnings

FILENAME = "<agent code>"
# The agent's bad escape sequences are not our user's to fix.
warnings.filterwarnings("ignore", module=FILENAME)

# Older CPythons share one depth counter between threads while they build a tree, and raise
# SystemError if a garbage collection lets another thread parse meanwhile (gh-106905).
_building = threading.RLock()


def parse_python(source: str) -> ast.Module:
    with _building:
        return ast.parse(source, FILENAME)  # noqa: TID251


def python_literal(source: str) -> object:
    with _building:
        return ast.literal_eval(source)  # noqa: TID251
