"""Static checks: what is surely broken in an action's text. Nothing is run."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from agentttc.actions import Action
from agentttc.evidence import code
from agentttc.evidence.diffs import diff_flaw
from agentttc.evidence.shell import shell_flaw
from agentttc.trigger import Edits, names
from agentttc.trigger.parse import UNKNOWN, Effects

logger = logging.getLogger(__name__)


def flaw_in(
    actions: Sequence[Action], trigger: Edits, history: Iterable[Action] = ()
) -> str | None:
    try:
        owned = trigger.assess(actions, history).paths
        flaws = (flaw for action in actions for flaw in _flaws(action, trigger, owned))
        return next(filter(None, flaws), None)
    except Exception as error:  # What we cannot read is not surely broken.
        logger.warning("the static checks could not read an action: %r", error)
        return None


def _flaws(action: Action, trigger: Edits, owned: Sequence[str]) -> Iterator[str | None]:
    effects = trigger.effects_of(action)
    if effects.trouble:
        return
    if effects.command:
        yield shell_flaw(effects.command)
    for program, text, options in effects.inputs:
        if _depends_on_shell(text, effects):
            continue
        if program.startswith(("python", "pypy")):
            yield _python_flaw("its inline Python", text)
        else:
            yield diff_flaw(program, text, options)
    scripts = effects.ran | {write.script for write in effects.planned}
    for path, text in effects.whole_files().items():
        # Any other file may be a fragment to splice in.
        is_whole = path in scripts or names.relative(path, trigger.roots) in owned
        if is_whole and code.must_compile(path) and not _depends_on_shell(text, effects):
            yield _python_flaw(path, text)


def _depends_on_shell(text: str, effects: Effects) -> bool:
    """dash's `echo` turns a backslash and an n into a new line, and bash's does not."""
    return "echo" in effects.programs and "\\n" in text and text.count("\n") <= 1


def _python_flaw(name: str, text: str) -> str | None:
    if not (error := code.python_flaw(text)):
        return None
    line = "".join(text.split("\n")[(error.lineno or 1) - 1 :][:1])
    if UNKNOWN in line or "`" in line:  # The shell may put valid code there.
        return None
    return f"{name} does not compile: {code.say(error)}"
