"""A change's shape: the code that it leaves behind, and the parts that others may share."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise

from agentttc.evidence.code import snippets
from agentttc.evidence.code.align import changed_lines
from agentttc.evidence.code.files import is_gutted, read_file
from agentttc.evidence.code.hunks import CodeHunk, CodeLine
from agentttc.evidence.code.text import TOKEN, decode, text_hunks
from agentttc.evidence.sandbox import Change

# Beyond these, a file is generated or data, and its digest is all that is worth the time.
_MAX_FILE = 1 << 20
_MAX_CHANGED = 200_000

_Hunks = list[tuple[str, CodeHunk]]
_Snippets = list[tuple[str, str, str]]


@dataclass(frozen=True)
class ChangeShape:
    id: str
    """Equal for changes that leave the same code behind."""
    lines: frozenset[Hashable]
    """The changed lines, normalised."""
    pairs: frozenset[Hashable]
    """The changed pairs of adjacent tokens."""
    broken: str = ""
    """Why it certainly breaks the syntax of a file that parsed before, or of a new one."""
    cosmetic: bool = False
    """Only comments, docstrings or layout change."""
    destroyed: frozenset[str] = frozenset()
    """The paths that it deletes, empties, or strips of most definitions."""
    undefined: frozenset[str] = frozenset()
    """Python globals that it starts to use, and that nothing defines."""
    size: int = 0
    """Tokens added and removed."""
    is_fragment: bool = False
    """Only snippets of its files were known."""
    snippets: tuple[tuple[str, str, str], ...] = field(default=(), compare=False, repr=False)
    """Of whole files: the path, old text and new text of each changed part."""
    events: tuple[tuple[str, CodeHunk], ...] = field(default=(), compare=False, repr=False)
    """Of whole files: what has no lines to read, such as a deletion."""

    def as_fragments(self) -> "ChangeShape":
        """The shape that it would have if only fragments of its files were known."""
        return self if self.is_fragment else _of_snippets(self.snippets, self.events)


def shape_of(changes: Sequence[Change], fragments: bool = False) -> ChangeShape:
    """With `fragments`, each change holds only a snippet of its file, with any context."""
    texts: list[tuple[str, bytes, bytes]] = []
    events: _Hunks = []
    for path, before, after in sorted(changes, key=lambda change: change.path):
        if before == after and not (fragments and after is None):
            continue
        if after is None or (before is None and not after.strip()):
            events.append(_event(path, "deleted" if after is None else "created"))
        elif any(len(each) > _MAX_FILE or b"\0" in each for each in (before or b"", after)):
            events.append(_event(path, _digest(after)))
        else:
            texts.append((path, _plain(before or b""), _plain(after)))
    if fragments:
        shape = _of_snippets([(path, decode(old), decode(new)) for path, old, new in texts], events)
    else:
        shape = _of_files(tuple(texts), tuple(events))
    deleted = {c.path for c in changes if c.after is None and (fragments or c.before is not None)}
    return replace(shape, destroyed=shape.destroyed | deleted) if deleted else shape


# Samples of one model often make the very same change.
@lru_cache(maxsize=32)
def _of_files(
    texts: tuple[tuple[str, bytes, bytes], ...], events: tuple[tuple[str, CodeHunk], ...]
) -> ChangeShape:
    hunks, respelt = list(events), list(events)
    comments: _Hunks = []
    parts: _Snippets = []
    broken, destroyed, undefined = "", set(), set[str]()
    for path, old, new in texts:
        spans = changed_lines(old, new)
        if is_gutted(path, old, new, spans):
            destroyed.add(path)
        if sum(span.size for span in spans) > _MAX_CHANGED:
            event = _event(path, _digest(new))
            hunks, respelt, events = [*hunks, event], [*respelt, event], (*events, event)
            continue
        reading = read_file(path, old, new, spans)
        hunks += ((path, hunk) for hunk in reading.hunks)
        respelt += ((path, hunk) for hunk in reading.respelt or reading.hunks)
        if not hunks:
            comments += ((path, hunk) for hunk in text_hunks(old, new, spans))
        parts += ((path, decode(old[span.old]), decode(new[span.new])) for span in spans)
        broken = broken or (reading.broken and f"{path} does not parse: {reading.broken}")
        undefined |= reading.undefined
    lines, pairs, size = _features(hunks or comments)
    places = [(path, hunk.at, len(hunk.removed), hunk.added) for path, hunk in respelt or comments]
    return ChangeShape(
        id=_digest(repr(places or parts).encode()),
        lines=lines,
        pairs=pairs,
        broken=broken,
        cosmetic=not hunks,
        destroyed=frozenset(destroyed),
        undefined=frozenset(undefined),
        size=size,
        snippets=tuple(parts),
        events=events,
    )


def _of_snippets(
    parts: Sequence[tuple[str, str, str]], events: Sequence[tuple[str, CodeHunk]]
) -> ChangeShape:
    hunks = list(events)
    for path, old, new in parts:
        if len(old) + len(new) > _MAX_CHANGED:
            hunks.append(_event(path, _digest(new.encode())))
        else:
            hunks += ((path, hunk) for hunk in snippets.code_hunks(path, old, new))
    cosmetic = not hunks and not any(snippets.respaces_a_string(*part) for part in parts)
    hunks = (
        hunks
        or [(part[0], hunk) for part in parts for hunk in snippets.word_hunks(*part)]
        or [(path, hunk) for path, old, new in parts for hunk in snippets.spacing_hunks(old, new)]
    )
    lines, pairs, size = _features(hunks)
    identity = _digest(repr(sorted(hunks)).encode())
    return ChangeShape(identity, lines, pairs, cosmetic=cosmetic, size=size, is_fragment=True)


def _features(hunks: _Hunks) -> tuple[frozenset[Hashable], frozenset[Hashable], int]:
    removed = Counter((path, line.text) for path, hunk in hunks for line in hunk.removed)
    added = Counter((path, line.text) for path, hunk in hunks for line in hunk.added)
    # A line that only moves counts where nothing else changes.
    if removed != added:
        removed, added = removed - added, added - removed
    lines = frozenset([*(("-", *line) for line in removed), *(("+", *line) for line in added)])
    (old_tokens, old_pairs), (new_tokens, new_pairs) = (
        _tokens_and_pairs(text for _, text in side.elements()) for side in (removed, added)
    )
    pairs = frozenset(
        [("-", pair) for pair, count in old_pairs.items() if count > new_pairs.get(pair, 0)]
        + [("+", pair) for pair, count in new_pairs.items() if count > old_pairs.get(pair, 0)]
    )
    new_tokens.subtract(old_tokens)
    size = sum(map(abs, new_tokens.values())) or old_tokens.total() * 2
    return lines, pairs or lines, size


def _tokens_and_pairs(lines: Iterable[str]) -> tuple[Counter[str], Counter[tuple[str, str]]]:
    split = [TOKEN.findall(line) for line in lines]
    tokens = Counter([token for line in split for token in line])
    return tokens, Counter([pair for line in split for pair in pairwise([*line, ""])])


def _event(path: str, what: str) -> tuple[str, CodeHunk]:
    """Stands for a change that has no lines to read."""
    return path, CodeHunk(
        -1, (), (CodeLine(-1, f"{what}_{_digest(path.encode(errors='replace'))}"),)
    )


def _plain(content: bytes) -> bytes:
    content = content.removeprefix(b"\xef\xbb\xbf")
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
