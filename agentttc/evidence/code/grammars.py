"""The tree-sitter grammar of each kind of file, loaded when it is first needed."""

import importlib
from functools import cache

from tree_sitter import Language, Parser

from agentttc.evidence.code.text import suffix_of

_SUFFIXES = {
    "javascript": ".js .jsx .mjs .cjs",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "java": ".java",
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp .hxx",
    "ruby": ".rb",
    "php": ".php",
}
_LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# The packages that hold more than one grammar.
_PACKAGES = {"typescript": "typescript", "tsx": "typescript", "php": "php"}


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(suffix_of(path))


def parser_for(language: str) -> Parser:
    """A new one each time, since threads cannot share a parser."""
    return Parser(_grammar(language))


@cache
def _grammar(language: str) -> Language:
    package = importlib.import_module(f"tree_sitter_{_PACKAGES.get(language, language)}")
    function = f"language_{language}" if language in _PACKAGES else "language"
    return Language(getattr(package, function)())
