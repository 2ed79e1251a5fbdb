"""How much of a growing text is surely not an action, and so may be shown before one is chosen."""

import re
from typing import Protocol

from agentttc.actions import ActionFormat
from agentttc.actions.styles import TextActions

_FENCE = re.compile(r"\s*(`{3,})(.*)")
# Any tag may open an action, but for those of a thought.
_BEFORE_A_TAG = re.compile(r"(?:[^<]+|</?think(?:ing)?>)*")
# A file's name, which belongs to the block below it, or the start of a fence.
_LEAD_IN = re.compile(r"[\s#*`]*[\w@+~./\\\[\]-]*[*`:\s]*|\s*```.*")


class ProseFinder(Protocol):
    def end_in(self, text: str) -> int:
        """Where the prose ends. Each call's text must continue that of the last."""


def prose_finder(format: ActionFormat) -> ProseFinder:
    if isinstance(format, TextActions):
        return _BeforeBlocks(format)
    return _BeforeMarkers(format.openers({}))


class _BeforeMarkers:
    """With no markers an action may start anywhere, so nothing is prose."""

    def __init__(self, markers: tuple[str, ...]) -> None:
        self._markers = markers
        self._start = re.compile("|".join(re.escape(marker[0]) for marker in markers))
        self._end = 0

    def end_in(self, text: str) -> int:
        if not self._markers:
            return 0
        for start in self._start.finditer(text, self._end):
            self._end = at = start.start()
            if any(marker.startswith(text[at : at + len(marker)]) for marker in self._markers):
                return at
        self._end = len(text)
        return self._end


class _BeforeBlocks:
    """Holds back lines that may lead into a block, until the format shows that they did not."""

    def __init__(self, format: TextActions) -> None:
        self._format = format
        self._end = self._line_start = 0
        self._fence = ""
        self._found = False

    def end_in(self, text: str) -> int:
        # The first word goes at once. If it grows into a file's name, it is only a stray word.
        if text.isalpha():
            return len(text)
        while not self._found and (next_start := text.find("\n", self._line_start) + 1):
            line, self._line_start = text[self._line_start : next_start - 1], next_start
            if self._settles(line):
                self._advance(text, next_start)
        if not (self._found or self._fence) and (words := _sentence_in(text[self._line_start :])):
            self._advance(text, self._line_start + len(words))
        return self._end

    def _settles(self, line: str) -> bool:
        """A fence is shown whole or not at all, since another's action may have to follow it."""
        if not (fence := _FENCE.match(line)):
            return not self._fence and bool(_sentence_in(line))
        closes = self._fence and fence[1].startswith(self._fence) and not fence[2].strip()
        self._fence = "" if closes else self._fence or fence[1]
        return bool(closes)

    def _advance(self, text: str, end: int) -> None:
        held = text[self._end : end]
        if ("<" in held or "```" in held) and self._format.openers({"content": text[:end]}):
            self._found = True
        else:
            self._end = max(self._end, end)


def _sentence_in(line: str) -> str:
    """The start of the line, if no block can begin with it."""
    words = _BEFORE_A_TAG.match(line)[0]  # type: ignore[index]
    return "" if _LEAD_IN.fullmatch(words) else words
