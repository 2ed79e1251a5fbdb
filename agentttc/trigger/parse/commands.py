"""What one simple command does, by its entry in the table of programs."""

import posixpath
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from agentttc.trigger.parse import builtins, scripts
from agentttc.trigger.parse.effects import UNKNOWN, Input, Kind
from agentttc.trigger.parse.patches import apply_patch
from agentttc.trigger.parse.programs import Arguments, look_up, split
from agentttc.trigger.parse.python import run_python
from agentttc.trigger.parse.streams import NOTHING, Stream, join, read_file, save

if TYPE_CHECKING:
    from agentttc.trigger.parse.shell import Shell

_ASSIGNMENT = re.compile(r"\w+=")
_LINE_EDITORS = frozenset({"ed", "red", "ex", "vi", "vim", "nvim"})
_SAVES = re.compile(r"(?:^|[|+:])[ \t]*(?:wq?a?|xa?|update)!?(?:[ \t|]|$)", re.MULTILINE)
_LISTS_FILES = frozenset({"-l", "--files-with-matches"})


class _Call(NamedTuple):
    shell: "Shell"
    name: str
    arguments: Arguments
    stdin: Stream


def call(shell: "Shell", words: Sequence[str], stdin: Stream) -> Stream:
    name, program, rest = look_up(shell.programs, words)
    shell.effects.programs.add(name)
    if program is None:
        if builtin := builtins.BUILTINS.get(name):
            return builtin(shell, rest, stdin)
        if "/" in words[0] and (text := shell.effects.contents.get(path := shell.path(words[0]))):
            run_file(shell, path, text, rest)
        return Stream(None, "output")
    arguments = split(program, rest)
    this = _Call(shell, name, arguments, stdin)
    match program.does:
        case "edit" if arguments.writes:
            return _edit(this)
        case "read" | "edit":
            return _read(this)
        case "wrap":
            operands = arguments.operands
            start = next((i for i, word in enumerate(operands) if not _ASSIGNMENT.match(word)), 0)
            return shell.call(operands[start:], stdin)
        case "shell" | "python":
            return _interpret(this, python=program.does == "python")
        case "patch":
            _patch(this)
        case "tee" if arguments.writes:
            append = not arguments.options.keys().isdisjoint(("-a", "--append"))
            stdin = Stream(arguments.script) if arguments.script else stdin
            for word in arguments.operands:
                save(shell, shell.path(word), stdin, append)
            return stdin
        case "copy" | "move" if arguments.writes:
            _transfer(this, program.does)
        case "delete" | "touch" | "mkdir" | "restore" if arguments.writes:
            for word in arguments.operands:
                shell.effects.add(shell.path(word), program.does)
    return NOTHING


def run_file(shell: "Shell", path: str, text: str, arguments: Sequence[str] = ()) -> None:
    """Run a script or patch by what its name or first line says that it is."""
    with shell.effects.running(path):
        match scripts.language(path, text):
            case "python":
                run_python(shell.subshell(), text, [path, *arguments])
            case "shell":
                shell.subshell(arguments).run(text)
            case "patch":
                apply_patch(shell.effects, shell.cwd, text)
            case "other":
                scripts.run_other(shell.effects, shell.cwd, text)


def _read(this: _Call) -> Stream:
    shell, name, arguments, stdin = this
    if name in scripts.OTHER_INTERPRETERS:
        scripts.run_other(shell.effects, shell.cwd, arguments.script or stdin.text or "")
    if ("grep" in name or name == "rg") and not _LISTS_FILES.isdisjoint(arguments.options):
        return builtins.listing(arguments.operands, f"{UNKNOWN}file")
    inputs = [stdin if word == "-" else read_file(shell, word) for word in arguments.operands]
    stream = join(inputs) if inputs else stdin
    if name == "cat":
        return stream
    if name in ("diff", "cmp", "wc") or stream.kind == "output":
        return Stream(None, "output")
    if name in ("head", "tail", "sort", "uniq") and stream.kind == "names":
        return stream
    return Stream(None, lines=stream.lines + scripts.lines_changed(arguments.script))


def _edit(this: _Call) -> Stream:
    shell, name, arguments, stdin = this
    script, files = arguments.script, arguments.operands
    if name in _LINE_EDITORS:
        orders = [word for word in files if word.startswith("+")]
        files = [word for word in files if not word.startswith("+")]
        script = "\n".join([script, *orders, stdin.text or ""]).strip()
        if not (_SAVES.search(script) or stdin.text is None):
            return _read(this)
    lines = scripts.lines_changed(script)
    if included := re.search(r"\br (\S+)", script):  # sed's `r FILE`
        text = stdin.text if included[1] == "/dev/stdin" else read_file(shell, included[1]).text
        lines += (text or "").count("\n")
    for word in files:
        shell.effects.add(shell.path(word), "edit", max(lines, 1))
    return NOTHING


def _interpret(this: _Call, python: bool) -> Stream:
    shell, name, arguments, stdin = this
    code, words, path = arguments.script, arguments.operands, ""
    if module := arguments.value("-m") if python else "":
        return shell.call(["django-admin" if module == "django" else module, *words], stdin)
    if code:
        words = ["-c", *words] if python else words
    elif words[:1] in ([], ["-"], ["/dev/stdin"]) or "-s" in arguments.options:
        code, path, words = stdin.text or "", stdin.source, words or ["-"]
    elif words[0].endswith("manage.py"):
        return shell.call(["django-admin", *words[1:]], stdin)
    else:
        code = shell.effects.contents.get(path := shell.path(words[0])) or ""
    with shell.effects.running(path):
        if python:
            if not path:
                shell.effects.inputs.append(Input(name, code))
            run_python(shell.subshell(), code, words)
        elif code:
            return (shell if name in ("source", ".") else shell.subshell(words[1:])).run(code)
    return Stream(None, "output")


def _patch(this: _Call) -> None:
    shell, name, arguments, stream = this
    files, target = arguments.operands, ""
    if name == "patch":
        target, *files = files or [""]
        files += filter(None, [arguments.value("-i", "--input")])
    if files and "*** " in files[0]:
        stream = Stream(files[0])
    elif files and files[0] not in ("-", "/dev/stdin"):
        stream = read_file(shell, files[0])
    # A patch whose text we cannot see was decided by the step that wrote it.
    if stream.text and arguments.writes:
        cwd = shell.path(arguments.value("-d", "--directory")) or shell.cwd
        shell.effects.inputs.append(Input(name, stream.text, frozenset(arguments.options)))
        with shell.effects.running(stream.source):
            apply_patch(shell.effects, cwd, stream.text, target)


def _transfer(this: _Call, kind: Kind) -> None:
    shell, _, arguments, _ = this
    sources = list(arguments.operands)
    folder = arguments.value("-t", "--target-directory")
    if not folder and len(sources) < 2:
        return
    target = folder or sources.pop()
    for word in sources:
        stream = this.stdin if word == "/dev/stdin" else read_file(shell, word)
        name = posixpath.basename(word.rstrip("/"))
        loses_suffix = "." in name and not re.search(r"[.$]", posixpath.basename(target))
        into = folder or len(sources) > 1 or target.endswith(("/", ".")) or loses_suffix
        path = shell.path(posixpath.join(target, name) if into else target)
        if not stream.source:
            save(shell, path, stream)
        else:
            shell.effects.add(path, kind, content=stream.text, source=stream.source)
