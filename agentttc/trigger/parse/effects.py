"""What an action does to files, with no opinion on whose files they are."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal[
    "edit",  # Changes a file that exists.
    "write",  # Creates or replaces a file with text of the agent's.
    "append",
    "output",  # Saves what a program printed or computed.
    "copy",
    "move",
    "delete",
    "touch",
    "mkdir",
    "restore",  # Takes the content from version control.
]

UNKNOWN = "$"  # Starts a part of a path that only running the command would tell.
HOME = "/root"
MAX_PATH = 1024


class TooComplexError(Exception):
    """Following the action any further would cost more than its size warrants."""


class Write(NamedTuple):
    path: str
    """Normalised; relative to where the command starts, unless the command says otherwise."""
    kind: Kind
    lines: int = 0
    content: str | None = None
    """The text written or appended, where the action spells it out."""
    source: str = ""
    """Where a copy or a move comes from."""
    script: str = ""
    """The script or patch file, written by the same action, that makes this write."""


class Input(NamedTuple):
    """Text that the action hands to an interpreter or a patch program."""

    program: str
    text: str
    options: frozenset[str] = frozenset()


@dataclass
class Effects:
    command: str = ""
    """The action's shell text, if it is a shell command."""
    writes: list[Write] = field(default_factory=list)
    planned: list[Write] = field(default_factory=list)
    """What the scripts and patches that the action saves, but does not run, would write."""
    reads: set[str] = field(default_factory=set)
    """Files read before the action wrote them."""
    contents: dict[str, str | None] = field(default_factory=dict)
    """Every file written, with its last content where that is known."""
    generated: set[str] = field(default_factory=set)
    """The files among them that Python code writes."""
    ran: set[str] = field(default_factory=set)
    programs: set[str] = field(default_factory=set)
    inputs: list[Input] = field(default_factory=list)
    trouble: str = ""
    """Why the action was not followed to its end."""
    budget: int = 200_000
    """Characters that expansions and loops may still produce."""
    _script: str = ""

    def spend(self, amount: int) -> None:
        self.budget -= amount
        if self.budget < 0:
            raise TooComplexError("expands too far")

    def read(self, path: str) -> str | None:
        if path not in self.contents:
            self.reads.add(path)
        return self.contents.get(path)

    def add(
        self, path: str, kind: Kind, lines: int = 0, content: str | None = None, source: str = ""
    ) -> None:
        if not path or path.startswith("/dev/"):
            return
        if kind in ("write", "output") and path in self.reads:
            kind = "edit"
        if content is not None:
            self.spend(len(content))
            lines = lines or count_lines(content)
        self.writes.append(Write(path, kind, lines, content, source, self._script))
        if kind == "append" and content is not None:
            content = (self.contents.get(path) or "") + content
            self.spend(len(content) // 64)
        if kind != "touch" or path not in self.contents:
            self.contents[path] = content

    def whole_files(self) -> dict[str, str]:
        """The files whose final text the action spells out."""
        partial = set(self.generated)
        started: set[str] = set()
        for write in self.writes:
            if write.content is None or (write.kind == "append" and write.path not in started):
                partial.add(write.path)
            started.add(write.path)
        return {path: self.contents[path] or "" for path in sorted(started - partial)}

    @contextmanager
    def running(self, script: str) -> Iterator[None]:
        """Credit the writes made meanwhile to `script`, if it is a file."""
        outer, self._script = self._script, script or self._script
        self.ran.add(script)
        yield
        self._script = outer


def resolve(cwd: str, path: str) -> str:
    """The normal form of `path`, or "" if no file could have that name."""
    if not path or len(cwd) + len(path) > MAX_PATH or not path.isprintable():
        return ""
    if path == "~" or path.startswith("~/"):
        path = HOME + path[1:]
    return posixpath.normpath(posixpath.join(cwd, path))


def count_lines(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n")) if text else 0


def changed_lines(old: str, new: str) -> int:
    """The size of a replacement, without the context that both sides share."""
    before, after = old.splitlines(), new.splitlines()
    removed, added = set(before) - set(after), set(after) - set(before)
    return max(
        sum(line in removed for line in before),
        sum(line in added for line in after),
        abs(len(before) - len(after)),
        1,
    )
