"""Reads a change to a Python file by parsing only the definitions around it."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from agentttc.evidence.code import python_names
from agentttc.evidence.code.align import Span, changed_items, merged, whole
from agentttc.evidence.code.hunks import CodeHunk, FileReading, hunks_between
from agentttc.evidence.code.python_outline import Outline, Statement
from agentttc.evidence.code.python_syntax import PARSE_ERRORS, python_flaw, say
from agentttc.evidence.code.text import decode

# Where a file can probably be cut: at methods too, and failing that only at its top level.
_TOP_LEVEL = rb"(?:async def|def|class|import) \w|from [\w.]+ import |\w+ = "
_CUTS = (
    re.compile(rb"\n(?=%b|(?: {2}| {4}|\t)(?:async )?def \w)" % _TOP_LEVEL),
    re.compile(rb"\n(?=%b)" % _TOP_LEVEL),
)
_INDENT = re.compile(rb"[ \t]*")
_OPENER = "if 1:\n"


class _Passage(NamedTuple):
    """A span of the file, made to stand alone on either side."""

    span: Span
    old: Outline
    new: Outline


def read_python(old: bytes, new: bytes, spans: Sequence[Span]) -> FileReading | None:
    """None if it does not parse here, and yet might somewhere."""
    for cuts in (*_CUTS, None):
        passages = []
        for span in _widened(old, spans, cuts) if cuts else [whole(old, new)]:
            if not (before := _old_outline(_alone(old, span.start, span.end))):
                break
            source = _alone(new, span.new_start, span.new_end)
            try:
                passages.append(_Passage(span, before, Outline(source)))
            except PARSE_ERRORS as error:
                if cuts and not _is_local(error, source, old[: span.start]):
                    break
                flaw = python_flaw(source) if _compiles(old) else None
                offset = new.count(b"\n", 0, span.new_start) - _is_wrapped(new, span.new_start)
                return FileReading((), broken=say(flaw, offset)) if flaw else None
        else:
            return _read(passages, old, new)
    return None


def _read(passages: Sequence[_Passage], old: bytes, new: bytes) -> FileReading:
    hunks: list[CodeHunk] = []
    respelt: list[CodeHunk] = []
    undefined: set[str] = set()
    is_suspect = False
    for passage in passages:
        found, added = _compare(passage, old)
        hunks += found
        is_suspect |= any(statement.is_stray for statement in added)
        new_locals = _new_locals(passage, added)
        for at, *sides in found:
            removed, spelt = (python_names.respelt(side, new_locals) for side in sides)
            respelt.append(CodeHunk(at, removed, spelt))
        used = python_names.variables_in(statement.spelt for statement in added)
        used -= python_names.variables_in(line for hunk in found for line in hunk.removed)
        around = new[: passage.span.new_start], new[passage.span.new_end :]
        undefined |= python_names.undefined_among(used - {*new_locals}, passage.new.source, *around)
    flaw = python_flaw(decode(new)) if is_suspect and _compiles(old) else None
    return FileReading(hunks, respelt, say(flaw) if flaw else "", frozenset(undefined))


def _compare(passage: _Passage, old: bytes) -> tuple[list[CodeHunk], list[Statement]]:
    span, before, after = passage
    offsets = before.line_offsets()
    origin = span.start - len(_OPENER) * _is_wrapped(old, span.start)
    # A hunk's place is the statement before it, which the passage always holds.
    places = [-1, *(origin + offsets[statement.line] for statement in before.statements)]
    hunks: list[CodeHunk] = []
    added: list[Statement] = []
    for changed in changed_items(before.keys, after.keys):
        added += after.statements[changed.new]
        hunks += hunks_between(
            [statement.spelt for statement in before.statements[changed.old]],
            [statement.spelt for statement in after.statements[changed.new]],
            places[changed.start : changed.end + 1],
        )
    lines = {line for hunk in hunks for line in hunk.added}
    return hunks, [statement for statement in added if statement.spelt in lines]


def _new_locals(passage: _Passage, added: Sequence[Statement]) -> list[str]:
    names = python_names.assigned_in(each.spelt for each in added if each.in_function)
    if not names or "global " in passage.new.source:
        return []
    known = {*re.findall(r"\w+", passage.old.source)}
    known |= python_names.variables_in(each.spelt for each in added if "def " in each.spelt.text)
    return [name for name in names if name not in known]


def _widened(old: bytes, spans: Sequence[Span], pattern: re.Pattern[bytes]) -> list[Span]:
    cuts, wide = _cuts(old, pattern), []
    for span in spans:
        start = cuts[max(bisect_left(cuts, span.start) - 1, 0)]
        wide.append(span.widened(start, cuts[bisect_left(cuts, span.end)]))
    return merged(wide)


@lru_cache(maxsize=16)
def _cuts(content: bytes, pattern: re.Pattern[bytes]) -> list[int]:
    return [0, *(found.end() for found in pattern.finditer(content)), len(content)]


def _alone(content: bytes, start: int, end: int) -> str:
    """A stand-in for what follows ends a decorator or a class's header, and checks indentation."""
    source = _OPENER * _is_wrapped(content, start) + decode(content[start:end])
    if end == len(content):
        return source
    indent = _INDENT.match(content, end)
    return f"{source}{decode(indent[0]) if indent else ''}def _(): pass\n"


def _is_wrapped(content: bytes, start: int) -> bool:
    return start > 0 and content.startswith((b" ", b"\t"), start)


def _is_local(error: Exception, source: str, preceding: bytes) -> bool:
    """Whether the rest of the file cannot explain an error in a passage that parsed before."""
    if not isinstance(error, SyntaxError) or "triple-quoted" in error.msg:
        return False
    if preceding.count(b'"""') % 2 or preceding.count(b"'''") % 2:
        return False
    if error.msg.startswith("expected 'except'") and source.endswith(" def _(): pass\n"):
        return False
    # An `else`, or a line further left, may belong to a block that opens before the passage.
    continues = (error.text or "").startswith(("el", "except", "finally"))
    is_nested = source.startswith((_OPENER + "    ", _OPENER + "\t")) and b"\n  def " in preceding
    return not (source.startswith(_OPENER) and continues) and not is_nested


@lru_cache(maxsize=64)
def _old_outline(source: str) -> Outline | None:
    try:
        return Outline(source)
    except PARSE_ERRORS:
        return None


@lru_cache(maxsize=8)
def _compiles(content: bytes) -> bool:
    return python_flaw(decode(content)) is None
