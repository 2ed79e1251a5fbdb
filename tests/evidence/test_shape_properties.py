"""What holds of the shape of any change, tried on seeded random ones."""

import ast
import gc
import inspect
import random
import shlex
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentttc.evidence.code import shape_of, similarities
from agentttc.evidence.sandbox import Change
from agentttc.python_parsing import parse_python

SOURCES = [inspect.getsource(module) for module in (shlex, textwrap)]
INSERTS = ("x = 1", "else: y", '"""', "return", "# Why.", "if a:", "@cache", "break")


def shape(before, after, path="a.py", fragments=False):
    return shape_of([Change(path, before.encode(), after.encode())], fragments)


def mutations(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        lines = (source := rng.choice(SOURCES)).splitlines(keepends=True)
        line = lines[at := rng.randrange(len(lines))]
        inserted = "    " * rng.randrange(4) + rng.choice(INSERTS) + "\n"
        edits = "", "    " + line, line[4:], inserted + line, line.replace("self", "other")
        lines[at] = rng.choice(edits)
        yield source, "".join(lines)


def compiles(text):
    try:
        compile(text, "a.py", "exec")
    except SyntaxError:
        return False
    return True


def code_of(text):
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            node.body = [each for each in body if not is_inert(each)]
    return ast.dump(tree)


def is_inert(node):
    return type(node) is ast.Pass or (type(node) is ast.Expr and type(node.value) is ast.Constant)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
def test_reading_a_passage_agrees_with_compiling_the_whole_file():
    codes = {source: code_of(source) for source in SOURCES}
    caught = []
    for old, new in mutations(0, 100):
        found = shape(old, new)
        if compiles(new):
            assert not found.broken
            assert found.cosmetic == (code_of(new) == codes[old])
        else:
            caught.append(bool(found.broken))
    assert sum(caught) > 0.9 * len(caught) > 10


def test_reformatting_the_rest_of_a_file_keeps_the_id():
    old = "A = 1\n\nB = {\n    'x': 1,\n}\n\n\ndef f(a):\n    return a\n"
    for new in old.replace("'x'", "'y'"), old.replace("(a)", "(a, b)"), old + "C = 2\n":
        assert shape(old, new).id == shape(old, "# Why.\n" + ast.unparse(ast.parse(new))).id


@pytest.mark.parametrize("path", ["a.py", "a.ts", "a.txt"])
def test_context_does_not_change_a_fragment(path):
    rng = random.Random(1)

    def lines(least):
        words = "a", "b", "f(a)", "'c'", "a.b"
        return "".join(
            f"{rng.choice(words)} = {rng.choice(words)}\n" for _ in range(rng.randint(least, 3))
        )

    for _ in range(300):
        old, new, above, below = lines(1), lines(0), lines(0), lines(0)
        bare = shape(old, new, path, fragments=True)
        assert bare == shape(above + old + below, above + new + below, path, fragments=True)
        assert not (bare.broken or bare.destroyed)


def test_threads_parse_whenever_a_collection_lets_another_run():
    def give_way(*_):
        time.sleep(0.0001)

    def statements(depth):  # Each thread parses at a depth of its own.
        return statements(depth - 1) if depth else len(parse_python(SOURCES[0]).body)

    gc.callbacks.append(give_way)
    try:
        with ThreadPoolExecutor(4) as pool:
            counts = set(pool.map(statements, range(24)))
    finally:
        gc.callbacks.remove(give_way)
    assert counts == {statements(0)}


def test_threads_get_the_same_shapes():
    changes = list(mutations(2, 60))
    with ThreadPoolExecutor(4) as pool:
        shapes = list(pool.map(lambda change: shape(*change), changes))
    assert shapes == [shape(*change) for change in changes]
    matrix = similarities(shapes)
    assert matrix.min() == 0
    assert matrix.max() == matrix.diagonal().min() == 1


@pytest.mark.parametrize("fragments", [False, True])
@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.bin", "\0\1" * 1_000_000),
        ("a.py", "x = 1\n" * 1_000_000),
        ("a.py", "x = " + "a + " * 600 + "a\n"),
        ("a.py", "x = " + "(" * 20_000),
        ("a.py", "if a:\n" + " \n" * 20_000 + "  b\n"),
        ("a.js", "f(" + "/* a */" * 5_000),
        ("a.js", "a" * 50_000),
        ("a.rb", "f(\n" + "a <<B\n" * 5_000),
        ("a.json", "[" * 50_000),
    ],
    ids=range(9),
)
def test_awkward_files_take_little_time(path, text, fragments):
    start = time.thread_time()
    first, second = (shape("", text + ending, path, fragments) for ending in ("", "\nb = 2\n"))
    assert time.thread_time() - start < 1
    assert first.size > 0 < second.size
