"""The lines of files that a command's output, a reading tool or a user's message shows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from agentttc.evidence.foresight.calls import integer
from agentttc.evidence.foresight.gaps import MAX_LINES, MURKY
from agentttc.evidence.foresight.observations import Observation
from agentttc.evidence.foresight.portable.operations import lines_of
from agentttc.trigger.parse import UNKNOWN, Effects, Program
from agentttc.trigger.parse.programs import Arguments, look_up, split
from agentttc.trigger.parse.shell import Shell
from agentttc.trigger.parse.streams import Stream

_GUTTER = re.compile(r" *(\d{1,6})(?:\t|→| ?\| ?|: ?|(?=\r?\n))")
_TAB_GUTTER = re.compile(r" *(\d{1,6})(?:\t|(?=\r?\n))")
# SWE-agent's window puts no space after the number.
_WINDOW_GUTTER = re.compile(r"(\d{1,6}):")
_WINDOW = re.compile(r"^\[File: .+ lines total\)\]$", re.MULTILINE)
_RANGE = re.compile(r"(\d{1,6})(?:,(\+?)(\d{1,6}|\$))? ?p")
_TOTAL = re.compile(r"End of file - total (\d{1,6}) lines|\((\d{1,6}) lines total\)")
_COMPLAINT = re.compile(r"\W{0,2}(?:error\b|tool_use_error|(?:cat|sed|nl|head|bash): |file )", re.I)
_LISTED = re.compile(r"^([\w@+~./-]+\.\w+)\n(`{3,})\w*\n", re.MULTILINE)
_STARTS = ("offset", "start_line", "startLine", "line_start", "start_line_one_indexed", "line")
_LIMITS = ("limit", "end_line", "endLine", "line_end", "view_range", "head", "tail", "line_range")
_FIRST_VIEW = 0xF0000
_VIEW = re.compile("([\U000f0000-\U000fffff])")


class Shown(NamedTuple):
    path: str
    lines: dict[int, str]
    total: int | None = None
    """How many lines the file has, if its end was seen."""


class _View(NamedTuple):
    path: str
    writes_before: int
    first: int = 1
    last: int = MAX_LINES
    gutter: str = ""
    """The program that numbers the lines."""


def shown_by_command(
    command: str, seen: Observation, programs: Mapping[str, Program]
) -> Iterator[Shown]:
    shell = _Viewer(Effects(), programs)
    shell.effects.budget += 24 * len(command)
    parts = [part for part in _VIEW.split(shell.run(command).text or "") if part]
    views = {part: shell.views[ord(part) - _FIRST_VIEW] for part in parts if _VIEW.match(part)}
    for view, output in _shares(parts, views, seen):
        later = shell.effects.writes[view.writes_before :]
        if all(write.path != view.path for write in later) and (shown := _read(view, output)):
            yield shown


def _shares(
    parts: list[str], views: Mapping[str, _View], seen: Observation
) -> Iterator[tuple[_View, Observation]]:
    """Each view's share of the output, as far as what is echoed between them tells."""
    if len(parts) <= 1:
        yield from ((view, seen) for view in views.values())
        return
    numbered = [view for view in views.values() if view.gutter == "nl"]
    if numbered and len({view.path for view in views.values()}) == 1:
        yield numbered[0]._replace(first=1, last=0), seen
        return
    rest = seen.output[: seen.cut]
    groups = [list(group) for _, group in groupby(parts, views.__contains__)]
    for group, following in zip(groups, [*groups[1:], [""]], strict=True):
        if group[0] not in views:
            if not rest.startswith(group[0]):
                return
            rest = rest.removeprefix(group[0])
            continue
        divider = following[0].partition(MURKY)[0]
        if following[0] and (not divider.strip() or divider not in rest):
            return
        end = rest.index(divider) if divider else len(rest)
        if len(group) == 1:
            cut = end if seen.cut is not None and not divider else None
            yield views[group[0]], Observation(seen.exit_code, rest[:end], cut)
        rest = rest[end:]


def _read(view: _View, seen: Observation) -> Shown | None:
    if view.gutter == "grep":
        found = (re.match(r"(\d{1,6})[:-]", line) for line in _whole_lines(seen))
        return Shown(view.path, {int(m[1]): m.string[m.end() :] for m in found if m and int(m[1])})
    if view.gutter:
        lines = _numbered(_whole_lines(seen), _TAB_GUTTER)
    elif seen.exit_code != 0 or _COMPLAINT.match(seen.output):
        return None
    else:
        lines = dict(enumerate(lines_of(_ended(_head(seen))), view.first))
    last = max(lines, default=0)
    if not view.gutter and last > view.last:
        return None
    ends = seen.cut is None and seen.exit_code == 0 and last < view.last
    return Shown(view.path, lines, last if ends else None) if lines else None


def shown_by_tool(path: str, arguments: Mapping[str, Any], seen: Observation) -> Shown | None:
    if _COMPLAINT.match(seen.output) or seen.output.startswith("Here's the files"):
        return None
    if window := _WINDOW.search(seen.output, 0, 2000):
        lines = _numbered(lines_of(_ended(seen.output[window.end() :])), _WINDOW_GUTTER)
        total = _TOTAL.search(window[0])
        return Shown(path, lines, int(total[2]) if total else None) if lines else None
    limited = any(arguments.get(name) for name in (*_STARTS, *_LIMITS))
    rows = _whole_lines(seen)
    lines = _numbered(rows, _GUTTER)
    if not lines or (len(lines) < len(rows) - 8) or not any(map(_GUTTER.match, rows[:5])):
        if (limited and (integer(arguments, *_STARTS) or 0) > 1) or "tail" in arguments:
            return None  # Tools disagree on whether an offset counts from 0 or from 1.
        lines = dict(enumerate(lines_of(_ended(_head(seen))), 1))
    last = max(lines, default=0)
    if said := _TOTAL.search(seen.output):
        return Shown(path, lines, int(said[1] or said[2]))
    # Tools stop at a round number of lines, and not all of them say so.
    ends = seen.cut is None and not limited and last % 250 != 0
    return Shown(path, lines, last if ends else None) if lines else None


def shown_by_user(text: str) -> Iterator[tuple[str, str]]:
    """Whole files, each under its path in a fenced block, as aider shows them."""
    position = 0
    while "```" in text and (listed := _LISTED.search(text, position)):
        end = f"{text}\n".find(f"\n{listed[2]}\n", listed.end() - 1)
        if end < 0:
            return
        yield listed[1], text[listed.end() : end + 1]
        position = end + 1


def _head(seen: Observation) -> str:
    if seen.cut is None:
        return seen.output
    return seen.output[: seen.output.rfind("\n", 0, seen.cut) + 1]


def _whole_lines(seen: Observation) -> list[str]:
    """Without those that a cut may have gone through."""
    tail = "" if seen.cut is None else seen.output[seen.cut + 1 :].partition("\n")[2]
    return lines_of(_ended(_head(seen) + tail))


def _ended(text: str) -> str:
    return text if text[-1:] in "\n" else text + "\n"


def _numbered(rows: Sequence[str], gutter: re.Pattern[str]) -> dict[int, str]:
    matches = filter(None, map(gutter.match, rows))
    return {int(m[1]): m.string[m.end() :] for m in matches if 0 < int(m[1]) <= MAX_LINES}


@dataclass
class _Viewer(Shell):
    """Its output has one character for each view, and `MURKY` for what other programs print."""

    views: list[_View] = field(default_factory=list)

    def call(self, words: Sequence[str], stdin: Stream) -> Stream:
        name, program, rest = look_up(self.programs, words or [":"])
        if program and (view := self._view(name, split(program, rest), stdin)):
            self.views.append(view)
            return Stream(chr(_FIRST_VIEW + len(self.views) - 1))
        stdout = super().call(words, stdin)
        return Stream(MURKY) if stdout.text is None or _VIEW.search(stdout.text) else stdout

    def _view(self, name: str, arguments: Arguments, stdin: Stream) -> _View | None:
        options, files = arguments.options.keys(), arguments.operands
        if name == "nl" and "-b" in options and files[:1] == ["a"]:
            files = files[1:]
        elif name == "nl" and not {"-b", "-a"} <= options:
            return None
        if len(files) == 1 and UNKNOWN not in files[0] and "*" not in files[0]:
            view = _View(self.path(files[0]), len(self.effects.writes))
        elif not files and _VIEW.fullmatch(stdin.text or ""):
            view = self.views[ord(stdin.text or "") - _FIRST_VIEW]
        else:
            return None
        if name == "cat" and not options:
            return view
        if name == "nl" or (name == "cat" and options == {"-n"}):
            return view._replace(gutter="nl") if view.first == 1 and not view.gutter else None
        if name == "grep" and files and "-n" in options and "-o" not in options:
            return view._replace(gutter="grep")
        if span := _span(name, arguments):
            first, last = (view.first + number - 1 for number in span)
            return view._replace(first=first, last=min(last, view.last))
        selects = name in ("head", "tail") or (name == "grep" and options <= {"-A", "-B", "-C"})
        selects |= name == "sed" and options == {"-n"} and arguments.script.endswith("p")
        return view._replace(last=0) if view.gutter and selects and "-c" not in options else None


def _span(name: str, arguments: Arguments) -> tuple[int, int] | None:
    """The first and last line that a filter lets through."""
    if arguments.options.keys() - {"-n", "-e"}:
        return None
    count = arguments.value("-n") or "10"
    if name == "head" and count.isdecimal():
        return 1, int(count)
    if name == "tail" and re.fullmatch(r"\+[1-9]\d{0,5}", count):
        return int(count), MAX_LINES
    if name == "sed" and "-n" in arguments.options and (m := _RANGE.fullmatch(arguments.script)):
        last = MAX_LINES if m[3] == "$" else int(m[3] or m[1]) + (int(m[1]) if m[2] else 0)
        return (int(m[1]), last) if int(m[1]) else None
    return None
