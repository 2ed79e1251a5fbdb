"""Which writes change the project, given what the agent has done before."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from agentttc.trigger import names
from agentttc.trigger.deliverables import is_asked_for
from agentttc.trigger.memory import CREATES, Memory, Trace
from agentttc.trigger.parse import UNKNOWN, Write


class Ruling(NamedTuple):
    changes: bool
    why: str = ""
    """What the file is instead, if the write does not change the project."""
    firm: bool = True
    """False if the rest of the command could still show the file to be scratch."""


@dataclass
class Project:
    """The judge of one reply."""

    include: Sequence[str]
    exclude: Sequence[str]
    memory: Memory = field(default_factory=Memory)
    requests: Callable[[], Sequence[str]] = tuple
    """Gives the user's own messages."""

    def needs_history(self, traces: Sequence[Trace]) -> bool:
        return not all(self._by_rule(write) for trace in traces for write in trace.writes)

    def review(self, trace: Trace) -> Iterator[tuple[Write, Ruling]]:
        memory = self.memory
        memory.begin(trace)
        deleted = {write.path for write in trace.writes if write.kind == "delete"}
        moved = {write.source for write in trace.writes if write.kind == "move"}
        for write in trace.writes:
            ruling = self._by_rule(write) or self._by_history(write, trace)
            gone = write.path in moved or (write.path in deleted and not ruling.firm)
            if gone and ruling.changes and write.kind in CREATES and write.path not in memory.found:
                ruling = Ruling(False, "a temporary file")
            if source := memory.last.get(write.source):
                write = write._replace(lines=write.lines or source.lines)
            yield write, ruling
            memory.note(write)
        memory.end(trace)

    def owns(self, path: str, exists: bool) -> bool:
        """By the name alone, for a change that no action spelt out."""
        if ruling := self._by_rule(Write(path, "edit" if exists else "output")):
            return ruling.changes
        aside = path.startswith("/") or names.is_backup(path) or names.is_scratch(path, exists)
        return _matches(path, self.include) or not aside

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
        memory, path = self.memory, write.path
        if write.source and memory.is_pristine(write.source, path):
            return Ruling(False, "from a backup")
        if _matches(path, self.include):
            return Ruling(True)
        if write.kind == "move" and self._moves_project_file(write, trace):
            return Ruling(True)
        planned = memory.scripts.get(path) if write.kind in ("edit", "append") else None
        if planned and not write.script and self._owner(planned, trace).changes:
            return Ruling(True)  # Amending a fix script decides the fix anew.
        if (write.kind != "edit" or UNKNOWN in path) and names.is_throwaway_script(write.script):
            return Ruling(False, f"a fixture of {write.script}")
        if write.kind == "delete":
            return self._deletion(write, trace)
        if write.kind == "touch" and path in memory.found:
            return Ruling(False, "unchanged")
        return self._owner(write, trace)

    def _owner(self, write: Write, trace: Trace) -> Ruling:
        """Whether the file that `write` lands on is the project's."""
        memory, path = self.memory, write.path
        if memory.is_in_new_folder(write):
            return Ruling(False, "in a scratch folder")
        if path in memory.found and (not path.startswith("/") or names.is_source(path)):
            return Ruling(True, firm=UNKNOWN not in path)
        if path.startswith("/"):
            return Ruling(False, "outside the project")
        # A file keeps the standing that it had when it was made.
        origin = memory.first.get(path, write)
        origin = origin if origin.kind in CREATES else write
        if origin is not write and names.is_throwaway_script(origin.script):
            return Ruling(False, f"a fixture of {origin.script}")
        exists = origin.kind in ("edit", "delete") or (origin is write and path in trace.reads)
        if names.is_backup(path) and not (exists and names.is_source(path)):
            return Ruling(False, "a backup")
        if self._is_deliverable(path, exists):
            return Ruling(True, firm=False)
        if names.is_scratch(path, exists or (origin.kind == "append" and "/" in path)):
            return Ruling(False, "a scratch file")
        if exists:
            return Ruling(True, firm=UNKNOWN not in path)
        if path.startswith(UNKNOWN):
            return Ruling(False, "an unknown file")
        if "/" in path:
            if origin.kind in ("touch", "copy") and not posixpath.splitext(path)[1]:
                return Ruling(False, "not a source file")
            doubtful = names.is_test(path) or path.partition("/")[0] in memory.grown_folders
            return Ruling(True, firm=not (doubtful or write.script or UNKNOWN in path))
        if names.is_project_file(path) or (origin.kind == "append" and names.is_source(path)):
            return Ruling(True)
        if path in memory.modules:
            return Ruling(True, firm=False)
        return Ruling(False, "a new file beside the project")

    def _is_deliverable(self, path: str, exists: bool) -> bool:
        if "/" in path or exists or names.is_project_file(path):
            return False
        from_nothing = not any(map(names.is_source, self.memory.found))
        return is_asked_for(path, self.requests(), from_nothing)

    def _deletion(self, write: Write, trace: Trace) -> Ruling:
        """Most deletions clean up, so it takes evidence that the file was the project's."""
        memory, path = self.memory, write.path
        known = path in memory.found
        made = path in memory.first and memory.first[path].kind in CREATES and not known
        likely = "/" in path and not names.is_test(path) and not names.is_scratch(path, False)
        if made or not (names.is_source(path) and (known or likely)):
            return Ruling(False, "a clean-up")
        return self._owner(write, trace)

    def _moves_project_file(self, write: Write, trace: Trace) -> bool:
        """A rename within the project, as against setting a file aside."""
        path = write.path
        aside = path.startswith("/") or names.is_backup(path) or names.is_scratch(path, False)
        return not aside and self._deletion(Write(write.source, "delete"), trace).changes


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern matches the whole path, any tail of it, or a folder above it."""
    for pattern in patterns:
        pattern = pattern.removeprefix("./").removeprefix("**/").rstrip("/")
        forms = (pattern, f"{pattern}/*", f"*/{pattern}", f"*/{pattern}/*")
        if any(fnmatchcase(path, form) for form in forms):
            return True
    return False
