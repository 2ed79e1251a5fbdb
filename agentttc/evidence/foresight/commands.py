"""What one simple command does to the tree. A file that it may change otherwise is lost."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from agentttc.evidence.foresight import gaps
from agentttc.evidence.foresight.gaps import MURKY, UnforeseeableError
from agentttc.evidence.foresight.portable.operations import EditError, Operation, lines_of
from agentttc.evidence.foresight.portable.patches import is_envelope, read_diff, read_patch
from agentttc.evidence.foresight.python import follow_python
from agentttc.evidence.foresight.sed import run_sed
from agentttc.trigger.parse import Effects, commands, scripts
from agentttc.trigger.parse.programs import Arguments, look_up, split
from agentttc.trigger.parse.shell import Shell
from agentttc.trigger.parse.streams import NOTHING, Stream, join, read_file

if TYPE_CHECKING:
    from agentttc.evidence.foresight.shell import ExactShell

_OUTPUT = Stream(None, "output")
# The trigger's reading of these is exact, given no other options than those listed.
_EXACT = {
    **dict.fromkeys(("cd", "pushd", "popd", "pwd", "mktemp", "true", ":", "sponge", "unlink"), ""),
    **dict.fromkeys(("cp", "mv", "git mv"), "-f -p -v -a"),
    **dict.fromkeys(("rm", "git rm"), "-f -r -R -v -q --force --recursive"),
    "cat": "",
    "touch": "",
    "tee": "-a --append",
    "mkdir": "-p",
    "base64": "-d --decode",
}
_SCRIPTS = (".py", ".sh", ".diff", ".patch")
_PLAIN_ESCAPES = re.compile(r"(?:[^\\]|\\[nt\\])*")
_PLAIN_FORMAT = re.compile(r"(?:[^%\\]|%[s%]|\\[nt\\'\"])*")
_HUNK_SIZES = re.compile(r"^@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@", re.MULTILINE)
_PATCH_OPTIONS = {
    *("-p", "--strip", "-i", "--input", "-d", "--directory", "-s", "--silent", "-f", "-t", "-N"),
    *("--batch", "--forward", "-u", "-b", "-v", "--verbose", "--no-backup-if-mismatch"),
    *("--whitespace", "--index", "--recount", "--unidiff-zero"),
}


def call(shell: "ExactShell", words: Sequence[str], stdin: Stream) -> Stream:
    name, program, rest = look_up(shell.programs, words)
    effects = shell.effects
    earlier = dict(effects.tree.after)
    try:
        if any(MURKY in word for word in words) and name not in ("echo", "printf"):
            raise UnforeseeableError
        if name in ("exit", "return", "false", "set"):
            return _control(shell, name, rest)
        if _is_exact(name, rest) or (program and program.does == "wrap"):
            return commands.call(shell, words, stdin)
        if program and (follow := _FOLLOWERS.get(name) or _FOLLOWERS.get(program.does)):
            return follow(shell, name, split(program, rest), stdin)
        if "/" in words[0] and (runner := _runner(shell, words[0])):
            return shell.call([runner, *words], stdin)
        raise UnforeseeableError
    except EditError as error:
        effects.succeeded = False
        error.sure &= not effects.conditional
        # A check that fails after an edit says nothing against the edit.
        if (program and program.does == "patch") or _ask_trigger(shell, words, stdin)[0]:
            effects.tree.fail(error)
        return NOTHING
    except UnforeseeableError:
        effects.tree.after = earlier
        return _estimate(shell, words, stdin)


def _estimate(shell: "ExactShell", words: Sequence[str], stdin: Stream) -> Stream:
    paths, stdout = _ask_trigger(shell, words, stdin)
    for path in paths:
        shell.effects.put(path, MURKY)
    shell.effects.succeeded = True if words[0] == "chmod" else None
    return NOTHING if stdout == NOTHING and words[0] != "echo" else _OUTPUT


def _ask_trigger(
    shell: "ExactShell", words: Sequence[str], stdin: Stream
) -> tuple[list[str], Stream]:
    """The files that the command may write, and its output."""
    tree, paths = shell.effects.tree, [shell.path(word) for word in words]
    saved = {path: tree.read(path) for path in paths if path.endswith(_SCRIPTS) or tree.wrote(path)}
    rough = Effects(contents={k: v for k, v in saved.items() if not gaps.is_partial(v)})
    rough.budget = shell.effects.budget
    spelt = [word.replace(MURKY, "$unknown") for word in words]
    stdout = Shell(rough, shell.programs, shell.cwd).call(spelt, stdin)
    shell.effects.budget = rough.budget
    return [write.path for write in rough.writes if write.kind != "mkdir"], stdout


def _is_exact(name: str, words: Sequence[str]) -> bool:
    if name == "echo":
        escapes = words and re.fullmatch(r"-[nE]*e[neE]*", words[0])
        return not escapes or all(map(_PLAIN_ESCAPES.fullmatch, words))
    if name == "printf":
        template = "".join(words[words[:1] == ["--"] :][:1])
        return template != "-v" and bool(_PLAIN_FORMAT.fullmatch(template))
    if name not in _EXACT:
        return False
    flags = [word for word in words if word.startswith("-") and word not in ("-", "--")]
    options = {o for f in flags for o in ([f] if f[1] == "-" else [f"-{c}" for c in f[1:]])}
    return options <= set(_EXACT[name].split())


def _control(shell: "ExactShell", name: str, words: Sequence[str]) -> Stream:
    effects = shell.effects
    if name == "false":
        effects.succeeded = False
    elif name == "set":
        effects.exits_on_error |= any(re.match(r"-\w*e", word) for word in words)
    elif not (effects.conditional or effects.waiting):
        effects.exited = True
    return NOTHING


def _runner(shell: "ExactShell", word: str) -> str | None:
    language = scripts.language(word, shell.effects.read(shell.path(word)) or "")
    return {"python": "python", "shell": "bash"}.get(language or "")


def exactly(stream: Stream) -> str:
    if stream.text is None or gaps.is_partial(stream.text):
        raise UnforeseeableError
    return stream.text


def _code(shell: "ExactShell", arguments: Arguments, stdin: Stream) -> tuple[str, list[str]]:
    """An interpreter's program, and the name and arguments that the program sees."""
    words = arguments.operands
    if "-m" in arguments.options or "-n" in arguments.options:
        raise UnforeseeableError
    if arguments.script:
        return arguments.script, ["-c", *words]
    if words[:1] in ([], ["-"], ["/dev/stdin"]):
        return exactly(stdin), words or ["-"]
    return exactly(read_file(shell, words[0])), words


def _shell(shell: "ExactShell", name: str, arguments: Arguments, stdin: Stream) -> Stream:
    code, words = _code(shell, arguments, stdin)
    if name in ("source", "."):
        return shell.run(code)
    outer, shell.effects.exits_on_error = shell.effects.exits_on_error, "-e" in arguments.options
    stdout = shell.subshell(words[1 + bool(arguments.script) :]).run(code)
    shell.effects.exits_on_error = outer
    return stdout


def _python(shell: "ExactShell", name: str, arguments: Arguments, stdin: Stream) -> Stream:
    follow_python(shell, _code(shell, arguments, stdin)[0])
    return _OUTPUT


def _patch(shell: "ExactShell", name: str, arguments: Arguments, stdin: Stream) -> Stream:
    if not arguments.options.keys() <= _PATCH_OPTIONS:
        raise UnforeseeableError
    files, target = list(arguments.operands), ""
    if name == "patch":
        target, *files = files or [""]
        files += filter(None, [arguments.value("-i", "--input")])
    if files and is_envelope(files[0]):
        stdin = Stream(files[0])
    elif files and files[0] not in ("-", "/dev/stdin"):
        stdin = read_file(shell, files[0])
    text = exactly(stdin)
    if name in ("patch", "git apply"):
        operations = _strict_diff(text, name, arguments)
    else:
        operations = read_patch(text)
    if target:
        operations = [operation._replace(path=target) for operation in operations]
    failures = len(shell.effects.tree.failures)
    perform(shell, operations, arguments.value("-d", "--directory"))
    if name == "patch" and len(shell.effects.tree.failures) > failures:
        shell.effects.tree.failures[-1].sure = False  # It applies those hunks that it can.
    return _OUTPUT


def _strict_diff(text: str, name: str, arguments: Arguments) -> list[Operation]:
    """These programs go by a hunk's header, so a miscounted one does something else."""
    strip = arguments.value("-p", "--strip")
    level = int(strip) if strip.isdecimal() else 1 if name == "git apply" else None
    operations = [] if is_envelope(text) else read_diff(text, level, 2 * (name == "patch"))
    hunks = [hunk for operation in operations for hunk in operation.hunks]
    headers = {(int(old or 1), int(new or 1)) for old, new in _HUNK_SIZES.findall(text)}
    counted = all((len(hunk.side("-")), len(hunk.side("+"))) in headers for hunk in hunks)
    if not operations or not (counted or "--recount" in arguments.options):
        raise UnforeseeableError
    return operations


def _editor(shell: "ExactShell", name: str, arguments: Arguments, stdin: Stream) -> Stream:
    path, line = "".join(arguments.operands[:1]), arguments.value("--insert_line")
    if name.endswith("create"):
        operation = Operation("write", path, arguments.script)
    elif line.isdecimal():
        operation = Operation("insert", path, arguments.script, number=int(line))
    elif old := arguments.value("--old_str"):
        operation = Operation("replace", path, arguments.script, old)
    else:
        raise UnforeseeableError
    perform(shell, [operation])
    return _OUTPUT


def perform(shell: "ExactShell", operations: Sequence[Operation], folder: str = "") -> None:
    effects = shell.effects
    if effects.conditional:
        raise UnforeseeableError
    effects.tree.assumed |= effects.waiting
    effects.succeeded = effects.tree.perform(operations, posixpath.join(shell.cwd, folder))


def _truncate(shell: "ExactShell", name: str, arguments: Arguments, stdin: Stream) -> Stream:
    if arguments.value("-s", "--size") != "0":
        raise UnforeseeableError
    perform(shell, [Operation("write", word) for word in arguments.operands])
    return NOTHING


def _slice(shell: "ExactShell", name: str, arguments: Arguments, stdin: Stream) -> Stream:
    """`head` and `tail`, with which agents splice files."""
    count = arguments.value("-n") or "10"
    if arguments.options.keys() - {"-n"} or len(arguments.operands) > 1:
        raise UnforeseeableError
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", count):
        raise UnforeseeableError
    from_start = (name == "head" and count[0] != "-") or (name == "tail" and count[0] == "+")
    number = abs(int(count))
    for word in arguments.operands if from_start else ():
        shell.effects.tree.pad(shell.path(word), number)
    text = join([read_file(shell, word) for word in arguments.operands] or [stdin]).text
    if text is None or (gaps.is_partial(text) and not (from_start and arguments.operands)):
        raise UnforeseeableError
    lines = lines_of(text)
    cut = max(0, number - (name == "tail") if from_start else len(lines) - number)
    return Stream("".join(lines[:cut] if name == "head" else lines[cut:]))


_FOLLOWERS: Mapping[str, Callable[["ExactShell", str, Arguments, Stream], Stream]] = {
    "shell": _shell,
    "python": _python,
    "patch": _patch,
    **dict.fromkeys(("sed", "gsed"), run_sed),
    "truncate": _truncate,
    **dict.fromkeys(("head", "tail"), _slice),
    **{f"str_replace_editor {verb}": _editor for verb in ("create", "insert", "str_replace")},
}
