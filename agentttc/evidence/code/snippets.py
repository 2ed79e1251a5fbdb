"""Reads an old and a new snippet down to the tokens that change, whatever context they have."""

import re
from collections.abc import Iterator, Sequence

from agentttc.evidence.code.align import changed_items, trimmed, whole
from agentttc.evidence.code.hunks import CodeHunk, CodeLine
from agentttc.evidence.code.text import PYTHON, STRING, is_free_form, suffix_of, without_comments

# A line break is a token too, and holds the next line's indentation.
_TOKEN = re.compile(r"\w+|\S|\n[ \t]*+(?=\S)")
_FREE_FORM_TOKEN = re.compile(r"\w+|\S|\n(?=[ \t]*+\S)")
_STRING = re.compile(STRING)
_EITHER_QUOTE = (*PYTHON, ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx")


def code_hunks(path: str, old: str, new: str) -> list[CodeHunk]:
    """Empty where only comments or layout change."""
    before, after = (_tokens(path, without_comments(path, text)) for text in (old, new))
    if before == after:
        return []
    if is_free_form(path) and _on_one_line(before) == _on_one_line(after):
        return []
    return list(_hunks(before, after))


def respaces_a_string(path: str, old: str, new: str) -> bool:
    """Tokens hold no spaces, yet those between quotes are no layout."""
    before, after = (
        [string[1:-1] for string in _STRING.findall(without_comments(path, text))]
        for text in (old, new)
    )
    return before != after


def is_cosmetic(path: str, old: str, new: str) -> bool:
    return not code_hunks(path, old, new) and not respaces_a_string(path, old, new)


def word_hunks(path: str, old: str, new: str) -> list[CodeHunk]:
    """With comments read as if they were code."""
    return list(_hunks(_tokens(path, old), _tokens(path, new)))


def spacing_hunks(old: str, new: str) -> list[CodeHunk]:
    span = trimmed(old, new, whole(old, new))
    sides = ([CodeLine(0, repr("".join(sorted(side))))] for side in (old[span.old], new[span.new]))
    return [CodeHunk(0, *sides)] if span.size else []


def _tokens(path: str, text: str) -> list[str]:
    if suffix_of(path) in _EITHER_QUOTE:
        text = text.replace("'", '"')
    return (_FREE_FORM_TOKEN if is_free_form(path) else _TOKEN).findall("\n" + text)


def _on_one_line(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token != "\n"]


def _hunks(old: list[str], new: list[str]) -> Iterator[CodeHunk]:
    # Everything after this sees only the part that no context can alter.
    removed, added = map(_split, _core(old, new))
    for span in changed_items(removed, added):
        sides = (
            [token for line in side for token in line]
            for side in (removed[span.old], added[span.new])
        )
        yield CodeHunk(0, *([_line(line) for line in _split(side)] for side in _core(*sides)))


def _core(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    span = trimmed(old, new, whole(old, new))
    old, new = old[span.old], new[span.new]
    return (old, new) if old and new else (_least_rotation(old), _least_rotation(new))


def _least_rotation(tokens: list[str]) -> list[str]:
    """Context lets an insertion slide: `.b` after `a` is also `b.` before the `c` of `a.c`."""
    doubled, size = tokens * 2, len(tokens)
    best, rival, matched = 0, 1, 0
    while rival < size and matched < size:
        ours, theirs = doubled[best + matched], doubled[rival + matched]
        if ours == theirs:
            matched += 1
        elif ours < theirs:
            rival, matched = rival + matched + 1, 0
        else:
            best = max(best + matched + 1, rival)
            rival, matched = best + 1, 0
    return doubled[best : best + size]


def _split(tokens: list[str]) -> list[tuple[str, ...]]:
    starts = [at for at, token in enumerate(tokens) if not at or token[0] == "\n"]
    return [tuple(tokens[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=False)]


def _line(tokens: Sequence[str]) -> CodeLine:
    if tokens[0][0] == "\n":
        return CodeLine(len(tokens[0]), " ".join(tokens[1:]))
    return CodeLine(0, " ".join(tokens))
