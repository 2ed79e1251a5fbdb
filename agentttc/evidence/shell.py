"""Whether bash would surely refuse or misread a command."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from agentttc.trigger.parse import syntax

# In arithmetic, `<<` starts no here-document.
_SHIFT = re.compile(r"(?:\(\(|\$\[|\$\{)[^\n]{0,200}<<")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|(?<!\S)#[^\n]*""", re.DOTALL)
_BARE_CALL = re.compile(r"\w\((?!\s*\))")
# Within these, brackets and operators follow other rules.
_OWN_GRAMMAR = re.compile(r"\[\[|\(\(|\$[{('\[]|`")
_HEREDOC = re.compile(r"""<<-?[ \t]*['"\\]?(\w+)""")
_SEPARATOR = re.compile(r"&&|;|\n")
_MAX_STARTS = 32


def sound_starts(command: str) -> Iterator[str]:
    """Parts at the start of a flawed command that bash runs before it meets the flaw."""
    for end in islice(_stops(command), _MAX_STARTS):
        start = command[:end].rstrip()
        if start.endswith(("&&", "|", "\\")) or syntax.parse(start).broken:
            continue
        if not shell_flaw(start):
            yield start


def _stops(command: str) -> Iterator[int]:
    """Bash reads a line at a time, and runs even one whose here-document never ends."""
    at = 0
    while (end := command.find("\n", at)) >= 0:
        for opener in _HEREDOC.finditer(command, at, end):
            closer = re.compile(rf"(?m)^\t*{opener[1]}\r?$").search(command, end)
            if not closer:
                yield from (
                    each.start() for each in _SEPARATOR.finditer(command, at, opener.start())
                )
                return
            end = closer.end()
        yield end
        at = end + 1


def shell_flaw(command: str) -> str | None:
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
