"""Stand-ins for the builtins and the standard library, on the tree of files in memory."""

import posixpath
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from agentttc.evidence.foresight import gaps
from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.evidence.foresight.patterns import compiled, likely_text
from agentttc.evidence.foresight.portable.operations import EditError, lines_of
from agentttc.evidence.foresight.python import values
from agentttc.evidence.foresight.python.values import FilePath, PartialText, storable, text_of

if TYPE_CHECKING:
    from agentttc.evidence.foresight.shell import ExactShell

# These have the same values in `re` and in `regex`.
FLAGS = {
    f"re.{name}": int(re.RegexFlag[name])
    for name in ("I", "IGNORECASE", "M", "MULTILINE", "S", "DOTALL", "X", "VERBOSE")
}
_PURE: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (len, range, bool)},
    "str": text_of,
    "re.escape": re.escape,
    "textwrap.dedent": textwrap.dedent,
    "pathlib.Path": lambda *parts: FilePath(posixpath.join(*map(text_of, parts))),
    "os.path.join": lambda *parts: posixpath.join(*map(text_of, parts)),
}
_OVER_ITEMS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (any, all, list, tuple)},
    "enumerate": lambda items, start=0: list(map(storable, enumerate(items, start))),
    "reversed": lambda items: list(reversed(items)),
    "next": lambda items, *default: next(iter(items), *default),
}


class ScriptExit(Exception):
    """The script ends well before its last line."""


@dataclass
class OpenFile:
    path: str
    text: str | None
    """What is left to read; None if the file is open for writing."""
    written: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Regex:
    pattern: str
    flags: int = 0


@dataclass(frozen=True)
class RegexMatch:
    match: Any


class Library:
    def __init__(self, shell: "ExactShell", last_line: int) -> None:
        self._shell, self._last_line = shell, last_line
        self._spend = shell.effects.spend
        self._writing: list[OpenFile] = []
        self.partial: dict[str, str] = {}
        """The files that were read with gaps, and their texts then."""

    def call(self, name: str, args: list[Any], named: dict[str, Any]) -> Any:
        if name in _PURE:
            self._spend(0 if name == "len" else 16 * sum(map(values.weight, args)))
            return _PURE[name](*args, **named)
        if name in _OVER_ITEMS:
            return _OVER_ITEMS[name](self.items(args[0]), *args[1:], **named)
        match name, args:
            case "open" | "io.open", _:
                return self._open(*args, **named)
            case "min" | "max", [int(), int()] if not named:
                return min(args) if name == "min" else max(args)
            case "os.path.exists" | "os.path.isfile", [path]:
                return self._shell.effects.tree.read(self._path(path)) is not None
            case "sys.exit" | "exit" | "quit", [] | [0 | None]:
                raise ScriptExit
            case "sys.exit" | "exit" | "quit", _:
                raise EditError("its script exits with an error")
            case "re.compile", _:
                return Regex(*args, **named)
            case "re.sub" | "re.subn" | "re.search" | "re.match", [pattern, *rest]:
                takes = 3 if "sub" in name else 1
                flags = named.pop("flags", rest[takes] if rest[takes:] else 0)
                regex = pattern if isinstance(pattern, Regex) else Regex(pattern, flags)
                return self.call_method(regex, name[3:], rest[:takes], named)
        raise UnforeseeableError

    def call_method(self, owner: Any, name: str, args: list[Any], named: dict[str, Any]) -> Any:
        match owner, name:
            case FilePath(), "open":
                return self._open(owner, *args, **named)
            case FilePath(), "read_text":
                return self._open(owner, **named).text
            case FilePath(), "write_text":
                return self._write(self._open(owner, "w", **named), args[:1])
            case FilePath(), "exists" | "is_file":
                return self.call("os.path.exists", [owner], {})
            case OpenFile(text=str(text)), "read" | "readlines" if not args:
                owner.text = ""
                return text if name == "read" else lines_of(text)
            case OpenFile(text=None), "write" | "writelines":
                return self._write(owner, args if name == "write" else list(self.items(*args)))
            case OpenFile(), "close" | "flush":
                return None
            case Regex(), "sub" | "subn":
                result = self._substitute(owner, *args, **named)
                return result if name == "subn" else result[0]
            case Regex(), "search" | "match":
                return self._search(owner, name == "match", *args, **named)
            case RegexMatch(), "group" | "groups" | "start" | "end" | "span" if len(args) < 2:
                return getattr(owner.match, name)(*args)
        return values.call_method(owner, name, args, named, self._spend)

    def items(self, value: Any) -> Any:
        if isinstance(value, OpenFile):
            value = self.call_method(value, "readlines", [], {})
        return values.items_of(value, self._spend)

    def flush(self) -> None:
        for file in self._writing:
            if file.written:
                self._shell.effects.add(file.path, "append", content="".join(file.written))
                file.written = []

    def _path(self, path: object) -> str:
        return self._shell.path(text_of(path))

    def _open(
        self, file: object, mode: str = "r", encoding: str = "utf-8", newline: str | None = None
    ) -> OpenFile:
        path, effects = self._path(file), self._shell.effects
        if encoding.lower() not in ("utf-8", "utf8") or newline not in (None, "", "\n"):
            raise UnforeseeableError
        if mode not in ("r", "rt", "w", "wt", "a") or not path or path.startswith("/dev/"):
            raise UnforeseeableError
        self.flush()
        if mode[0] != "r":
            if mode != "a":
                effects.put(path, "")
            self._writing.append(OpenFile(path, None))
            return self._writing[-1]
        effects.tree.pad(path, self._last_line)
        if (text := effects.tree.read(path)) is None:
            raise EditError(f"there is no file {path}")
        self._spend(len(text))
        if newline is None and "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if gaps.is_partial(text):
            text = self.partial[path] = PartialText(text)
        return OpenFile(path, text)

    def _write(self, file: OpenFile, texts: list[str]) -> int:
        self._spend(size := sum(map(str.__len__, texts)))
        file.written += texts
        return size

    def _search(self, regex: Regex, at_start: bool, text: str) -> RegexMatch | None:
        found = self._shell.effects.matcher.search(_compiled(regex), text)
        if not found and isinstance(text, PartialText):
            raise UnforeseeableError
        return RegexMatch(found) if found and not (at_start and found.start()) else None

    def _substitute(self, regex: Regex, repl: Any, string: str, count: int = 0) -> tuple[str, int]:
        pieces: list[str] = []
        copied = 0
        matches = self._shell.effects.matcher.matches(_compiled(regex), string)
        for found in islice(matches, count or None):
            if gaps.is_partial(found[0]):
                raise UnforeseeableError
            if isinstance(repl, partial):
                new = repl(RegexMatch(found))
            else:
                self._spend(len(repl) + repl.count("\\") * len(found[0]))
                new = found.expand(_checked(repl))
            self._spend(len(new) + 16)
            pieces += string[copied : found.start()], new
            copied = found.end()
        text = "".join(pieces) + string[copied:]
        if not isinstance(string, PartialText):
            return text, len(pieces) // 2
        if not pieces:
            new = re.sub(r"\\(?:\d|g<\w+>)", "", _checked(text_of(repl))).replace("\\n", "\n")
            text = gaps.with_guess(text, likely_text(regex.pattern), new)
        return PartialText(text), len(pieces) // 2 or 1


def _compiled(regex: Regex) -> Any:
    if regex.flags & ~(re.I | re.M | re.S | re.X).value:
        raise UnforeseeableError
    return compiled(regex.pattern, regex.flags)


def _checked(template: str) -> str:
    """`re` refuses these escapes in a replacement, and `regex` takes some of them."""
    if re.search(r"\\[c-eh-mo-qsuw-zA-Z]", template.replace("\\\\", "")):
        raise EditError("its replacement has a bad escape")
    return template
