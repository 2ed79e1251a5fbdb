"""Every setting has a description beside its field."""

import ast
from itertools import pairwise

from tests.sources import PRODUCT, sources

# mini-swe-agent's `model` section cannot derive from Settings, but a user sets it all the same.
ROOTS = {"Settings", "TTCModelConfig"}


def settings_classes():
    """From the source, so that the classes of extras that are not installed are seen too."""
    classes = {
        node: {ast.unparse(base).split("[")[0].split(".")[-1] for base in node.bases}
        for tree in sources(*PRODUCT).values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    }
    names = set(ROOTS)
    while more := {node.name for node, bases in classes.items() if bases & names} - names:
        names |= more
    return [node for node in classes if node.name in names]


def descriptions():
    for cls in settings_classes():
        for field, after in pairwise([*cls.body, None]):
            if not isinstance(field, ast.AnnAssign) or "ClassVar" in ast.unparse(field.annotation):
                continue
            # `name` only says which class a section is for.
            if (name := field.target.id) != "name" and not name.startswith("_"):
                is_text = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
                yield f"{cls.name}.{name}", after.value.value.strip() if is_text else ""


def test_every_setting_has_a_docstring_under_its_field():
    found = dict(descriptions())
    assert {"TTCConfig.n", "DeepConf.metric", "SandboxConfig.image"} <= found.keys()
    assert [setting for setting, text in found.items() if not text] == []
