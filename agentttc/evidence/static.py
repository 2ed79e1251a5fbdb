"""Static checks: what is surely broken in an action's text. Nothing is run."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from agentttc.actions import Action
from agentttc.evidence import code
from agentttc.evidence.diffs import diff_flaw
from agentttc.trigger import Edits
from agentttc.trigger.parse import UNKNOWN, Effects, syntax

logger = logging.getLogger(__name__)

# In arithmetic, `<<` starts no here-document.
_SHIFT = re.compile(r"(?:\(\(|\$\[|\$\{)[^\n]{0,200}<<")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|(?<!\S)#[^\n]*""", re.DOTALL)
_BARE_CALL = re.compile(r"\w\((?!\s*\))")
# Within these, brackets and operators follow other rules.
_OWN_GRAMMAR = re.compile(r"\[\[|\(\(|\$[{('\[]|`")


def flaw_in(actions: Sequence[Action], trigger: Edits) -> str | None:
    try:
        return next(filter(None, (f for action in actions for f in _flaws(action, trigger))), None)
    except Exception as error:  # What we cannot read is not surely broken.
        logger.warning("the static checks could not read an action: %r", error)
        return None


def _flaws(action: Action, trigger: Edits) -> Iterator[str | None]:
    effects = trigger.effects_of(action)
    if effects.trouble:
        return
    if effects.command:
        yield _shell_flaw(effects.command)
    for program, text, options in effects.inputs:
        if _depends_on_shell(text, effects):
            continue
        if program.startswith(("python", "pypy")):
            yield _python_flaw("its inline Python", text)
        else:
            yield diff_flaw(program, text, options)
    for path, text in effects.whole_files().items():
        if path.endswith(".py") and not _depends_on_shell(text, effects):
            yield _python_flaw(path, text)


def _depends_on_shell(text: str, effects: Effects) -> bool:
    """dash's `echo` turns a backslash and an n into a new line, and bash's does not."""
    return "echo" in effects.programs and "\\n" in text and text.count("\n") <= 1


def _shell_flaw(command: str) -> str | None:
    script = syntax.parse(command)
    # Bash ends a here-document only at its tag alone, or before the bracket of a substitution.
    ends = Counter(line.lstrip("\t").partition(")")[0] for line in re.split(r"\r?\n", command))
    lacking = Counter(heredoc.tag for heredoc in script.heredocs) - ends
    unclosed = [tag for tag in lacking if tag.isidentifier()]
    if unclosed and not _SHIFT.search(command):
        return f"its here-document never reaches {unclosed[0]}"
    # The grammar also stumbles on valid commands, so it takes a mistake that we can name.
    if not (script.broken and syntax.parse_as_it_is(command).has_error):
        return None
    if script.closers:
        return f"its shell syntax lacks a closing {script.closers[0]}"
    text = "\n".join(map(syntax.text_of, script.roots))
    bare = _QUOTED.sub("_", text)
    for opener, closer in ("then", "fi"), ("do", "done"):
        if re.search(rf"[;\n]\s*{opener}\s", bare) and not re.search(rf"\b{closer}\b", command):
            return f"its shell syntax lacks `{closer}`"
    if _OWN_GRAMMAR.search(text):
        return None
    if re.search(r"\n[ \t]*(?:&&|\|\|)", bare):
        return "its shell syntax starts a line with && or ||"
    return "its shell syntax has a bracket outside quotes" if _BARE_CALL.search(bare) else None


def _python_flaw(name: str, text: str) -> str | None:
    if not (error := code.python_flaw(text)):
        return None
    line = "".join(text.split("\n")[(error.lineno or 1) - 1 :][:1])
    if UNKNOWN in line or "`" in line:  # The shell may put valid code there.
        return None
    return f"{name} does not compile: {code.say(error)}"
