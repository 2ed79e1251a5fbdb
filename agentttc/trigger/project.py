"""Which writes change the project, given what the agent has done before."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from agentttc.trigger import names
from agentttc.trigger.parse import UNKNOWN, Effects, Write

_DEFINES = re.compile(r"^(?:def|class|func|fn|function|export|pub|package) ", re.MULTILINE)
_EXERCISES = re.compile(r"\bprint\(|console\.log|^ *assert |def test|__main__|^\w[\w.]*\(", re.M)
_CREATES = frozenset({"write", "output", "copy", "move", "touch", "mkdir", "restore"})


class Trace(NamedTuple):
    """An action's effects in the project's terms, small enough to keep."""

    writes: tuple[Write, ...] = ()
    reads: frozenset[str] = frozenset()
    modules: frozenset[str] = frozenset()
    """Files written with definitions only, as a module is and a trial script is not."""
    trouble: str = ""
    """Why the action could not be read to its end."""

    @classmethod
    def of(cls, effects: Effects, roots: Sequence[str]) -> "Trace":
        def local(path: str) -> str:
            return names.relative(path, roots)

        writes = tuple(
            Write(local(w.path), w.kind, w.lines, None, local(w.source), local(w.script))
            for w in effects.writes + effects.planned
        )
        modules = frozenset(
            local(path)
            for path, text in effects.contents.items()
            if text and _DEFINES.search(text) and not _EXERCISES.search(text)
        )
        return cls(writes, frozenset(map(local, effects.reads)), modules, effects.trouble)


class Ruling(NamedTuple):
    changes: bool
    why: str = ""
    """What the file is instead, if the write does not change the project."""
    firm: bool = True
    """False if the rest of the command could still show the file to be scratch."""


@dataclass
class _Memory:
    found: set[str] = field(default_factory=set)
    """Files that were read before any step wrote them, so the agent did not make them."""
    first: dict[str, Write] = field(default_factory=dict)
    last: dict[str, Write] = field(default_factory=dict)
    scripts: dict[str, Write] = field(default_factory=dict)
    """An edit that each script makes."""
    modules: set[str] = field(default_factory=set)
    old_folders: set[str] = field(default_factory=set)
    new_folders: set[str] = field(default_factory=set)
    """Top-level folders: those that the agent found, and those that it made."""

    def learn(self, trace: Trace) -> None:
        for write in trace.writes:
            self.note(write)
        for path in trace.reads:
            if path not in self.first:
                self.found.add(path)
                self.old_folders.add(path.partition("/")[0])
        self.modules |= trace.modules

    def note(self, write: Write) -> None:
        self.first.setdefault(write.path, write)
        self.last[write.path] = write
        if write.script and write.kind == "edit":
            self.scripts[write.script] = write
        top, _, rest = write.path.partition("/")
        # `mkdir -p a/b` does not say whether `a` is new, but `touch a/__init__.py` does.
        starts = rest == "__init__.py" if write.kind == "touch" else not rest
        is_old = top in self.old_folders or names.is_project_folder(top)
        if starts and write.kind in ("mkdir", "copy", "touch") and not is_old:
            self.new_folders.add(top)


@dataclass
class Project:
    """The judge of one reply. It reads the history only when a write's fate may depend on it."""

    include: Sequence[str]
    exclude: Sequence[str]
    history: Callable[[], Iterable[Trace]]

    @cached_property
    def _memory(self) -> _Memory:
        memory = _Memory()
        for trace in self.history():
            memory.learn(trace)
        return memory

    def review(self, trace: Trace) -> Iterator[tuple[Write, Ruling]]:
        removed = {write.path for write in trace.writes if write.kind == "delete"}
        remembers = any(self._by_rule(write) is None for write in trace.writes)
        for write in trace.writes:
            ruling = self._by_rule(write) or self._by_history(write, trace)
            if ruling.changes and not ruling.firm and write.path in removed:
                ruling = Ruling(False, "a temporary file") if write.kind in _CREATES else ruling
            yield write, ruling
            if remembers:
                self._memory.note(write)
        if remembers:
            self._memory.learn(trace)

    def _by_rule(self, write: Write) -> Ruling | None:
        path = write.path
        if _matches(path, self.exclude):
            return Ruling(False, "left out by `exclude`")
        if write.kind == "mkdir":
            return Ruling(False, "a folder")
        if write.kind == "restore":
            return Ruling(False, "from version control")
        if _matches(path, self.include):
            return None
        if names.is_generated(path):
            return Ruling(False, "a by-product")
        if write.kind == "output" and not names.is_source(path):
            return Ruling(False, "a program's output")
        return None

    def _by_history(self, write: Write, trace: Trace) -> Ruling:
        memory, path = self._memory, write.path
        if write.source and self._is_pristine(write.source, path):
            return Ruling(False, "from a backup")
        if _matches(path, self.include):
            return Ruling(True)
        if write.kind == "move" and self._moves_project_file(write, trace):
            return Ruling(True)
        planned = memory.scripts.get(path) if write.kind in ("edit", "append") else None
        if planned and not write.script and self._owner(planned, trace).changes:
            return Ruling(True)  # Amending a fix script decides the fix anew.
        if write.script and write.kind != "edit" and names.is_probe(write.script):
            return Ruling(False, f"a fixture of {write.script}")
        if write.kind == "delete":
            return self._deletion(write, trace)
        if write.kind == "touch" and path in memory.found:
            return Ruling(False, "unchanged")
        return self._owner(write, trace)

    def _owner(self, write: Write, trace: Trace) -> Ruling:
        """Whether the file that `write` lands on is the project's."""
        memory, path = self._memory, write.path
        if self._in_scratch_folder(path):
            return Ruling(False, "in a scratch folder")
        if path in memory.found and (not path.startswith("/") or names.is_source(path)):
            return Ruling(True, firm=UNKNOWN not in path)
        if path.startswith("/"):
            return Ruling(False, "outside the project")
        if names.is_backup(path):
            return Ruling(False, "a backup")
        # A file keeps the standing that it had when it was made.
        origin = memory.first.get(path, write)
        origin = origin if origin.kind in _CREATES and origin.kind != "restore" else write
        if origin is not write and origin.script and names.is_probe(origin.script):
            return Ruling(False, f"a fixture of {origin.script}")
        exists = origin.kind in ("edit", "delete") or (origin is write and path in trace.reads)
        if names.is_scratch(path, exists or (origin.kind == "append" and "/" in path)):
            return Ruling(False, "a scratch file")
        if exists:
            return Ruling(True, firm=UNKNOWN not in path)
        if path.startswith(UNKNOWN):
            return Ruling(False, "an unknown file")
        if "/" in path:
            if origin.kind in ("touch", "copy") and not posixpath.splitext(path)[1]:
                return Ruling(False, "not a source file")
            return Ruling(True, firm=not (names.is_test(path) or write.script or UNKNOWN in path))
        if names.is_project_file(path) or (origin.kind == "append" and names.is_source(path)):
            return Ruling(True)
        if path in trace.modules or path in memory.modules:
            return Ruling(True, firm=False)
        return Ruling(False, "a new file beside the project")

    def _deletion(self, write: Write, trace: Trace) -> Ruling:
        """Most deletions clean up, so it takes evidence that the file was the project's."""
        memory, path = self._memory, write.path
        known = path in memory.found
        made = path in memory.first and memory.first[path].kind in _CREATES and not known
        likely = "/" in path and not names.is_test(path) and not names.is_scratch(path, False)
        if made or not (names.is_source(path) and (known or likely)):
            return Ruling(False, "a clean-up")
        return self._owner(write, trace)

    def _moves_project_file(self, write: Write, trace: Trace) -> bool:
        """A rename within the project, as against setting a file aside."""
        path = write.path
        aside = path.startswith("/") or names.is_backup(path) or names.is_scratch(path, False)
        return not aside and self._deletion(Write(write.source, "delete"), trace).changes

    def _is_pristine(self, source: str, target: str) -> bool:
        """Whether `source` holds what `target` once held, so that copying it back is a revert."""
        if (last := self._memory.last.get(source)) is None:
            return names.is_backup(source)
        return last.kind == "restore" or (last.kind in ("copy", "move") and last.source == target)

    def _in_scratch_folder(self, path: str) -> bool:
        """Whether the agent made a folder above `path`, and not as part of the project's tree."""
        memory, top = self._memory, path.partition("/")[0]
        if not top:
            folders = (path[: slash.start()] for slash in re.finditer("/", path))
            return path in memory.found and any(folder in memory.first for folder in folders)
        return top != path and top in memory.new_folders


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern matches the whole path, any tail of it, or a folder above it."""
    for pattern in patterns:
        pattern = pattern.removeprefix("./").removeprefix("**/").rstrip("/")
        forms = (pattern, f"{pattern}/*", f"*/{pattern}", f"*/{pattern}/*")
        if any(fnmatchcase(path, form) for form in forms):
            return True
    return False
