"""What we know of each program. The `programs` setting adds to this table."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from agentttc.settings import Settings

Role = Literal[
    "nothing",
    "read",  # Prints its files, or its input, perhaps changed.
    "edit",  # Changes its files in place; with the wrong options, only reads them.
    "tee",  # Writes its input to its files.
    "copy",
    "move",
    "delete",
    "touch",
    "mkdir",
    "restore",
    "patch",  # Applies the patch on its input or in its files.
    "wrap",  # Runs the command in its arguments.
    "shell",
    "python",
]


class Program(Settings):
    does: Role
    """What the program does to the files that it is given."""
    only_with: tuple[str, ...] = ()
    """It writes only if one of these options is given."""
    unless: tuple[str, ...] = ()
    """It does not write if one of these is given."""
    valued: tuple[str, ...] = ()
    """Options that take a value."""
    suffixed: tuple[str, ...] = ()
    """Options whose value, if any, is attached, as in `sed -i.bak`."""
    script: tuple[str, ...] = ()
    """Options that give a script or pattern, in place of the operands that `skip` counts."""
    skip: int = 0
    """How many operands come before the files, or before the wrapped command."""


class Arguments(NamedTuple):
    options: dict[str, list[str]]
    operands: list[str]
    script: str
    writes: bool

    def value(self, *names: str) -> str:
        return next((self.options[name][-1] for name in names if name in self.options), "")


def _known(names: str, does: Role, skip: int = 0, **options: str) -> dict[str, Program]:
    fields = {name: value.split() for name, value in options.items()}
    program = Program.model_validate({"does": does, "skip": skip, **fields})
    return dict.fromkeys(names.split(", "), program)


_CHECKS = "--check --check-only --diff --version --help -h"
_IN_PLACE = "-i --in-place"

PROGRAMS: Mapping[str, Program] = {
    **_known("cat, tac, nl, less, more, bat, wc, uniq, paste, column, diff, cmp", "read"),
    **_known("head, tail, cut, sort, expand, unexpand", "read", valued="-n -c -d -f -k -t"),
    **_known("tr", "read", skip=2),
    **_known("jq", "read", skip=1),
    **_known(
        "grep, egrep, fgrep, rg, ag, ack, git grep",
        "read",
        skip=1,
        script="-e -f --regexp",
        valued="-A -B -C -m -g -t --include --exclude --exclude-dir --glob --type",
    ),
    **_known(
        "sed, gsed",
        "edit",
        skip=1,
        only_with=_IN_PLACE,
        script="-e -f --expression --file",
        suffixed="-i",
    ),
    **_known(
        "perl, ruby",
        "edit",
        skip=1,
        only_with="-i",
        script="-e -E",
        suffixed="-i -M -m -I -F -C -r",
    ),
    **_known("awk, gawk, mawk", "edit", skip=1, only_with="-i", script="-f -e", valued="-i -v -F"),
    **_known("node, php", "read", skip=1, script="-e -r --eval"),
    **_known("ed, red", "edit", valued="-p"),
    **_known("ex, vi, vim, nvim", "edit", script="-c --cmd", valued="-u -S", unless="-R"),
    **_known("sd, rpl", "edit", skip=2, unless="-p --preview"),
    **_known("yq", "edit", skip=1, only_with="-i --inplace"),
    **_known("truncate", "edit", valued="-s --size"),
    **_known("dos2unix, unix2dos, pyupgrade", "edit"),
    **_known("black, isort, rustfmt, ruff format", "edit", unless=f"{_CHECKS} -c", valued="-l"),
    **_known("ruff, ruff check, eslint", "edit", only_with="--fix", valued="--select --ignore"),
    **_known("autopep8, autoflake, yapf, docformatter, clang-format", "edit", only_with=_IN_PLACE),
    **_known("2to3, gofmt, goimports, prettier", "edit", only_with="-w --write", valued="-f"),
    **_known("str_replace_editor view", "read", valued="--view_range"),
    **_known(
        "str_replace_editor str_replace, str_replace_editor insert",
        "edit",
        script="--new_str",
        valued="--old_str --insert_line",
    ),
    **_known("str_replace_editor create", "tee", script="--file_text"),
    **_known("tee, sponge", "tee"),
    **_known("cp, ln, rsync, install", "copy", valued="-t -m --target-directory --exclude"),
    **_known("mv, git mv", "move", valued="-t --target-directory"),
    **_known("rm, unlink, git rm", "delete", unless="--cached"),
    **_known("touch", "touch", valued="-d -r -t"),
    **_known("mkdir, sphinx-quickstart", "mkdir", valued="-m -a -v"),
    **_known("django-admin startproject, django-admin startapp", "mkdir"),
    **_known("git clone", "mkdir", skip=1, valued="-b --branch --depth"),
    **_known("git checkout, git restore", "restore", valued="-b -B -s --source"),
    **_known(
        "patch",
        "patch",
        unless="--dry-run -R --reverse",
        valued="-p -i -d -o -F -r -z --input --directory --strip",
    ),
    **_known("git apply, git am", "patch", unless="--check --stat -R --reverse", valued="-p -C"),
    **_known("apply_patch, applypatch, apply-patch", "patch"),
    **_known("sudo, env, nice, stdbuf", "wrap", valued="-u -n"),
    **_known("time, nohup, command, builtin, exec, npx, uvx, busybox, xvfb-run", "wrap"),
    **_known("timeout, flock", "wrap", skip=1, valued="-k -s"),
    **_known(
        "conda run, mamba run, micromamba run, uv run, poetry run, pipenv run",
        "wrap",
        valued="-n -p --name --prefix --with --python",
    ),
    **_known("sh, bash, zsh, dash, ksh, source, .", "shell", script="-c", valued="-o"),
    **_known("python, pypy, ipython, py", "python", script="-c", valued="-m -W -X"),
}

_STOPS_AT_OPERAND = ("wrap", "shell", "python")
_VERSION = re.compile(r"(?<=[a-z])[23](\.\d+)?$")


def look_up(
    table: Mapping[str, Program], words: Sequence[str]
) -> tuple[str, Program | None, Sequence[str]]:
    """The name and entry of the program that `words` run, and its arguments."""
    name = words[0].rpartition("/")[2]
    if len(words) > 1 and (subcommand := f"{name} {words[1]}") in table:
        return subcommand, table[subcommand], words[2:]
    if name not in table:
        name = _VERSION.sub("", name)
    return name, table.get(name), words[1:]


def split(program: Program, words: Sequence[str]) -> Arguments:
    """Tell options from operands, as getopt does, but with no need to know every option."""
    options: dict[str, list[str]] = {}
    operands: list[str] = []
    valued = program.valued + program.script
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            takes_next = name in valued and not equals
            options.setdefault(name, []).append(next(rest, "") if takes_next else value)
        elif "-n" in valued and word[:1] == "-" and word[1:].isdecimal():  # As in `head -20`.
            options.setdefault("-n", []).append(word[1:])
        elif word.startswith("-") and word != "-":
            for end, letter in enumerate(word[1:], 2):
                values = options.setdefault(name := f"-{letter}", [])
                if name in valued or name in program.suffixed:
                    values.append(word[end:] or (next(rest, "") if name in valued else ""))
                    break
                values.append("")
            if program.does == "python" and options.keys() & {"-c", "-m"}:
                operands += rest
        elif word:
            operands.append(word)
            if program.does in _STOPS_AT_OPERAND:
                operands += rest
    script = [value for name in program.script for value in options.get(name, ())]
    if not script:
        script, operands = operands[: program.skip], operands[program.skip :]
    allowed = not program.only_with or not options.keys().isdisjoint(program.only_with)
    writes = allowed and options.keys().isdisjoint(program.unless)
    return Arguments(options, operands, "\n".join(script), writes)
