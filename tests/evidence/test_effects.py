"""Which edits count as having the same effect, and which effects are doubted."""

import pytest

from agentttc.evidence.effects import EffectReader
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


def effect(after, before=OLD, path="/testbed/cart.py"):
    contents = (None if text is None else text.encode() for text in (before, after))
    return EffectReader().observed([Change(path, *contents)])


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
    assert effect(respelt) == effect(NEW)
    assert not effect(NEW).doubt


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
    assert effect(other).id != effect(NEW).id


@pytest.mark.parametrize(
    ("after", "doubt"),
    [
        ("# Reviewed.\n" + OLD, "changes only comments or spelling"),
        (NEW.replace("sum(", "math.fsum("), "uses math, which it does not define"),
        ("def total(prices):\n    return 1\n", "loses most of its definitions, such as Cart"),
    ],
)
def test_doubts(after, doubt):
    assert effect(after).doubt.endswith(doubt)


def test_removing_one_method_is_not_doubted():
    assert not effect(NEW.partition("    def clear")[0]).doubt


def test_the_attributes_of_a_local_class_are_no_local_variables():
    local = "def make():\n    class Meta:\n        ordering = 1\n    return Meta\n"
    assert effect(local).id != effect(local.replace("ordering", "order")).id


def test_other_kinds_of_file():
    def of(after, path):
        return effect(after, "{}", path).id

    assert of('{"a": 1, "b": 2}', "x.json") == of('{\n"b":2,"a":1}', "x.json")
    assert of("a = 1 # one", "x.toml") == of("a=0x1", "x.toml") != of("a=2", "x.toml")
    assert of("int a;\n\n", "x.c") == of("int a; \r\n", "x.c") != of("int a;", "y.c")
    assert of(None, "x.c") != of("", "x.c")
