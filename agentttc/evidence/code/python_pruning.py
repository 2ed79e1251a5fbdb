"""Cuts the statements that a change does not touch out of a passage, to leave less to parse."""

import ast
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from agentttc.evidence.code.align import Span
from agentttc.python_parsing import parse_python

_BLOCKS = ("body", "orelse", "finalbody")


class _Block:
    """Statements and the lines that they span, worked out once for all candidates."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.body = body
        self.starts = [_first_line(node) for node in body]
        self.ends = [node.end_lineno or node.lineno for node in body]
        self._inner: dict[int, list[_Block]] = {}

    def inside(self, number: int) -> list["_Block"]:
        if number not in self._inner:
            self._inner[number] = [_Block(body) for body in _blocks(self.body[number])]
        return self._inner[number]


class PrunableSource:
    """Raises what `ast.parse` does."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._top = _Block(parse_python(source.decode(errors="replace")).body)
        # The offset of each line, from the first.
        self._offsets = [0, *accumulate(map(len, source.splitlines(keepends=True)))]

    def pruned(self, new: bytes, spans: Sequence[Span]) -> tuple[bytes, bytes]:
        """Both versions, with `pass` for what lies far from `spans`. Line numbers are kept."""
        touched = [
            (bisect_left(self._offsets, span.start) + 1, bisect_left(self._offsets, span.end))
            for span in spans
        ]
        old_parts: list[bytes] = []
        new_parts: list[bytes] = []
        copied = new_copied = 0
        for first, last in sorted(self._far(self._top, touched)):
            start, end = self._offsets[first - 1], self._offsets[last]
            shift = next((s.new_end - s.end for s in reversed(spans) if s.end <= start), 0)
            line = self._source[start : self._offsets[first]]
            stand_in = line[: len(line) - len(line.lstrip())] + b"pass" + b"\n" * (last - first + 1)
            old_parts += self._source[copied:start], stand_in
            new_parts += new[new_copied : start + shift], stand_in
            copied, new_copied = end, end + shift
        return b"".join(old_parts) + self._source[copied:], b"".join(new_parts) + new[new_copied:]

    def _far(self, block: _Block, touched: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """Runs of lines that hold whole statements, none of which is a change's neighbour."""
        body, starts, ends = block.body, block.starts, block.ends
        near: dict[int, list[tuple[int, int]]] = {}
        for first, last in touched:
            # A change may extend the last block before it, or take in the statement after it.
            before, after = bisect_left(ends, first) - 1, bisect_left(starts, last + 1)
            for number in range(max(before, 0), min(after + 1, len(body))):
                near.setdefault(number, []).append((first, last))
        start = 0
        for number in [*sorted(near), len(body)]:
            if start < number and self._stands_alone(body, start, number):
                yield starts[start], ends[number - 1]
            start = number + 1
        for number, changes in near.items():
            for inner in block.inside(number):
                yield from self._far(inner, changes)

    def _stands_alone(self, body: Sequence[ast.stmt], start: int, end: int) -> bool:
        """Unlike what shares a line with others, or is the `elif` of an outer statement."""
        node = body[start]
        line = self._source[self._offsets[node.lineno - 1] : self._offsets[node.lineno]]
        if line[: node.col_offset].strip() or line.startswith(b"elif", node.col_offset):
            return False
        return end == len(body) or body[end].lineno != body[end - 1].end_lineno


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for owner in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        for name in _BLOCKS:
            if block := getattr(owner, name, None):
                yield block


def _first_line(node: ast.stmt) -> int:
    decorators = getattr(node, "decorator_list", None)
    return int(decorators[0].lineno) if decorators else node.lineno
