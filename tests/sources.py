"""The repository's Python files, parsed, for the tests that hold its conventions."""

import ast
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PRODUCT = ("agentttc", "adapters", "harness")


@cache
def sources(*folders):
    """Each file's syntax tree, by the name that it is imported under."""
    trees = {}
    for folder in folders:
        prefix = ("agentttc",) if folder in PRODUCT[1:] else ()
        for path in sorted((ROOT / folder).rglob("*.py")):
            name = ".".join(prefix + path.relative_to(ROOT).with_suffix("").parts)
            trees[name] = ast.parse(path.read_bytes())
    return trees


def imports_in(module, tree):
    """Each name that is imported anywhere in the file, and whether that is at its top level."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node in tree.body) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = module.split(".")[: -node.level] if node.level else []
            base = ".".join(filter(None, [*package, node.module]))
            yield from ((f"{base}.{alias.name}", node in tree.body) for alias in node.names)
