"""Reads a request's JSON so that a mistake in it is named by its path."""

import functools
import logging
from collections.abc import Iterator
from typing import Any, TypeVar

from agentttc.adapters.proxy.dialects.base import Json
from agentttc.step.request import MalformedRequestError

T = TypeVar("T")
logger = logging.getLogger(__name__)

_IN_WORDS: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a JSON object",
}


class Fields:
    """One JSON object. Read by hand: a model for each message would be a step's largest cost."""

    def __init__(self, values: Any, path: str = "") -> None:
        if not isinstance(values, dict):
            raise MalformedRequestError(f"{path}: it must be a JSON object", path)
        self.values: Json = values
        self._prefix = path and f"{path}."

    def need(self, key: str, kind: type[T]) -> T:
        if not isinstance(value := self.values.get(key), kind):
            raise self.error(key, f"it must be {_IN_WORDS[kind]}")
        return value

    def get(self, key: str, kind: type[T]) -> T | None:
        return None if self.values.get(key) is None else self.need(key, kind)

    def section(self, key: str) -> "Fields":
        return Fields(self.get(key, dict) or {}, self._prefix + key)

    def each(self, key: str) -> Iterator["Fields"]:
        for number, item in enumerate(self.get(key, list) or ()):
            yield Fields(item, f"{self._prefix}{key}.{number}")

    def blocks(self, key: str) -> Iterator["Fields"]:
        """Content: a list of blocks, or a string that stands for one block of text."""
        if isinstance(text := self.values.get(key), str):
            return iter([Fields({"type": "text", "text": text})])
        return self.each(key)

    def those(self, *keys: str, **renamed: str) -> Json:
        """The fields that are set. Each of `renamed` is a new name for one."""
        names = dict(zip(keys, keys, strict=True)) | renamed
        return {new: self.values[k] for new, k in names.items() if self.values.get(k) is not None}

    def error(self, key: str, problem: str) -> MalformedRequestError:
        return MalformedRequestError(f"{self._prefix}{key}: {problem}", self._prefix + key)


def leave_out(what: str, kind: str) -> None:
    """Agents send more with each release, and work without it, so this is no error."""
    _warn_once(what, kind[:64])


@functools.lru_cache(256)
def _warn_once(what: str, kind: str) -> None:
    logger.warning("%s of type %r are left out: chat completions have no such thing", what, kind)
