"""Finds where two versions differ, in close to linear time. difflib is quadratic, and slow."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

_WINDOW = 120
_MAX_SPLITS = 8


class Span(NamedTuple):
    """A part of the old version, and the part of the new one that took its place."""

    start: int
    end: int
    new_start: int
    new_end: int

    @property
    def old(self) -> slice:
        return slice(self.start, self.end)

    @property
    def new(self) -> slice:
        return slice(self.new_start, self.new_end)

    @property
    def size(self) -> int:
        return self.end - self.start + self.new_end - self.new_start

    def widened(self, start: int, end: int) -> "Span":
        return Span(start, end, self.new_start + start - self.start, self.new_end + end - self.end)


def whole(old: Sequence[object], new: Sequence[object]) -> Span:
    return Span(0, len(old), 0, len(new))


def trimmed(old: Sequence[object], new: Sequence[object], span: Span) -> Span:
    """Without the common prefix and suffix. Bisecting leaves the comparing to C."""
    start, end, new_start, new_end = span
    step = min(end - start, new_end - new_start)
    while step:
        size = (step + 1) // 2
        if old[start : start + size] == new[new_start : new_start + size]:
            start, new_start, step = start + size, new_start + size, step - size
        else:
            step = size - 1
    step = min(end - start, new_end - new_start)
    while step:
        size = (step + 1) // 2
        if old[end - size : end] == new[new_end - size : new_end]:
            end, new_end, step = end - size, new_end - size, step - size
        else:
            step = size - 1
    return Span(start, end, new_start, new_end)


def changed_items(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Span]:
    """A patience diff: items that occur once on each side anchor the rest."""
    outer = trimmed(old, new, whole(old, new))
    start, new_start = outer.start, outer.new_start
    for end, new_end in [*_anchors(old, new, outer), (outer.end, outer.new_end)]:
        if (start, new_start) != (end, new_end):
            span = trimmed(old, new, Span(start, end, new_start, new_end))
            if span.size:
                yield span
        start, new_start = end + 1, new_end + 1


def changed_lines(old: bytes, new: bytes) -> list[Span]:
    """Runs of whole lines that hold every difference, and maybe some lines that are the same."""
    spans = []
    for span in _changed_bytes(old, new, whole(old, new), _MAX_SPLITS):
        start = old.rfind(b"\n", 0, span.start) + 1
        spans.append(span.widened(start, old.find(b"\n", span.end) + 1 or len(old)))
    return merged(spans)


def merged(spans: Sequence[Span]) -> list[Span]:
    """Joins widened spans that have come to overlap."""
    joined: list[Span] = []
    for span in spans:
        if joined and span.start <= joined[-1].end:
            first = joined.pop()
            span = Span(first.start, span.end, first.new_start, span.new_end)
        joined.append(span)
    return joined


def _changed_bytes(old: bytes, new: bytes, span: Span, splits: int) -> Iterator[Span]:
    start, end, new_start, new_end = span = trimmed(old, new, span)
    if splits and min(end - start, new_end - new_start) > 4 * _WINDOW:
        for quarter in (2, 1, 3):
            cut = start + (end - start) * quarter // 4
            window = old[cut : cut + _WINDOW]
            if old.count(window, start, end) == 1 == new.count(window, new_start, new_end):
                new_cut = new.find(window, new_start, new_end)
                for half in Span(start, cut, new_start, new_cut), Span(cut, end, new_cut, new_end):
                    yield from _changed_bytes(old, new, half, splits - 1)
                return
    if span.size:
        yield span


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable], span: Span) -> list[tuple[int, int]]:
    if set(old[span.old]).isdisjoint(new[span.new]):
        return []
    counts, new_counts = Counter(old[span.old]), Counter(new[span.new])
    places = {item: at for at, item in enumerate(new[span.new], span.new_start)}
    # The longest chain of them that is in order on both sides.
    ends: list[int] = []
    links: dict[int, tuple[int, int]] = {}
    for at, item in enumerate(old[span.old], span.start):
        if counts[item] == 1 == new_counts.get(item):
            length = bisect_left(ends, place := places[item])
            links[place] = at, ends[length - 1] if length else -1
            ends[length : length + 1] = [place]
    chain, place = [], ends[-1] if ends else -1
    while place >= 0:
        at, previous = links[place]
        chain.append((at, place))
        place = previous
    return chain[::-1]
