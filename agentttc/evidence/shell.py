"""Whether bash would surely refuse or misread a command."""

import re
from collections import Counter

from agentttc.trigger.parse import syntax

# In arithmetic, `<<` starts no here-document.
_SHIFT = re.compile(r"(?:\(\(|\$\[|\$\{)[^\n]{0,200}<<")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*+"|(?<!\S)#[^\n]*""", re.DOTALL)
_BARE_CALL = re.compile(r"\w\((?!\s*\))")
# Within these, brackets and operators follow other rules.
_OWN_GRAMMAR = re.compile(r"\[\[|\(\(|\$[{('\[]|`")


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
