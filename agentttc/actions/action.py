"""One thing that a reply asks the agent to do."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson


class Action(NamedTuple):
    tool: str
    arguments: Mapping[str, Any]

    @property
    def key(self) -> bytes:
        """Equal for equal actions, however their JSON was spelt."""
        try:
            return orjson.dumps([self.tool, self.arguments], option=orjson.OPT_SORT_KEYS)
        except orjson.JSONEncodeError:  # A huge integer, a lone surrogate or deep nesting.
            return json.dumps([self.tool, self.arguments], sort_keys=True).encode()

    def __str__(self) -> str:
        """For people and models to read: a command as it is, other arguments by name."""
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in self.arguments.items()}
        if list(texts) == ["command"]:
            return texts["command"]
        lines = (f"{k}:\n{text}" if "\n" in text else f"{k}: {text}" for k, text in texts.items())
        return "\n".join((self.tool, *lines))
