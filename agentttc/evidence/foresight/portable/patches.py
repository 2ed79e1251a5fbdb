"""Unified diffs and apply_patch's envelopes, read as operations."""

import codecs
import re

from agentttc.evidence.foresight.portable.operations import EditError, Hunk, Operation, lines_of

_SECTION = re.compile(r"^ *\*\*\* (Update|Add|Delete) File: *(.*?)\s*?\n", re.MULTILINE)
_RANGES = re.compile(r"@@ ?-(\d{1,9})(?:,(\d{1,9}))? ?\+\d+(?:,(\d{1,9}))? ?@")
_GIT_HEADER = re.compile(r'diff --git ("[^"]*"|.*?) ("[^"]*"|b/.*|\S+)\s*$')
_NO_FILE = "/dev/null"


def is_envelope(text: str) -> bool:
    return text.lstrip().startswith(("*** Begin Patch", "*** Update ", "*** Add ", "*** Delete "))


def read_patch(text: str) -> list[Operation]:
    operations = read_envelope(text) if is_envelope(text) else read_diff(text)
    if not operations:
        raise EditError("its patch is empty")
    return operations


def read_envelope(text: str) -> list[Operation]:
    body = re.split(r"\n *\*\*\* End Patch", text)[0].rstrip("\n")
    parts = _SECTION.split(body + "\n")[1:]
    operations = []
    for start in range(0, len(parts), 3):
        verb, path, section = parts[start : start + 3]
        lines = lines_of(section.rstrip("\n") + "\n") if section.strip() else []
        if verb == "Delete":
            operations.append(Operation("delete", path))
        elif verb == "Add":
            added = (line[1:] if line[0] == "+" else line for line in lines)
            operations.append(Operation("write", path, "".join(added)))
        else:
            moves = bool(lines) and lines[0].startswith("*** Move to:")
            operations.append(Operation("patch", path, number=0, hunks=_sections(lines[moves:])))
            if moves:
                operations.append(Operation("move", path, lines[0].partition(":")[2].strip()))
    return operations


def _sections(lines: list[str]) -> list[Hunk]:
    hunks: list[Hunk] = []
    anchors: list[str] = []
    body: list[str] = []
    for line in [*lines, "@@"]:
        if line.startswith(("@@", "*** End of File")):
            if body:
                hunks.append(Hunk(body, None, anchors, line[0] == "*"))
                anchors, body = [], []
            if line[0] == "@" and line[2:].strip() and not _RANGES.match(line):
                anchors.append(line[3:])
        elif line[0] in " +-\r\n":
            body.append(line if line[0] in " +-" else " " + line)
        else:
            raise EditError("a line of its patch has no mark", sure=False)
    return hunks


def read_diff(text: str, strip: int | None = None, fuzz: int = 2) -> list[Operation]:
    """`strip` is as in `patch -p`. Without it, only git's `a/` and `b/` are dropped."""
    lines = lines_of(text if text.endswith("\n") else text + "\n")
    operations: list[Operation] = []
    facts: dict[str, str] = {}
    hunks: list[Hunk] = []
    at = 0
    while at < len(lines):
        line = lines[at].rstrip("\r\n")
        git, names = _GIT_HEADER.match(line), _names_files(lines, at)
        if git or (names and (hunks or "git" not in facts)):
            operations += _file_operations(facts, hunks, fuzz)
            facts, hunks = {}, []
        if git:
            facts.update(git=line, old=_name(git[1], strip), new=_name(git[2], strip))
        elif names:
            at += 1
            facts.update(old=_name(line[4:], strip), new=_name(lines[at][4:], strip))
        elif line.startswith("@@") and facts:
            hunk, at = _hunk(lines, at)
            hunks.append(hunk)
        elif line.startswith(("new file mode", "deleted file mode")):
            facts["old" if line[0] == "n" else "new"] = _NO_FILE
        elif line.startswith(("rename from ", "rename to ", "copy from ", "copy to ")):
            verb, side, name = line.split(" ", 2)
            facts["old" if side == "from" else "new"] = _name(name, 0)
            facts["transfer"] = "move" if verb == "rename" else "copy"
        at += 1
    return operations + _file_operations(facts, hunks, fuzz)


def _names_files(lines: list[str], at: int) -> bool:
    if not lines[at].startswith("--- "):
        return False
    return [line[:2] for line in lines[at + 1 : at + 3]] == ["++", "@@"]


def _name(header: str, strip: int | None) -> str:
    name = re.split(r"\t| \d{4}-\d\d-", header.strip())[0]
    if name.startswith('"'):  # Git writes unusual bytes as C escapes.
        escaped = name.strip('"').encode()
        name = codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="replace")
    if name == _NO_FILE:
        return name
    if strip is None:
        return name[2:] if name.startswith(("a/", "b/")) else name
    return name.split("/", strip)[-1]


def _hunk(lines: list[str], at: int) -> tuple[Hunk, int]:
    """The hunk whose header is at `at`, and its last line. Models miscount, so marks decide."""
    ranges = _RANGES.match(lines[at])
    wanted = int(ranges[2] or 1) if ranges else 0
    body: list[str] = []
    while at + 1 < len(lines) and not _names_files(lines, at + 1):
        line = lines[at + 1]
        if line[0] not in " +-\\\r\n" or (line == "-- \n" and wanted <= 0):  # A mail's signature.
            break
        if line[0] != "\\":
            body.append(line)
            wanted -= line[0] != "+"
        elif body:
            body[-1] = body[-1][:-1] or " "
        at += 1
    while body and body[-1][0] in "\r\n" and wanted < 0:
        body, wanted = body[:-1], wanted + 1
    hunk = Hunk([line if line[0] in " +-" else " " + line for line in body])
    if ranges:
        hunk = hunk._replace(start=max(0, int(ranges[1]) - bool(hunk.side("-"))))
    return hunk, at


def _file_operations(facts: dict[str, str], hunks: list[Hunk], fuzz: int) -> list[Operation]:
    if "old" not in facts or "new" not in facts:
        return []
    old, new = facts["old"], facts["new"]
    if old == _NO_FILE:
        return [Operation("write", new, "".join(line for h in hunks for line in h.side("+")))]
    if new == _NO_FILE:
        removed = "".join(line for hunk in hunks for line in hunk.side("-"))
        return [Operation("delete", old, old=removed)]
    if "transfer" in facts:
        patch = Operation("patch", old, number=fuzz, hunks=hunks)
        if facts["transfer"] == "move":
            return [patch, Operation("move", old, new)]
        return [Operation("copy", old, new), patch._replace(path=new)]
    # `diff -u file file.new` names the file first, and `diff -u file.orig file` last.
    path = old if new.startswith((old, "/tmp/")) else new
    return [Operation("patch", path, number=fuzz, hunks=hunks)] if hunks else []
