"""Which changes count as the same or as similar, and what is held against them."""

import pytest

from agentttc.evidence.code import shape_of, similarities
from agentttc.evidence.sandbox import Change

OLD = """\
import os


class Cart:
    def total(self, prices):
        return sum(price - 1 for price in prices)

    def clear(self):
        self.text = '''
kept
'''
"""
NEW = OLD.replace("price - 1", "price + 1")


def shape(after, before=OLD, path="/testbed/cart.py"):
    contents = (None if text is None else text.encode() for text in (before, after))
    return shape_of([Change(path, *contents)])


@pytest.mark.parametrize(
    "respelt",
    [
        NEW.replace("price + 1", "(price+1)  # Plus tax.\n"),
        NEW.replace("price +", "p +").replace("for price", "for p"),
        NEW.replace("sum(", "sum([").replace("in prices)", "in prices])"),
        NEW.replace("return sum", "whole = sum").replace(
            "in prices)", "in prices)\n        return whole"
        ),
        NEW.replace("prices):\n", 'prices):\n        """Adds up."""\n'),
        "\ufeff" + NEW.replace("\n", "\r\n"),
        NEW.replace("    ", "\t"),
    ],
)
def test_spelling_does_not_split_a_vote(respelt):
    assert shape(respelt).id == shape(NEW).id


@pytest.mark.parametrize(
    "other",
    [
        NEW.replace("+ 1", "+ 2"),
        NEW.replace("prices", "costs"),  # A caller may pass it by name.
        NEW.replace("kept", " kept"),
        NEW.replace("    def clear", "    @property\n    def clear"),
        NEW.replace("class Cart", "class Cart(list)"),
        NEW.replace("import os", "import re"),
    ],
)
def test_meaning_does(other):
    assert shape(other).id != shape(NEW).id


def test_what_is_held_against_a_change():
    sound = shape(NEW)
    assert not (sound.cosmetic or sound.broken or sound.undefined or sound.destroyed)
    assert sound.size == 2
    assert shape("# Reviewed.\n" + OLD).cosmetic
    assert shape(NEW.replace("sum(", "math.fsum(")).undefined == {"math"}
    assert shape(NEW.replace("prices):", "prices)")).broken.endswith("expected ':' (line 5)")


@pytest.mark.parametrize("after", [None, "", "def total(prices):\n    return 1\n"])
def test_a_file_is_destroyed(after):
    assert shape(after).destroyed == {"/testbed/cart.py"}


def test_removing_one_method_destroys_nothing():
    assert not shape(NEW.partition("    def clear")[0]).destroyed


def fragment(*snippets, path="/testbed/cart.py"):
    changes = [Change(path, old.encode(), new.encode()) for old, new in snippets]
    return shape_of(changes, fragments=True)


def test_a_fragment_agrees_with_its_whole_file():
    bare = fragment(("price - 1", "price + 1"))
    assert bare == fragment(("-", "+")) == fragment((OLD, NEW))
    matrix = similarities([bare, shape(NEW), shape(OLD.replace("import os", "import re"))])
    assert matrix.tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]


def test_the_attributes_of_a_local_class_are_no_local_variables():
    local = "def make():\n    class Meta:\n        ordering = 1\n    return Meta\n"
    assert shape(local).id != shape(local.replace("ordering", "order")).id


def test_other_kinds_of_file():
    def of(after, path):
        return shape(after, "", path).id

    assert of('{"a": 1, "b": 2}', "x.json") == of('{\n"b":2,"a":1}', "x.json")
    assert of("a = 1 # one", "x.toml") == of("a=0x1", "x.toml") != of("a=2", "x.toml")
    assert of("int a;\n\n", "x.c") == of("int a; \r\n", "x.c") != of("int a;", "y.c")
    assert of(None, "x.c") != of("", "x.c")


def test_equal_docstring_fixes_vote_together():
    old = 'def add(a, b):\n    """Subtract."""\n    return a + b\n'
    for of in (lambda new: shape(new, old)), (lambda new: fragment((old, new))):
        add, again, other = (of(old.replace("Subtract", word)) for word in ("Add", "Add", "Sum"))
        assert add.cosmetic
        assert add.id == again.id != other.id
        fix = old.replace("a + b", "b + a")
        assert of(fix).id == of(fix.replace("Subtract", "Add") + "# Done.\n").id


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x = 'a'", "x = 'b'"),
        ("x = 'a, b'", "x = 'a,b'"),
        ("x = '#a'", "x = '#b'"),
        ('x = """\na\n"""', 'x = """\nb\n"""'),
        ('"""\n  a()\ndef f():\n  """\n', '"""\n  b()\ndef f():\n  """\n'),
    ],
)
def test_a_fragment_does_not_take_code_for_a_comment(old, new):
    assert not fragment((old, new)).cosmetic


def test_only_deleting_its_file_makes_a_fragment_destroy_it():
    assert not fragment((OLD, "")).destroyed
    assert shape_of([Change("a.py", None, None)], fragments=True).destroyed == {"a.py"}


def test_a_deletion_still_counts_beside_fragments():
    edit, deletion = Change("a.py", OLD.encode(), NEW.encode()), Change("b.py", b"b = 1", None)
    matrix = similarities([shape_of([edit], True), shape_of([edit, deletion]), shape_of([edit])])
    assert matrix[0, 2] == 1
    assert 0 < matrix[0, 1] < matrix[1, 0] < 1
