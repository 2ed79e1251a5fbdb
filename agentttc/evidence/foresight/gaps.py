"""The text of a file that is known only in part.

Each unknown line is a line that holds one private-use character, and a last such line stands for
the unknown rest. So sed, a patch or a script can edit the text as if it were the file, line
numbers included. A replacement whose old text is not in the known parts is noted in one more line.
"""

import re
from collections.abc import Mapping

from agentttc.evidence.foresight.portable.operations import lines_of

GAP = "\U0010ff00\n"
MURKY = "\U0010ff01"
"""Stands for text that only running a command would tell."""
MAX_LINES = 200_000

_REST, _GUESS, _DIVIDER = "\U0010ff02", "\U0010ff03", "\U0010ff04"
_HIDE = {byte: 0x10FE00 + byte for byte in range(256)}
_SHOW = {hidden: byte for byte, hidden in _HIDE.items()}
_HIDDEN = "[\U0010fe00-\U0010feff]*"
_UNKNOWN_LINES = re.compile(f"({GAP[0]}|{_REST}{_HIDDEN})(?:\n|\\Z)")
_GUESSES = re.compile(f"{_GUESS}({_HIDDEN}){_DIVIDER}({_HIDDEN})\n?")
_MARK = re.compile("[\U0010fe00-\U0010ff04]")


class UnforeseeableError(Exception):
    """What an action does cannot be worked out exactly."""


def unknown(path: str) -> str:
    """A file of which nothing is known. It holds the path, to differ from other such files."""
    return f"{_REST}{_hide(path)}\n"


def is_partial(text: str | None) -> bool:
    return text is not None and not text.isascii() and bool(_MARK.search(text))


def has_guesses(text: str | None) -> bool:
    return _GUESS in (text or "")


def require_rest(before: str, after: str) -> None:
    """An edit that drops or repeats the unknown rest of a file went by an end that is not there."""
    if before.count(_REST) != after.count(_REST):
        raise UnforeseeableError


def with_guess(text: str, old: str, new: str) -> str:
    """Note that `old`, somewhere in the unknown parts, becomes `new`."""
    return f"{text}{_GUESS}{_hide(old)}{_DIVIDER}{_hide(new)}\n"


def lacking(text: str, lines: int) -> int:
    """How many more lines it takes to reach line number `lines` before the unknown rest."""
    if _REST not in text:
        return 0
    if lines > MAX_LINES:
        raise UnforeseeableError
    return max(0, lines - text.count("\n", 0, text.index(_REST)))


def padded(text: str, count: int) -> str:
    return text.replace(_REST, GAP * count + _REST, 1)


def with_lines(text: str | None, shown: Mapping[int, str], path: str, total: int | None) -> str:
    """Add lines, by number, to what is known. If they contradict it, only they are kept."""
    lines = lines_of(text or unknown(path))
    if lines[-1].startswith(_REST):
        lines.pop()
    elif total is None and max(shown, default=0) <= len(lines):
        total = len(lines) if _agree(lines, shown) else None
    if not _agree(lines, shown):
        lines = []
    size = max(max(shown, default=0), len(lines) if total is None else total)
    lines = (lines + [GAP] * size)[:size]
    for number, line in shown.items():
        lines[number - 1] = line
    return "".join(lines) + (unknown(path) if total is None else "")


def _agree(lines: list[str], shown: Mapping[int, str]) -> bool:
    known = ((lines[number - 1], line) for number, line in shown.items() if number <= len(lines))
    return all(old == GAP or old.rstrip() == new.rstrip() for old, new in known)


def fragments(before: str, after: str) -> tuple[str, str]:
    """The known parts that differ. Raises if the edit altered what is unknown."""
    guesses = [(_show(old), _show(new)) for old, new in _GUESSES.findall(after)]
    old, new = _UNKNOWN_LINES.split(before), _UNKNOWN_LINES.split(_GUESSES.sub("", after))
    if not _are_lines(*new[:-1:2]):
        raise UnforeseeableError
    if old[1::2] != new[1::2]:  # Some unknown lines were removed, by their numbers.
        if len(new) > len(old) or {*old[1::2]} - {GAP[0]} != {*new[1::2]} - {GAP[0]}:
            raise UnforeseeableError
        old, new = ["".join(old[::2])], ["".join(new[::2])]
    pairs = [(a, b) for a, b in (*zip(old[::2], new[::2], strict=True), *guesses) if a != b]
    if any(is_partial(text) for pair in pairs for text in pair):
        raise UnforeseeableError
    ended = [pair if _are_lines(*pair) else (pair[0] + "\n", pair[1] + "\n") for pair in pairs]
    return "".join(pair[0] for pair in ended), "".join(pair[1] for pair in ended)


def _are_lines(*texts: str) -> bool:
    return all(text[-1:] in "\n" for text in texts)


def _hide(text: str) -> str:
    return text.encode(errors="replace").decode("latin-1").translate(_HIDE)


def _show(hidden: str) -> str:
    return hidden.translate(_SHOW).encode("latin-1").decode(errors="replace")
