"""Imports point one way, and a class's name has one meaning."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

import agentttc
from tests.sources import PRODUCT, imports_in, sources

# Lowest first. A part may import its own layer and those below. One that is not listed here must
# still close no cycle.
LAYERS = {
    "agentttc": [
        "errors findings problems python_parsing runtime seams secrets settings statistics",
        "actions probes",
        "plugin trigger",
        "engines",
        "pool",
        "evidence strategies",
        "config",
        "log",
        "labelled",
        "step",
        "api doctor rescore",
        "train tune",
        "view",
        "adapters",
        "harness",
        "cli",
    ],
    "agentttc.adapters": ["mini proxy", "demo"],
    "agentttc.harness": [
        "files",
        "containers",
        "environment tasks",
        "machines store",
        "grade report",
        "run",
        "pilot",
    ],
}
EXTRAS = ("agentttc.adapters.", "agentttc.harness.")


def product_imports():
    """An export of the top package counts as an import of the module that defines it."""
    for module, tree in sources(*PRODUCT).items():
        for name, at_top in imports_in(module, tree):
            if (export := name.removeprefix("agentttc.")) in agentttc.__all__:
                name = getattr(agentttc, export).__module__
            yield module, name, at_top


def crossings(package):
    """The imports from one part of a package to another: both parts, and the import in words."""
    prefix = f"{package}."
    for module, name, _ in product_imports():
        if module.startswith(prefix) and name.startswith(prefix):
            source, target = (each.removeprefix(prefix).split(".")[0] for each in (module, name))
            if source != target:
                yield source, target, f"{module} imports {name}"


@pytest.mark.parametrize("package", LAYERS)
def test_no_part_imports_a_higher_layer(package):
    level = {part: i for i, layer in enumerate(LAYERS[package]) for part in layer.split()}
    listed = [each for each in crossings(package) if {*each[:2]} <= level.keys()]
    assert listed
    assert [words for source, target, words in listed if level[target] > level[source]] == []


@pytest.mark.parametrize("package", LAYERS)
def test_the_parts_form_no_cycle(package):
    order = TopologicalSorter()
    for source, target, _ in crossings(package):
        order.add(source, target)
    assert list(order.static_order())  # A cycle raises, and names its members.


def test_only_the_command_line_reaches_back_and_only_when_a_command_runs():
    assert [
        f"{module} imports {name}"
        for module, name, at_top in product_imports()
        if name.startswith(EXTRAS) and not module.startswith(EXTRAS)
        if at_top or not module.startswith("agentttc.cli.")
    ] == []


@pytest.mark.parametrize(
    ("folders", "forbidden"),
    [
        (PRODUCT, {"benchmarks", "rig", "tests"}),
        (("rig",), {"benchmarks", "tests"}),
        (("benchmarks",), {"tests"}),
    ],
)
def test_code_does_not_import_what_exercises_it(folders, forbidden):
    assert [
        f"{module} imports {name}"
        for module, tree in sources(*folders).items()
        for name, _ in imports_in(module, tree)
        if name.split(".")[0] in forbidden
    ] == []


def test_no_public_class_name_is_defined_twice():
    places = defaultdict(list)
    for module, tree in sources(*PRODUCT).items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(module)
    assert "Selector" in places
    assert {name: modules for name, modules in places.items() if len(modules) > 1} == {}
