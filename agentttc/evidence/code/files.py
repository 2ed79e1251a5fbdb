"""Hands a changed file to its language's reader, and says which files have to parse."""

import posixpath
import re
from collections.abc import Sequence

from agentttc.evidence.code.align import Span
from agentttc.evidence.code.data import LOADERS, data_flaw, read_data
from agentttc.evidence.code.grammars import language_of
from agentttc.evidence.code.hunks import FileReading
from agentttc.evidence.code.python import read_python
from agentttc.evidence.code.python_syntax import python_flaw, say
from agentttc.evidence.code.snippets import is_cosmetic
from agentttc.evidence.code.text import PYTHON, decode, suffix_of, text_hunks
from agentttc.evidence.code.trees import read_tree, tree_flaw
from agentttc.trigger import names

_TEMPLATE_PATH = re.compile(r"\{\{|\{%|cookiecutter")
_TEMPLATE_FOLDER = re.compile(r"(?:^|[/_.-])(?:templates?|tpl|tmpl|skel(?:eton)?s?|scaffolds?)/")
_TEMPLATE_TAG = re.compile(
    r"\{%[-+]? *(?:if|for|set|raw|block|include|extends|macro|import|from|with|load|end\w+)\b"
    r"|<%[=-]? |\{\{-? *cookiecutter|\{#.*#\}"
)
_PLACEHOLDER = re.compile(r"\{\{-? *\w[^{}\n]*\}\}")
_QUOTED = re.compile(r'''"""(?s:.*?)"""|\'\'\'(?s:.*?)\'\'\'|"[^"\n]*"|'[^'\n]*\'''')
_SAMPLE_FOLDER = re.compile(r"(?:^|/)(?:test_?data|_*fixtures?_*)/")
_DEFINITION = re.compile(
    rb"\b(?:def|class|function|func|fn|struct|interface|enum|trait|module) +"
    rb"(?:\([^()\n]*\) *)?(\w+)"
    rb"|\b(?!(?:if|for|while|switch|catch)\b)(\w++) ?\([^(){};]*+\)[\w\s,:]{0,80}\{"
)


def read_file(path: str, old: bytes, new: bytes, spans: Sequence[Span]) -> FileReading:
    suffix, reading = suffix_of(path), None
    if suffix in PYTHON:
        reading = read_python(old, new, spans)
    elif suffix in LOADERS:
        reading = read_data(path, old, new)
    elif language := language_of(path):
        reading = read_tree(language, old, new, spans)
    if reading is None:
        changed = [
            s for s in spans if not is_cosmetic(path, decode(old[s.old]), decode(new[s.new]))
        ]
        return FileReading(list(text_hunks(old, new, changed)))
    if not reading.broken:
        return reading
    is_excused = _is_sample(path) or _is_template(path, decode(new))
    hunks = list(text_hunks(old, new, spans))
    return FileReading(hunks, broken="" if is_excused else reading.broken)


def syntax_flaw(path: str, text: str) -> str:
    """Why a new file with this text surely does not parse."""
    suffix, flaw = suffix_of(path), ""
    text = text.removeprefix("\ufeff")
    if suffix in PYTHON:
        flaw = say(error) if (error := python_flaw(text)) else ""
    elif suffix in LOADERS:
        flaw = data_flaw(path, text)
    elif language := language_of(path):
        flaw = tree_flaw(language, text)
    return "" if flaw and (_is_sample(path) or _is_template(path, text)) else flaw


def is_gutted(path: str, old: bytes, new: bytes, spans: Sequence[Span]) -> bool:
    """A fix may well remove a method. Losing most of them is a file overwritten with a part."""
    if not new or new.isspace():
        return bool(old.strip())
    if not names.is_source(path) or sum(span.end - span.start for span in spans) < len(old) / 4:
        return False
    before, after = ({*_DEFINITION.findall(content)} for content in (old, new))
    return len(after) < len(before) < 2 * len(before - after)


def _is_sample(path: str) -> bool:
    """The samples beside a project's tests may be broken on purpose."""
    name = posixpath.basename(path).lower()
    is_a_test = ("test" in name or "spec" in name) and suffix_of(path) not in LOADERS
    return bool(_SAMPLE_FOLDER.search(path)) or (names.is_test(path) and not is_a_test)


def _is_template(path: str, text: str) -> bool:
    if _TEMPLATE_PATH.search(path):
        return True
    if _TEMPLATE_FOLDER.search(path) and any(mark in text for mark in ("{{", "{%", "$", "%(")):
        return True
    if not any(mark in text for mark in ("{{", "{%", "{#", "<%")):
        return False
    # Code that only renders templates has their tags in its strings.
    bare = _QUOTED.sub("", text)
    # In a language with braces, `{{ name }}` is ordinary code.
    return bool(_TEMPLATE_TAG.search(bare) or (not language_of(path) and _PLACEHOLDER.search(bare)))
