"""The project's files as an action would leave them, in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agentttc.evidence.foresight import gaps
from agentttc.evidence.foresight.portable.operations import EditError, Operation, edited
from agentttc.trigger import names
from agentttc.trigger.parse.effects import resolve


class KnownText(NamedTuple):
    text: str | None
    """Perhaps with gaps. None if there is no such file."""
    sure: bool = False
    """Whether it is the true content, as against what the conversation last showed."""


@dataclass
class FileTree:
    """Methods take paths as `resolve` gives them. The fields hold them from the project's root."""

    look_up: Callable[[str], KnownText]
    roots: Sequence[str] = ()
    before: dict[str, KnownText] = field(default_factory=dict)
    after: dict[str, str | None] = field(default_factory=dict)
    """A file that changes in a way that cannot be worked out holds `MURKY`."""
    failures: list[EditError] = field(default_factory=list)
    unsure: bool = False
    """Whether the course of the action rested on anything but true contents."""
    assumed: bool = False
    """Whether a write waited on the success of a command that was not followed."""

    def read(self, path: str) -> str | None:
        name = self._known(path)
        if name in self.after:
            return self.after[name]
        self.unsure |= not self.before[name].sure
        return self.before[name].text

    def write(self, path: str, text: str | None) -> None:
        self.after[self._known(path)] = text

    def wrote(self, path: str) -> bool:
        return names.relative(path, self.roots) in self.after

    def pad(self, path: str, lines: int) -> None:
        """Spell out the file's unknown lines up to a line number, so that they can be addressed."""
        name, text = self._known(path), self.read(path)
        if text and (count := gaps.lacking(text, lines)):
            self.before[name] = KnownText(gaps.padded(self.before[name].text or "", count))
            if name in self.after:
                self.after[name] = gaps.padded(text, count)

    def fail(self, error: EditError) -> None:
        error.sure &= not self.unsure
        self.failures.append(error)

    def perform(self, operations: Sequence[Operation], folder: str = "") -> bool:
        """All of the operations or, if one fails, none."""
        earlier = dict(self.after)
        try:
            for operation in operations:
                self._perform(operation, folder)
        except EditError as error:
            self.after = earlier
            self.fail(error)
            return False
        return True

    def _perform(self, operation: Operation, folder: str) -> None:
        path = resolve(folder, operation.path)
        if operation.kind == "write":
            return self.write(path, operation.new)
        if operation.kind == "replace" and operation.old == operation.new:
            raise EditError("its old and new text are the same")
        if operation.kind == "insert":
            self.pad(path, operation.number + operation.removed)
        text = self.read(path)
        if text is not None and gaps.is_partial(text):
            self.write(path, self._edit_part(path, text, operation))
        else:
            self.write(path, edited(text, operation))
        if operation.kind in ("move", "copy"):
            self.write(resolve(folder, operation.new), text)
        return None

    def _edit_part(self, path: str, text: str, operation: Operation) -> str | None:
        if operation.kind == "delete" and operation.old:
            self.before[self._known(path)] = KnownText(operation.old)
        if operation.kind == "replace" and text.count(operation.old) < max(operation.number, 1):
            return gaps.with_guess(text, operation.old, operation.new)
        if operation.kind != "patch":
            return edited(text, operation)
        for hunk in operation.hunks:
            old, new = "".join(hunk.side("-")), "".join(hunk.side("+"))
            if old and f"\n{old}" in f"\n{text}":
                text = edited(text, operation._replace(number=0, hunks=[hunk])) or ""
            else:
                text = gaps.with_guess(text, old, new)
        return text

    def _known(self, path: str) -> str:
        name = names.relative(path, self.roots)
        if name not in self.before:
            self.before[name] = self.look_up(name)
        return name
