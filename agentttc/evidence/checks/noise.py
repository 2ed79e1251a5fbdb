"""Takes out of a check's output what would differ with no edit, or with any edit."""

import re
from itertools import starmap, zip_longest

from agentttc.evidence.checks.outcome import COLOUR

_NOISE = re.compile(
    r'^ *File "[^\n]*\n(?:    [^\n]*\n)*'  # Equal fixes differ in their frames.
    r"|^ *(?:\[Previous line repeated|at \S[^\n]*:\d+\)?$)[^\n]*\n"
    r"|(?<=\.\w\w):\d+|0x[0-9a-f]{6,}|\b\d+(?:\.\d+)? ?(?:m?s|seconds?)\b"
    r"|/tmp/\w+|\b\d\d:\d\d:\d\d[.,]\d+",
    re.MULTILINE,
)
_WORD = re.compile(r"(\w+)")
_MOST_PARTS = 200


class NoiseFilter:
    """Learns from two runs on the untouched tree which words of which lines mean nothing."""

    def __init__(self, first: str, second: str) -> None:
        one, other = steady_lines(first), steady_lines(second)
        self.usable = len(one) == len(other)
        # The words that vary, by their place in a line. The line is known by its first word, or
        # if that varies too, by its number.
        self._varying: dict[str | int, set[int]] = {}
        for number, pair in enumerate(zip(one, other, strict=False)):
            a, b = map(_WORD.split, pair)
            places = {i for i, (x, y) in enumerate(zip_longest(a, b)) if x != y}
            if places:
                if len(a) != len(b):
                    places = set(range(min(places), _MOST_PARTS))
                self._varying.setdefault(a[1] if min(places) > 1 else number, set()).update(places)

    def __call__(self, output: str) -> str:
        return "\n".join(starmap(self._masked, enumerate(steady_lines(output))))

    def _masked(self, number: int, line: str) -> str:
        parts = _WORD.split(line)
        varying = self._varying.get(number) or self._varying.get("".join(parts[1:2])) or set()
        return "".join(part for place, part in enumerate(parts) if place not in varying)


def steady_lines(output: str) -> list[str]:
    return _NOISE.sub("", COLOUR.sub("", output)).splitlines()
