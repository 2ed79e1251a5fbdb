"""Whether a patch is so malformed that its program will refuse it, whatever the files hold."""

import re

_HUNK = re.compile(r"@@ ?-\d+(?:,(\d+))? ?\+\d+(?:,(\d+))? ?@")
_ENVELOPED = ("apply_patch", "applypatch", "apply-patch")


def diff_flaw(program: str, text: str, options: frozenset[str]) -> str | None:
    if "*** Begin Patch" in text:
        if program in _ENVELOPED:
            return None if "*** End Patch" in text else "its patch lacks *** End Patch"
        return None if _HUNK.search(text) else f"{program} cannot read apply_patch's format"
    if program not in ("git apply", "patch") or "--recount" in options:
        return None
    lines = text.removesuffix("\n").split("\n")
    headers = [number for number, line in enumerate(lines) if line.startswith("@@")]
    if headers and not any(_HUNK.match(lines[number]) for number in headers):
        return "its diff's hunks have no line numbers"
    for number in headers:
        if (header := _HUNK.match(lines[number])) and _is_short(header, lines, number, program):
            return f"the hunk at line {number + 1} of its diff is not as long as its header says"
    return None


def _is_short(header: re.Match[str], lines: list[str], number: int, program: str) -> bool:
    old, new = (int(count or 1) for count in header.groups())
    for position in range(number + 1, len(lines)):
        if not (old or new):
            return False
        mark = lines[position].removesuffix("\r")[:1]
        if mark not in ("", " ", "-", "+", "\\"):
            # `patch` takes a line that starts with a tab or `=` as context.
            return program == "git apply" or mark not in "\t=#"
        old, new = old - (mark in ("", " ", "-")), new - (mark in ("", " ", "+"))
        if min(old, new) < 0:
            return True
    # `patch` makes up blank lines that it thinks were cut off the end.
    return bool(old or new) if program == "git apply" else old != new
