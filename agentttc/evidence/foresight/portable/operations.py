"""What editor tools and patches do to the text of one file."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

EVERY, FIRST = 0, -1


class EditError(Exception):
    """The tool would refuse the edit. `sure` is false if a forgiving tool might not."""

    def __init__(self, reason: str, sure: bool = True) -> None:
        super().__init__(reason)
        self.sure = sure


class Hunk(NamedTuple):
    lines: Sequence[str]
    """Each with its mark (a space, `-` or `+`) and its line ending."""
    start: int | None = None
    """The index of the line at which a unified diff expects it."""
    anchors: Sequence[str] = ()
    """Lines that come before it, in apply_patch's format."""
    at_end: bool = False

    def side(self, mark: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", mark)]


class Operation(NamedTuple):
    kind: str
    """One of write, append, delete, move, copy, replace, insert and patch."""
    path: str
    new: str = ""
    """The new text, or where a move or a copy leads."""
    old: str = ""
    number: int = 1
    """How often `old` must occur, the line to insert after, or a patch's fuzz."""
    hunks: Sequence[Hunk] = ()
    removed: int = 0
    """How many lines, after line `number`, the new text takes the place of."""


def lines_of(text: str) -> list[str]:
    """Unlike `str.splitlines`, this does not break at a form feed or a carriage return."""
    *lines, last = text.split("\n")
    return [line + "\n" for line in lines] + ([last] if last else [])


def edited(text: str | None, operation: Operation) -> str | None:
    """The file's text after an operation. None stands for no file."""
    if operation.kind == "write":
        return operation.new
    if operation.kind == "append":
        return (text or "") + operation.new
    if text is None:
        raise EditError(f"there is no file {operation.path}")
    if operation.kind == "replace":
        return _replace(text, operation)
    if operation.kind == "insert":
        return _insert(text, operation)
    if operation.kind == "patch":
        return _patch(text, operation)
    return text if operation.kind == "copy" else None


def _replace(text: str, operation: Operation) -> str:
    _, path, new, old, wanted = operation[:5]
    if old == new:
        raise EditError("its old and new text are the same")
    if "\r\n" in text and "\r" not in old + new:
        crlf = old.replace("\n", "\r\n")
        old, new = (crlf, new.replace("\n", "\r\n")) if crlf in text else (old, new)
    count = text.count(old)
    if not count:
        nearly = " ".join(old.split()) in " ".join(text.split())
        raise EditError(f"its old text is not in {path}", sure=not nearly)
    if wanted not in (EVERY, FIRST, count):
        raise EditError(f"its old text occurs {count} times in {path}")
    return text.replace(old, new, 1 if wanted == FIRST else count)


def _insert(text: str, operation: Operation) -> str:
    lines, number = lines_of(text), operation.number
    if number > len(lines) + 1:
        raise EditError(f"{operation.path} has no line {number}")
    number = len(lines) if number < 0 else number
    head, tail = "".join(lines[:number]), "".join(lines[number + operation.removed :])
    return _ended(head) + _ended(operation.new) + tail


def _ended(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


def _patch(text: str, operation: Operation) -> str:
    lines = lines_of(text)
    cursor = shift = 0
    for number, whole in enumerate(operation.hunks, 1):
        for fuzz in range(operation.number + 1):
            hunk = _trimmed(whole, fuzz)
            at = _locate(lines, hunk, cursor, shift)
            if at is not None:
                break
        else:
            raise EditError(f"hunk {number} does not apply to {operation.path}")
        size = len(hunk.side("-"))
        new = _rewritten(lines[at : at + size], hunk)
        lines[at : at + size] = new
        cursor = at + len(new)
        touched = slice(max(at - 1, 0), min(cursor, len(lines) - 1))  # The last may lack its end.
        lines[touched] = map(_ended, lines[touched])
        if hunk.start is not None:
            shift = cursor - size - hunk.start
    return "".join(lines)


def _trimmed(hunk: Hunk, fuzz: int) -> Hunk:
    """Without up to `fuzz` lines of context at each end, as `patch` retries."""
    if not fuzz:
        return hunk
    marks = "".join(line[0] for line in hunk.lines)
    head = min(fuzz, len(marks) - len(marks.lstrip(" ")))
    tail = min(fuzz, len(marks) - len(marks.rstrip(" ")))
    start = None if hunk.start is None else hunk.start + head
    trimmed = hunk._replace(lines=hunk.lines[head : len(marks) - tail], start=start)
    return trimmed if trimmed.side("-") else hunk


def _locate(lines: list[str], hunk: Hunk, cursor: int, shift: int) -> int | None:
    old = hunk.side("-")
    if hunk.start is not None:
        expected = min(hunk.start + shift, len(lines))
        if expected >= 0 and lines[expected : expected + len(old)] == old:
            return expected
        found = _matches(lines, old, 0, [str, _without_ending]) if old else [expected]
        return min(found, key=lambda at: (abs(at - expected), -at), default=None)
    ways: list[Callable[[str], str]] = [_without_ending, str.rstrip, str.strip]
    for anchor in hunk.anchors:
        # The hunk may repeat its anchor as its first line.
        cursor = min(_matches(lines, [anchor], cursor, ways), default=cursor)
    if not old:
        return len(lines)
    found = _matches(lines, old, cursor, ways)
    return found[-1 if hunk.at_end else 0] if found else None


def _matches(
    lines: list[str], wanted: list[str], start: int, ways: Sequence[Callable[[str], str]]
) -> list[int]:
    """Where `wanted` starts, under the strictest way of comparing lines that finds it."""
    for way in ways:
        seen, sought = list(map(way, lines)), list(map(way, wanted))
        starts = (at for at in range(start, len(seen)) if seen[at] == sought[0])
        found = [at for at in starts if seen[at : at + len(sought)] == sought]
        if found:
            return found
    return []


def _without_ending(line: str) -> str:
    return line.rstrip("\r\n")


def _rewritten(matched: list[str], hunk: Hunk) -> list[str]:
    """Context stays as the file has it, and added lines take the file's line ending."""
    crlf = matched and matched[0].endswith("\r\n") and not hunk.side("-")[0].endswith("\r\n")
    old, new = iter(matched), []
    for line in hunk.lines:
        if line[0] == "+":
            new.append(_without_ending(line[1:]) + "\r\n" if crlf else line[1:])
        elif line[0] == " ":
            new.append(next(old))
        else:
            next(old)
    return new
