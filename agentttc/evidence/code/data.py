"""Reads JSON and TOML as values, so that layout and the order of keys do not count."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import orjson

from agentttc.evidence.code.align import changed_lines
from agentttc.evidence.code.hunks import FileReading
from agentttc.evidence.code.text import decode, suffix_of, text_hunks

LOADERS: dict[str, Callable[[str], Any]] = {".json": json.loads, ".toml": tomllib.loads}

_ERRORS = (ValueError, TypeError, RecursionError)
# Many tools allow comments and trailing commas in their JSON. These are known not to.
_STRICT_JSON = ("package.json", "package-lock.json", "composer.json")
_JSON_EXTRAS = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//.*|/\*(?s:.*?)(?:\*/|\Z)')
_TRAILING_COMMA = re.compile(r",(?=\s*[]}])")
# TOML 1.1: inline tables over several lines or with a last comma, more escapes, shorter times.
_NEWER_TOML = re.compile(r"(?m)= *\{[^}\n]*$|, *\}|\\[ex]|(?<![\d:])\d\d:\d\d(?![\d:])")


def read_data(path: str, old: bytes, new: bytes) -> FileReading | None:
    before = _old_form(suffix_of(path), old) if old.strip() else b""
    if before is None:
        return None
    if (after := _form(suffix_of(path), new)) is None:
        flaw = data_flaw(path, decode(new))
        return FileReading((), broken=flaw) if flaw else None
    return FileReading(list(text_hunks(before, after, changed_lines(before, after))))


def data_flaw(path: str, text: str) -> str:
    suffix = suffix_of(path)
    if suffix == ".json" and posixpath.basename(path) not in _STRICT_JSON:
        text = _TRAILING_COMMA.sub("", _JSON_EXTRAS.sub(lambda found: found[1] or "", text))
    try:
        LOADERS[suffix](text)
    except json.JSONDecodeError as error:
        is_json_lines = error.msg == "Extra data" and text[error.pos] in "[{"
        return "" if is_json_lines or not text.strip() else f"{error.msg} (line {error.lineno})"
    except tomllib.TOMLDecodeError as error:
        return "" if _NEWER_TOML.search(text) else str(error)
    except _ERRORS:
        pass
    return ""


def _form(suffix: str, content: bytes) -> bytes | None:
    try:
        value = LOADERS[suffix](decode(content))
        form = orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS)
    except _ERRORS:
        return None
    return form.replace(b",\n", b"\n")


_old_form = lru_cache(maxsize=8)(_form)
