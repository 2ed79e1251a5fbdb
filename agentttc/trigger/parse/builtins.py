"""Commands whose arguments have a grammar of their own."""

import base64
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from agentttc.trigger.parse.effects import HOME, UNKNOWN
from agentttc.trigger.parse.programs import Program, split
from agentttc.trigger.parse.streams import NOTHING, Stream, read_file, save
from agentttc.trigger.parse.words import unescape

if TYPE_CHECKING:
    from agentttc.trigger.parse.shell import Shell

Words = Sequence[str]

_XARGS = Program(does="wrap", valued=("-I", "-n", "-P", "-L", "-d", "-a", "-s"), suffixed=("-i",))
_GIT = Program(does="wrap", valued=("-C", "-c"))
_PLACEHOLDER = re.compile(r"%[-\d.]*[a-z%]")
_MAX_NAMES = 16


def listing(places: Words, name: str) -> Stream:
    """What a search for files called `name` prints."""
    found = (
        place if posixpath.splitext(place)[1] else posixpath.join(place, name)
        for place in places[:_MAX_NAMES] or ["."]
    )
    return Stream("\n".join(found), "names")


def _cd(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    target = words[-1] if words else HOME
    target = shell.variables.get("OLDPWD", "") if target == "-" else shell.path(target)
    shell.variables["OLDPWD"], shell.cwd = shell.cwd, target
    return NOTHING


def _pwd(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    return Stream(shell.cwd if shell.cwd.startswith("/") else ".", "names")


def _echo(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    flags = list(takewhile(re.compile(r"-[neE]+$").match, words))
    text = " ".join(words[len(flags) :])
    letters = "".join(flags)
    return Stream((unescape(text) if "e" in letters else text) + "\n" * ("n" not in letters))


def _printf(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    template, *values = (words[1:] if words[:1] == ["--"] else words) or [""]
    template = unescape(template)
    slots = sum(slot != "%%" for slot in _PLACEHOLDER.findall(template))
    rounds = max(1, -(-len(values) // slots)) if slots else 1
    shell.effects.spend(rounds * len(template))
    rest = iter(values)
    text = _PLACEHOLDER.sub(lambda m: "%" if m[0] == "%%" else next(rest, ""), template * rounds)
    return Stream(unescape(text) if "%b" in template else text)


def _read(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    if words and stdin.text is not None:
        whole = "-d" in words
        shell.variables[words[-1]] = stdin.text if whole else stdin.text.partition("\n")[0]
    return NOTHING


def _mktemp(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    return Stream(f"/tmp/tmp.{len(shell.variables)}", "names")


def _base64(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    try:
        if stdin.text and {"-d", "--decode"}.intersection(words):
            return Stream(base64.b64decode(stdin.text).decode())
    except ValueError:
        pass
    return Stream(None, "output")


def _dd(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    given = dict(word.partition("=")[::2] for word in words)
    stream = read_file(shell, given["if"]) if "if" in given else stdin
    save(shell, shell.path(given.get("of", "")), stream)
    return NOTHING if "of" in given else stream


def _find(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    places = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words))
    tests = zip(["", *words], words, words[1:], strict=False)
    wanted = (
        pattern.removeprefix("./")
        for before, test, pattern in tests
        if test in ("-name", "-iname") and before not in ("!", "-not")
    )
    found = listing(places, next(wanted, f"{UNKNOWN}file"))
    names = (found.text or "").split("\n")
    rest = iter(words)
    for word in rest:
        if word == "-delete":
            shell.call(["rm", *names], NOTHING)
        elif word in ("-exec", "-execdir", "-ok"):
            _for_each(shell, list(takewhile(lambda w: w not in (";", "+"), rest)), "{}", names)
    return found


def _xargs(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    arguments = split(_XARGS, words)
    names = [f"{UNKNOWN}file"] if stdin.text is None else stdin.text.split()
    if arguments.options.keys() & {"-I", "-i"}:
        _for_each(shell, arguments.operands, arguments.value("-I", "-i") or "{}", names)
        return Stream(None, "output")
    return shell.call([*(arguments.operands or ["echo"]), *names], NOTHING)


def _for_each(shell: "Shell", command: Words, placeholder: str, names: Words) -> None:
    for name in names[:_MAX_NAMES]:
        shell.effects.spend(sum(len(w) + w.count(placeholder) * len(name) for w in command))
        shell.call([word.replace(placeholder, name) for word in command], NOTHING)


def _git(shell: "Shell", words: Words, stdin: Stream) -> Stream:
    """Git's own options; the subcommands that write are in the table."""
    arguments = split(_GIT, words)
    if arguments.options:
        inner = shell.subshell()
        inner.cwd = shell.path(arguments.value("-C")) or shell.cwd
        return inner.call(["git", *arguments.operands], stdin)
    if words[:1] in (["show"], ["cat-file"]) and ":" in words[-1]:
        return Stream(None, "restore")
    if "--show-toplevel" in words:
        return _pwd(shell, words, stdin)
    return Stream(None, "output")


BUILTINS: Mapping[str, Callable[["Shell", Words, Stream], Stream]] = {
    "base64": _base64,
    "cd": _cd,
    "dd": _dd,
    "echo": _echo,
    "eval": lambda shell, words, stdin: shell.run(" ".join(words), stdin),
    "find": _find,
    "git": _git,
    "mktemp": _mktemp,
    "popd": lambda shell, words, stdin: _cd(shell, ["-"], stdin),
    "printf": _printf,
    "pushd": _cd,
    "pwd": _pwd,
    "read": _read,
    "xargs": _xargs,
    **dict.fromkeys((":", "true", "false", "set", "test"), lambda shell, words, stdin: NOTHING),
}
