"""What the conversation has shown: which files the agent found, and which it made."""

import re
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agentttc.trigger import names
from agentttc.trigger.parse import Effects, Write

CREATES = frozenset({"write", "output", "copy", "move", "touch", "mkdir"})

_DEFINES = re.compile(r"^(?:def|class|func|fn|function|export|pub|package) ", re.MULTILINE)
_EXERCISES = re.compile(r"\bprint\(|console\.log|^ *assert |def test|__main__|^\w[\w.]*\(", re.M)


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
            if text and path not in effects.generated and _is_module(text)
        )
        return cls(writes, frozenset(map(local, effects.reads)), modules, effects.trouble)


def _is_module(text: str) -> bool:
    return bool(_DEFINES.search(text)) and not _EXERCISES.search(text)


@dataclass
class Memory:
    found: MutableMapping[str, None] = field(default_factory=dict)
    """Files that were read before any step wrote them, so the agent did not make them."""
    first: MutableMapping[str, Write] = field(default_factory=dict)
    last: MutableMapping[str, Write] = field(default_factory=dict)
    scripts: MutableMapping[str, Write] = field(default_factory=dict)
    """An edit that each script makes."""
    modules: MutableMapping[str, None] = field(default_factory=dict)
    # Top-level folders: those found, those made, and those that `mkdir -p` may have made.
    old_folders: set[str] = field(default_factory=set)
    new_folders: set[str] = field(default_factory=set)
    grown_folders: set[str] = field(default_factory=set)

    def overlay(self) -> "Memory":
        """One that learns without changing this. Files may be many, so they are not copied."""
        parts: dict[str, Any] = {
            name: part.copy() if isinstance(part, set) else ChainMap({}, part)
            for name, part in vars(self).items()
        }
        return Memory(**parts)

    def learn(self, trace: Trace) -> None:
        if trace.writes:
            self.begin(trace)
            for write in trace.writes:
                self.note(write)
        self.end(trace)

    def begin(self, trace: Trace) -> None:
        """Take in what holds for the whole action, wherever in it the evidence stands."""
        self.modules.update(dict.fromkeys(trace.modules))
        for write in trace.writes:
            top, _, rest = write.path.partition("/")
            if write.kind not in CREATES or top in self.old_folders or names.is_project_folder(top):
                continue
            if write.kind in ("mkdir", "copy") and not rest:
                self.new_folders.add(top)
            elif write.kind == "mkdir":
                # An agent that has looked around, but never there, is starting a folder.
                (self.new_folders if self.old_folders else self.grown_folders).add(top)
            elif rest == "__init__.py" and (write.kind == "touch" or top in self.grown_folders):
                self.new_folders.add(top)

    def note(self, write: Write) -> None:
        self.last[write.path] = write
        if write.kind != "restore":
            self.first.setdefault(write.path, write)
        if write.script and write.kind == "edit":
            self.scripts[write.script] = write

    def end(self, trace: Trace) -> None:
        for path in trace.reads:
            if path not in self.first and path not in self.found:
                self.found[path] = None
                self._find_folder(path)

    def _find_folder(self, path: str) -> None:
        top, slash, _ = path.partition("/")
        if not top or ("." in top and not slash):
            return
        # `mkdir -p` may have made nothing: a source file that was there already shows it.
        if top not in self.new_folders or (
            names.is_source(path) and not names.is_scratch(path, exists=False)
        ):
            self.old_folders.add(top)
            self.new_folders.discard(top)

    def is_in_new_folder(self, write: Write) -> bool:
        path = write.path
        top, slash, _ = path.partition("/")
        if not top:
            return any(path[: each.start()] in self.first for each in re.finditer("/", path))
        origin = self.first.get(path, write)
        return (
            bool(slash) and top in self.new_folders and (top in self.first or origin.kind != "edit")
        )

    def is_pristine(self, source: str, target: str) -> bool:
        """Whether `source` holds what `target` once held, so that copying it back is a revert."""
        if (last := self.last.get(source)) is None:
            return names.is_backup(source)
        return last.kind == "restore" or (last.kind in ("copy", "move") and last.source == target)
