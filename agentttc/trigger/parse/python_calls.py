"""What calls into Python's standard library do to files."""

import posixpath
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from agentttc.trigger.parse.effects import HOME, UNKNOWN, Kind, changed_lines, count_lines
from agentttc.trigger.parse.streams import NOTHING, Stream

if TYPE_CHECKING:
    from agentttc.trigger.parse.shell import Shell


@dataclass
class _Handle:
    """A file open for writing, and the index of its write among the effects."""

    path: str
    index: int
    lines: int


Value: TypeAlias = "str | list[Value] | dict[str, Value] | _Handle | None"
Named: TypeAlias = "dict[str, Value]"

NAMELESS = f"{UNKNOWN}unnamed"

_MODULES = frozenset(
    {"codecs", "fileinput", "glob", "io", "os", "pathlib", "re", "shutil", "subprocess"}
    | {"tempfile", "textwrap"}
)
_SAME_PATH = frozenset(
    {"str", "fspath", "abspath", "realpath", "normpath", "expanduser", "dedent", "sorted", "list"}
    | {"resolve", "absolute", "as_posix", "strip", "lstrip", "rstrip", "encode"}
)
_ON_PATHS: dict[str, Kind] = {
    **dict.fromkeys(("remove", "unlink", "rmtree"), "delete"),
    **dict.fromkeys(("mkdir", "makedirs"), "mkdir"),
    "touch": "touch",
}
_TRANSFERS: dict[str, str] = {
    **dict.fromkeys(("copy", "copy2", "copyfile", "copytree"), "cp"),
    **dict.fromkeys(("move", "rename", "replace"), "mv"),
}
_SPAWNS = frozenset({"system", "popen", "run", "call", "check_call", "check_output", "Popen"})


def text(value: Value) -> str:
    if isinstance(value, _Handle):
        return value.path
    return value if isinstance(value, str) else NAMELESS


def is_known(value: Value) -> bool:
    return isinstance(value, str) and not value.startswith(UNKNOWN)


class Calls:
    def __init__(self, shell: "Shell") -> None:
        self.shell = shell
        self.effects = shell.effects
        # Since the last write: lines in replacements, and in any string literal.
        self.replaced_lines = self.literal_lines = 0

    def is_function(self, name: str) -> bool:
        return name.partition(".")[0] in _MODULES or name.startswith("Path.")

    def function(self, name: str, values: list[Value], named: Named) -> Value:
        module, _, base = name.rpartition(".")
        first = values[0] if values else named.get("file") or named.get("files")
        if base == "open" and module != "os":
            return self._open(first, values[1:], named)
        if base in ("Path", "PurePath", "PosixPath") or name == "os.path.join":
            return posixpath.join(*map(text, values)) if values else "."
        if base in _SAME_PATH:
            return first
        if module == "tempfile":
            return f"/tmp/tmp{self.effects.budget}"
        if module == "fileinput":
            for path in first if isinstance(first, list) else [first]:
                if "True" in (named.get("inplace"), *values[1:2]):
                    self._write(path, "edit")
        elif module in ("os", "subprocess") and base in _SPAWNS:
            self._spawn(first, named)
        elif module in ("os", "shutil") and base in _ON_PATHS:
            self._write(first, _ON_PATHS[base])
        elif module in ("os", "shutil") and base in _TRANSFERS and len(values) > 1:
            self.shell.call([_TRANSFERS[base], text(first), text(values[1])], NOTHING)
        elif name in ("os.getenv", "os.environ.get"):
            return self.shell.variables.get(text(first))
        elif name == "os.chdir":
            self.shell.call(["cd", text(first)], NOTHING)
        elif name == "os.path.dirname":
            return posixpath.dirname(text(first)) or ("." if is_known(first) else None)
        elif name == "os.walk":
            return [[posixpath.join(text(first), "**"), None, None]]
        elif name in ("re.sub", "re.subn") and len(values) > 1:
            self.replaced_lines += count_lines(text(values[1]))
        elif name == "enumerate" and isinstance(first, list):
            return [[None, item] for item in first]
        elif base in ("glob", "iglob"):
            return [first]
        return {"getcwd": ".", "cwd": ".", "home": HOME}.get(base)

    def method(self, owner: Value, name: str, values: list[Value], named: Named) -> Value:
        first = values[0] if values else None
        if isinstance(owner, _Handle):
            if name in ("write", "writelines"):
                self._fill(owner, first)
            return None
        if isinstance(owner, dict):
            return [[key, item] for key, item in owner.items()] if name == "items" else None
        if not isinstance(owner, str):
            return None
        match name:
            case "open":
                return self._open(owner, values, named)
            case "read_text" | "read_bytes":
                self._read(owner)
            case "write_text" | "write_bytes":
                self._fill(self._write(owner, "output"), first)
            case "replace" if len(values) > 1:
                self.replaced_lines += changed_lines(text(first), text(values[1]))
            case "rename" | "replace" if is_known(owner) and is_known(first):
                self.shell.call(["mv", owner, text(first)], NOTHING)
            case "unlink" | "mkdir" | "touch":
                self._write(owner, _ON_PATHS[name])
            case "joinpath":
                return posixpath.join(owner, *map(text, values))
            case "with_suffix":
                return posixpath.splitext(owner)[0] + text(first)
            case "with_name":
                return posixpath.join(posixpath.dirname(owner), text(first))
            case "glob" | "rglob":
                return [posixpath.join(owner, text(first))]
            case "format":
                return owner.replace("{}", text(first), 1)
        return owner if name in _SAME_PATH else None

    def _open(self, path: Value, rest: list[Value], named: Named) -> Value:
        mode = rest[0] if rest else named.get("mode")
        letters = text(mode) if is_known(mode) else "r"
        if "r" in letters:
            self._read(path)
        if not set(letters) & set("wax+"):
            return None
        return self._write(path, "append" if "a" in letters else "output")

    def _read(self, path: Value) -> None:
        if NAMELESS not in text(path):  # Two of these need not be one file.
            self.effects.read(self.shell.path(text(path)))

    def _write(self, path: Value, kind: Kind) -> _Handle | None:
        index = len(self.effects.writes)
        handle = _Handle(text(path), index, self._take_lines())
        lines = max(handle.lines, 1) if kind in ("edit", "output", "append") else 0
        self.effects.add(self.shell.path(handle.path), kind, lines)
        return handle if len(self.effects.writes) > index else None

    def _take_lines(self) -> int:
        lines = self.replaced_lines or self.literal_lines
        self.replaced_lines = self.literal_lines = 0
        return lines

    def _fill(self, handle: _Handle | None, content: Value) -> None:
        if handle is None:
            return
        write = self.effects.writes[handle.index]
        handle.lines += self._take_lines()
        write = write._replace(lines=max(handle.lines, 1))
        # Text that the code spells out makes the file the agent's writing, not mere output.
        if is_known(content) and write.kind != "edit":
            whole = (write.content or "") + text(content)
            self.effects.spend(len(text(content)) + len(whole) // 64)
            kind: Kind = "append" if write.kind == "append" else "write"
            write = write._replace(kind=kind, content=whole, lines=count_lines(whole))
            self.effects.contents[write.path] = whole
            self.effects.generated.add(write.path)
        self.effects.writes[handle.index] = write

    def _spawn(self, command: Value, named: Named) -> None:
        shell = self.shell.subshell()
        if named.get("cwd"):
            shell.cwd = shell.path(text(named["cwd"]))
        stdin = Stream(text(named["input"])) if is_known(named.get("input")) else NOTHING
        if isinstance(command, list):
            shell.call(list(map(text, command)), stdin)
        elif is_known(command):
            shell.run(text(command), stdin)
