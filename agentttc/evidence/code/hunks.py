"""What the reader of each language makes of a changed file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentttc.evidence.code.align import changed_items


class CodeLine(NamedTuple):
    """A line or statement, without comments or layout."""

    # How deeply it is nested, where nothing but indentation says so.
    depth: int
    text: str


class CodeHunk(NamedTuple):
    # A position in the old file that is the same for all changes at this place.
    at: int
    removed: Sequence[CodeLine]
    added: Sequence[CodeLine]


class FileReading(NamedTuple):
    hunks: Sequence[CodeHunk]
    # The same hunks in one spelling, where a language has several for the same code.
    respelt: Sequence[CodeHunk] | None = None
    broken: str = ""
    undefined: frozenset[str] = frozenset()


def hunks_between(
    old: Sequence[CodeLine], new: Sequence[CodeLine], places: Sequence[int]
) -> Iterator[CodeHunk]:
    """`places` has an entry for each gap in `old`, and for both of its ends."""
    for span in changed_items(old, new):
        yield CodeHunk(places[span.start], old[span.old], new[span.new])
