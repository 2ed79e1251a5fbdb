"""Regular expressions that a model wrote, under limits on their size and their time."""

import math
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from agentttc.evidence.foresight.gaps import UnforeseeableError

if TYPE_CHECKING:
    from regex import Match, Pattern

_SECONDS = 0.1
_MAX_UNROLLED = 20_000
_REPEATS = re.compile(r"\{\s*(\d+)")
# Recursion and fuzzy matching, which `re` lacks and which can take any amount of memory.
_EXTENSIONS = re.compile(r"(?<!\\)(?:\(\?(?:[R&\d+]|-\d|P[>&])|\{[\d<=+,]*[deis][<}+,])|\\g<")


@lru_cache(maxsize=256)
def compiled(pattern: str, flags: int = 0) -> "Pattern[str]":
    import regex  # Unlike `re`, it takes a timeout.

    # Counted repeats are unrolled at compile time, which has no timeout.
    counts = (max(1, int(count[:9])) for count in _REPEATS.findall(pattern[:_MAX_UNROLLED]))
    if len(pattern) * math.prod(counts) > _MAX_UNROLLED or _EXTENSIONS.search(pattern):
        raise UnforeseeableError
    try:
        return regex.compile(pattern, flags, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError) as error:
        raise UnforeseeableError from error


class Matcher:
    """All the matching of one action shares one allowance of time."""

    def __init__(self) -> None:
        self._left = _SECONDS

    def search(self, pattern: "Pattern[str]", text: str, start: int = 0) -> "Match[str] | None":
        return next(self.matches(pattern, text, start), None)

    def matches(self, pattern: "Pattern[str]", text: str, start: int = 0) -> Iterator["Match[str]"]:
        if self._left <= 0:
            raise UnforeseeableError
        found = pattern.finditer(text, start, timeout=self._left, concurrent=False)
        while self._left > 0:
            began = time.thread_time()
            try:
                match = next(found, None)
            except (TimeoutError, MemoryError):
                self._left = 0
                break
            self._left -= time.thread_time() - began
            if match is None:
                return
            yield match
        raise UnforeseeableError


def likely_text(pattern: str) -> str:
    """Roughly what a pattern matches, for a file that the conversation does not show."""
    return re.sub(r"\\([^\w\n])|^\^|\$$|(?:\.|\\s)[*+]\??", r"\1", pattern).replace("\\n", "\n")
