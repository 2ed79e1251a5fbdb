"""The files that a patch changes: unified and context diffs, and the `apply_patch` format."""

import re
from dataclasses import dataclass

from agentttc.trigger.parse.effects import UNKNOWN, Effects, Kind, resolve

_LOOKS_LIKE_PATCH = re.compile(r"\s*(\*\*\* |diff -|--- \S|Index: |From [0-9a-f]{40})")
_SECTION = re.compile(r"\*\*\* (Update|Add|Delete) File: *(.*)")
_SECTION_KINDS: dict[str, Kind] = {"Update": "edit", "Add": "write", "Delete": "delete"}
_NO_FILE = "/dev/null"


@dataclass
class _File:
    path: str
    kind: Kind
    added: list[str]
    removed: int = 0


def is_patch(text: str) -> bool:
    return bool(_LOOKS_LIKE_PATCH.match(text))


def apply_patch(effects: Effects, cwd: str, text: str, target: str = "") -> None:
    """Record the patch's writes. `target` overrides the names in it, as in `patch FILE`."""
    for file in _files(text):
        content = "".join(f"{line}\n" for line in file.added) if file.kind == "write" else None
        lines = max(len(file.added), file.removed)
        effects.add(resolve(cwd, target or file.path), file.kind, lines, content)


def _files(text: str) -> list[_File]:
    files = [headless := _File(f"{UNKNOWN}file", "edit", [])]
    previous = ""
    for line in text.splitlines():
        if section := _SECTION.match(line.lstrip()):
            files.append(_File(section[2].strip(), _SECTION_KINDS[section[1]], []))
        elif _is_header(previous, line):
            files.append(_between(_name(previous), _name(line)))
        elif line.startswith("rename to "):
            files.append(_File(line.removeprefix("rename to "), "edit", []))
        elif line.startswith(("+", "> ", "! ")):
            files[-1].added.append(line[1:])
        elif line.startswith(("-", "< ")) and not line.startswith("---"):
            files[-1].removed += 1
        previous = line
    return files[1:] or ([headless] if headless.added or headless.removed else [])


def _is_header(first: str, second: str) -> bool:
    if second.startswith("+++ "):
        return first.startswith("--- ")
    return second.startswith("--- ") and first.startswith("*** ") and "****" not in first


def _between(old: str, new: str) -> _File:
    if new == _NO_FILE:
        return _File(old, "delete", [])
    if old == _NO_FILE:
        return _File(new, "write", [])
    return _File(old if new.startswith((old, "/tmp/")) else new, "edit", [])


def _name(header: str) -> str:
    name = re.split(r"\t| {2}| \d{4}-", header[4:].strip())[0].strip('"')
    return name[2:] if name.startswith(("a/", "b/")) else name
