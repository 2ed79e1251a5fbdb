"""Reads a change to a Python file by parsing only the statements around it."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from agentttc.evidence.code import python_names
from agentttc.evidence.code.align import Span, changed_items, merged, whole
from agentttc.evidence.code.hunks import CodeHunk, FileReading, hunks_between
from agentttc.evidence.code.python_outline import Outline, Statement
from agentttc.evidence.code.python_pruning import PrunableSource
from agentttc.evidence.code.python_syntax import PARSE_ERRORS, python_flaw, say
from agentttc.evidence.code.text import decode

# Where a file can probably be cut: at methods too, and failing that only at its top level.
_TOP_LEVEL = rb"(?:async def|def|class|import) \w|from [\w.]+ import |\w+ = "
_CUTS = (
    re.compile(rb"\n(?=%b|(?: {2}| {4}|\t)(?:async )?def \w)" % _TOP_LEVEL),
    re.compile(rb"\n(?=%b)" % _TOP_LEVEL),
)
_INDENT = re.compile(rb"[ \t]*")
_OPENER = b"if 1:\n"
_STAND_IN = b"def _(): pass\n"


class _Passage(NamedTuple):
    """A part of the file, made to stand alone on either side."""

    lines_before: int
    unpruned: bytes
    old: Outline
    new: Outline


def read_python(old: bytes, new: bytes, spans: Sequence[Span]) -> FileReading | None:
    """None if it does not parse here, and yet might somewhere."""
    for cuts in (*_CUTS, None):
        passages = []
        for span in _widened(old, spans, cuts) if cuts else [whole(old, new)]:
            opener = _OPENER if span.start and old[span.start] in b" \t" else b""
            closer = _closer(old, span.end)
            before, after = (opener + text + closer for text in (old[span.old], new[span.new]))
            if not (prunable := _prunable(before)):
                break
            pruned = prunable.pruned(after, list(_within(span, spans, len(opener))))
            lines_before = old.count(b"\n", 0, span.start) - bool(opener)
            try:
                outlines = _outline(pruned[0]), _outline(pruned[1])
            except PARSE_ERRORS as error:
                if cuts and not _is_local(error, after, old[: span.start]):
                    break
                flaw = python_flaw(decode(after))
                if not flaw or not _compiles(old):
                    return None
                lines_before = new.count(b"\n", 0, span.new_start) - bool(opener)
                return FileReading((), broken=say(flaw, lines_before))
            passages.append(_Passage(lines_before, before, *outlines))
        else:
            # `ast.unparse` gives up on some code that parses, such as a very long sum.
            with suppress(*PARSE_ERRORS):
                return _read(passages, old, new)
            break
    return None


def _read(passages: Sequence[_Passage], old: bytes, new: bytes) -> FileReading:
    hunks: list[CodeHunk] = []
    respelt: list[CodeHunk] = []
    added: list[Statement] = []
    for passage in passages:
        found, statements = _compare(passage)
        hunks += found
        added += statements
        in_functions = [each.spelt for each in statements if each.scope.in_function]
        new_locals = python_names.new_locals(in_functions, passage.unpruned, passage.new.source)
        respelt += (h._replace(added=python_names.respelt(h.added, new_locals)) for h in found)
    undefined = python_names.undefined_in(hunks, old, [each.new.source for each in passages])
    is_suspect = any(statement.is_stray for statement in added) and _compiles(old)
    flaw = python_flaw(decode(new)) if is_suspect else None
    return FileReading(hunks, respelt, say(flaw) if flaw else "", undefined)


def _compare(passage: _Passage) -> tuple[list[CodeHunk], list[Statement]]:
    lines_before, _, before, after = passage
    lines = [0, *(lines_before + statement.line for statement in before.statements)]
    hunks: list[CodeHunk] = []
    added: list[Statement] = []
    for changed in changed_items(before.keys, after.keys):
        added += after.statements[changed.new]
        hunks += hunks_between(
            [statement.spelt for statement in before.statements[changed.old]],
            [statement.spelt for statement in after.statements[changed.new]],
            range(changed.start, changed.end + 1),
        )
    # The line of the first statement removed, or else of the one before: both are in the passage.
    return [hunk._replace(at=lines[hunk.at + bool(hunk.removed)]) for hunk in hunks], added


def _widened(old: bytes, spans: Sequence[Span], pattern: re.Pattern[bytes]) -> list[Span]:
    cuts, wide = _cuts(old, pattern), []
    for span in spans:
        start = cuts[max(bisect_left(cuts, span.start) - 1, 0)]
        wide.append(span.widened(start, cuts[bisect_left(cuts, span.end)]))
    return merged(wide)


def _within(outer: Span, spans: Sequence[Span], margin: int) -> Iterator[Span]:
    """The spans inside another, measured from a margin before its start."""
    old, new = margin - outer.start, margin - outer.new_start
    for start, end, new_start, new_end in spans:
        if outer.start <= start and end <= outer.end:
            yield Span(start + old, end + old, new_start + new, new_end + new)


def _closer(content: bytes, end: int) -> bytes:
    """A stand-in for what follows ends a decorator or a class's header, and checks indentation."""
    indent = _INDENT.match(content, end)
    return indent[0] + _STAND_IN if indent and end < len(content) else b""


def _is_local(error: Exception, passage: bytes, preceding: bytes) -> bool:
    """Whether the rest of the file cannot explain an error in a passage that parsed before."""
    if not isinstance(error, SyntaxError) or "triple-quoted" in error.msg:
        return False
    if preceding.count(b'"""') % 2 or preceding.count(b"'''") % 2:
        return False
    if error.msg.startswith(("expected 'except'", "unexpected unindent", "unindent does not")):
        return not passage.startswith(_OPENER) and not passage.endswith(b" " + _STAND_IN)
    # An `else` may belong to a block that opens before the passage.
    return not (error.text or "").startswith(("el", "except", "finally"))


@lru_cache(maxsize=16)
def _cuts(content: bytes, pattern: re.Pattern[bytes]) -> list[int]:
    return [0, *(found.end() for found in pattern.finditer(content)), len(content)]


@lru_cache(maxsize=32)
def _prunable(source: bytes) -> PrunableSource | None:
    try:
        return PrunableSource(source)
    except PARSE_ERRORS:
        return None


@lru_cache(maxsize=128)
def _outline(source: bytes) -> Outline:
    return Outline(decode(source))


@lru_cache(maxsize=8)
def _compiles(content: bytes) -> bool:
    return python_flaw(decode(content)) is None
