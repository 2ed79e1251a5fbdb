"""What the conversation shows of the project's files, worked out for each path when asked."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property, partial
from types import MappingProxyType

from agentttc.actions import History
from agentttc.evidence.foresight import gaps, views
from agentttc.evidence.foresight.calls import read_call
from agentttc.evidence.foresight.observations import Observation, Turn, turns_in, unwrap
from agentttc.evidence.foresight.portable.operations import EditError
from agentttc.evidence.foresight.shell import play
from agentttc.evidence.foresight.tree import FileTree, KnownText
from agentttc.trigger import Edits, names
from agentttc.trigger.parse import UNKNOWN
from agentttc.trigger.parse.effects import TooComplexError, resolve

_REWINDS = re.compile(
    r"\bgit\s+(?:-C \S+ )?(?:stash|reset|switch|merge|pull|rebase|revert|cherry-pick"
    r"|checkout(?!.*\.))"
    r"|\b(?:apply|patch)\b.*\s(?:-R|--reverse)\b|^undo_edit$"
)
_TOOL_REFUSED = re.compile(r"\b(?:error|failed|no replacement|not found|denied|rejected)\b", re.I)
_SHELL_REFUSED = re.compile(r"not found|No such file|denied|[sS]yntax ?[eE]rror|^\w+: ", re.M)
_ANY = "*"


class KnownFiles:
    """Built once for a step. `contents` are true contents, None for a file that is absent."""

    def __init__(
        self,
        history: History,
        trigger: Edits,
        contents: Mapping[str, bytes | None] = MappingProxyType({}),
    ) -> None:
        self.history = history
        self._trigger = trigger
        self._contents = {self._local("", path): data for path, data in contents.items()}
        self._concerns: dict[str, list[int]] = {}
        # For each path, its text after each of the turns that concern it, as far as was needed.
        self._texts: dict[str, list[str | None]] = defaultdict(list)
        self._written: dict[int, Mapping[str, str | None]] = {}

    def look_up(self, path: str) -> KnownText:
        """By the path from the project's root."""
        if path in self._contents:
            data = self._contents[path]
            return KnownText(None if data is None else data.decode(errors="surrogateescape"), True)
        return self._before(len(self._turns), path)

    def _before(self, turn: int, path: str) -> KnownText:
        concerns, texts = self._concerning(path), self._texts[path]
        count = bisect_left(concerns, turn)
        while len(texts) < count:
            last = texts[-1] if texts else gaps.unknown(path)
            texts.append(self._after(concerns[len(texts)], path, last))
        return KnownText(texts[count - 1] if count else gaps.unknown(path))

    def _after(self, index: int, path: str, text: str | None) -> str | None:
        turn = self._turns[index]
        if isinstance(turn, str):
            listed = {self._local("", name): body for name, body in views.shown_by_user(turn)}
            return listed.get(path, text)
        seen = unwrap(turn.answer or "")
        for name, written in self._writes(index, turn, seen).items():
            if name == path:
                is_lost = gaps.MURKY in (written or "") or gaps.has_guesses(written)
                text = gaps.unknown(path) if is_lost else written
            elif _covers(name, path):
                text = gaps.unknown(path)
        for shown in self._shown(turn, seen):
            if self._local("", shown.path) == path and shown.lines:
                text = gaps.with_lines(text, shown.lines, path, shown.total)
        return text

    def _writes(self, index: int, turn: Turn, seen: Observation) -> Mapping[str, str | None]:
        if index not in self._written:
            self._written[index] = self._replay(index, turn, seen)
        return self._written[index]

    def _replay(self, index: int, turn: Turn, seen: Observation) -> Mapping[str, str | None]:
        if index in self._index[_ANY]:
            return {_ANY: gaps.MURKY}
        named = [write.path for write in self._trigger.trace(turn.action).writes]
        if not named and index not in self._script_runs:
            return {}
        tree = FileTree(partial(self._before, index), self._trigger.roots)
        try:
            play(turn.action, tree, self._trigger)
        except gaps.UnforeseeableError:
            return dict.fromkeys([*named, *tree.after], gaps.MURKY)
        if self._trigger.tool_of(turn.action).does == "shell":
            failed = seen.exit_code != 0
            suspect = failed and (tree.assumed or _SHELL_REFUSED.search(seen.output))
        else:
            failed = suspect = bool(_TOOL_REFUSED.search(seen.output[:200].partition("\n")[0]))
        if failed if tree.failures else not suspect:
            return tree.after
        return dict.fromkeys([*named, *tree.after], gaps.MURKY)

    def _shown(self, turn: Turn, seen: Observation) -> list[views.Shown]:
        try:
            call = read_call(turn.action, self._trigger)
            if call.viewed:
                path = resolve(call.folder, call.viewed)
                shown = views.shown_by_tool(path, turn.action.arguments, seen)
                return [shown] if shown else []
            programs = self._trigger.known_programs
            return list(views.shown_by_command(call.in_folder(), seen, programs))
        except (EditError, gaps.UnforeseeableError, TooComplexError, RecursionError):
            return []

    def _concerning(self, path: str) -> list[int]:
        if path not in self._concerns:
            found = {*self._index.get(path, ())}
            for name, turns in self._broad.items():
                if _covers(name, path):
                    found.update(turns)
            self._concerns[path] = sorted(found)
        return self._concerns[path]

    @cached_property
    def _turns(self) -> list[Turn | str]:
        return list(turns_in(self.history))

    @cached_property
    def _index(self) -> dict[str, set[int]]:
        """The turns that may show or change each path."""
        index: dict[str, set[int]] = defaultdict(set, {_ANY: set()})
        self._script_runs: set[int] = set()
        self._wide: set[str] = {_ANY}
        targets: dict[str, set[str]] = defaultdict(set)
        for number, turn in enumerate(self._turns):
            if isinstance(turn, str):
                for name, _ in views.shown_by_user(turn):
                    index[self._local("", name)].add(number)
                continue
            trace = self._trigger.trace(turn.action)
            command = str(turn.action.arguments.get("command") or turn.action.arguments.get("cmd"))
            written = {write.path for write in trace.writes}
            written |= {write.source for write in trace.writes if write.kind == "move"}
            self._wide |= written
            for script, paths in targets.items():
                if script in command:
                    written |= paths
                    self._script_runs.add(number)
            for write in trace.writes:
                if write.script:
                    targets[posixpath.basename(write.script)].add(write.path)
            for path in (*trace.reads, *written):
                index[path].add(number)
            if trace.trouble or _REWINDS.search(command):
                index[_ANY].add(number)
        return index

    @cached_property
    def _broad(self) -> dict[str, set[int]]:
        index = self._index
        return {name: index[name] for name in self._wide}

    def _local(self, folder: str, path: str) -> str:
        return names.relative(resolve(folder, path), self._trigger.roots)


def _covers(name: str, path: str) -> bool:
    """Whether a write to `name`, which may be a folder or a pattern, may change `path`."""
    if UNKNOWN in name or "*" in name:
        return fnmatchcase(path, re.sub(r"\$\w*|\*+/?", "*", name))
    return name == "." or path.startswith(f"{name}/")
