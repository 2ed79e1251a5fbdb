"""Scripts in languages that we have no parser for, and telling one language from another."""

import posixpath
import re
from typing import Literal

from agentttc.trigger.parse.effects import Effects, count_lines, resolve
from agentttc.trigger.parse.patches import is_patch

Language = Literal["python", "shell", "patch", "other"]

OTHER_INTERPRETERS = frozenset({"awk", "gawk", "mawk", "node", "perl", "php", "ruby"})

_SUFFIXES: dict[str, Language] = {
    ".py": "python",
    **dict.fromkeys((".sh", ".bash"), "shell"),
    **dict.fromkeys((".js", ".cjs", ".mjs", ".pl", ".rb", ".php"), "other"),
}
_RANGE = re.compile(r"(?:^|[;\n])[ \t]*(\d{1,9}),(\d{1,9}) ?[cd]")
_WRITES = re.compile(
    r"""writeFile|appendFile|File\.write|file_put_contents|open\b[^;\n]{0,80}["'](?:>|w["'])"""
)
_READS = re.compile(r"""readFile|File\.read|file_get_contents|["']<""")
_QUOTED_PATH = re.compile(r"""["'][<>]{0,2} ?([\w./-]{1,200}\.[a-z]{1,4})["']""")


def language(path: str, text: str) -> Language | None:
    if is_patch(text):
        return "patch"
    if text.startswith("#!"):
        first = text[:200].partition("\n")[0]
        return "python" if "python" in first else "shell" if "sh" in first else "other"
    return _SUFFIXES.get(posixpath.splitext(path)[1])


def lines_changed(script: str) -> int:
    """An estimate for a sed, ed, awk or perl script: its own lines, or the ranges it removes."""
    removed = sum(int(last) - int(first) + 1 for first, last in _RANGE.findall(script))
    return max(removed, count_lines(script) + script.count("\\n"))


def run_other(effects: Effects, cwd: str, code: str) -> None:
    """Code that both reads and writes files is taken to edit the first one that it names."""
    if _WRITES.search(code) and (named := _QUOTED_PATH.search(code)):
        effects.add(resolve(cwd, named[1]), "edit" if _READS.search(code) else "output", 1)
