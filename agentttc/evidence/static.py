"""Static checks: whether an action's text shows that its edit surely fails. Nothing is run.

A broken check beside a sound edit is no flaw: the edit is made all the same.
"""

import logging
import posixpath
import shlex
from collections.abc import Iterable, Iterator, Sequence

from agentttc.actions import Action
from agentttc.evidence.code import python_flaw, say, syntax_flaw
from agentttc.evidence.diffs import diff_flaw
from agentttc.evidence.shell import shell_flaw, sound_starts
from agentttc.trigger import Edits, names
from agentttc.trigger.parse import UNKNOWN, Effects

logger = logging.getLogger(__name__)


def flaw_in(
    actions: Sequence[Action], trigger: Edits, history: Iterable[Action] = ()
) -> str | None:
    try:
        return next(filter(None, _ReplyChecks(actions, trigger, history).flaws()), None)
    except Exception as error:  # What we cannot read is not surely broken.
        logger.warning("the static checks could not read an action: %r", error)
        return None


class _ReplyChecks:
    def __init__(
        self, actions: Sequence[Action], trigger: Edits, history: Iterable[Action]
    ) -> None:
        self._actions, self._trigger, self._history = actions, trigger, history
        self._edited = self._edited_by(actions)

    def flaws(self) -> Iterator[str | None]:
        each = [self._trigger.effects_of(action) for action in self._actions]
        for number, effects in enumerate(each):
            if not effects.trouble:
                yield self._in_shell(number, effects.command)
                yield from self._in_inputs(effects)
                mended = {write.path for later in each[number + 1 :] for write in later.writes}
                yield from self._in_files(effects, mended)

    def _in_shell(self, number: int, command: str) -> str | None:
        if not command or not (flaw := shell_flaw(command)):
            return None
        if self._edited_by([*self._actions[:number], *self._actions[number + 1 :]]):
            return None
        starts = sound_starts(command)
        return None if any(self._edited_by([_shell(start)]) for start in starts) else flaw

    def _in_inputs(self, effects: Effects) -> Iterator[str | None]:
        patches = []
        for program, text, options in effects.inputs:
            if _depends_on_shell(text, effects):
                continue
            if not program.startswith(("python", "pypy")):
                patches.append((text, diff_flaw(program, text, options)))
            elif (flaw := _python_flaw("its inline Python", text)) and self._is_the_edit(text):
                yield flaw
        # As in `git apply fix.diff || patch -p1 < fix.diff`, a second program may take it.
        taken = {text for text, flaw in patches if not flaw}
        yield from (flaw for text, flaw in patches if text not in taken)

    def _in_files(self, effects: Effects, mended: set[str]) -> Iterator[str | None]:
        scripts = effects.ran | {write.script for write in effects.planned}
        for path, text in effects.whole_files().items():
            is_edited = names.relative(path, self._trigger.roots) in self._edited
            # Any other file may be a fragment to splice in.
            if not (is_edited or path in scripts) or path in mended:
                continue
            if self._only_tests_the_edit(path):
                continue
            if _depends_on_shell(text, effects) or not (flaw := syntax_flaw(path, text)):
                continue
            if path.endswith(".py"):
                if is_edited or self._is_the_edit(text):
                    yield _python_flaw(path, text)
            elif is_edited and not _is_expanded(text, effects):
                yield f"{path} does not parse: {flaw}"

    def _only_tests_the_edit(self, path: str) -> bool:
        is_test = names.is_test(names.relative(path, self._trigger.roots))
        return is_test and not all(map(names.is_test, self._edited))

    def _is_the_edit(self, script: str) -> bool:
        """Whether a Python script writes a file that the reply edits, or nothing else does."""
        own = self._trigger.effects_of(_shell(f"python -c {shlex.quote(script)}"))
        written = {posixpath.basename(write.path) for write in own.writes}
        return not self._edited or not written.isdisjoint(map(posixpath.basename, self._edited))

    def _edited_by(self, actions: Sequence[Action]) -> Sequence[str]:
        return self._trigger.assess(actions, self._history).paths


def _shell(command: str) -> Action:
    return Action("bash", {"command": command})


def _is_expanded(text: str, effects: Effects) -> bool:
    """Whether the shell may have put more into a file than we can see."""
    return bool(effects.command) and UNKNOWN in text and text not in effects.command


def _depends_on_shell(text: str, effects: Effects) -> bool:
    """dash's `echo` turns a backslash and an n into a new line, and bash's does not."""
    return "echo" in effects.programs and "\\n" in text and text.count("\n") <= 1


def _python_flaw(name: str, text: str) -> str | None:
    if not (error := python_flaw(text)):
        return None
    line = "".join(text.split("\n")[(error.lineno or 1) - 1 :][:1])
    if UNKNOWN in line or "`" in line:  # The shell may put valid code there.
        return None
    return f"{name} does not compile: {say(error)}"
