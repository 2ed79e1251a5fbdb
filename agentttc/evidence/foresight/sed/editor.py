"""Applies a sed script to the text of files, which may be known only in part."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING

from agentttc.evidence.foresight import gaps
from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.evidence.foresight.patterns import compiled, likely_text
from agentttc.evidence.foresight.portable.operations import EditError
from agentttc.evidence.foresight.sed.parser import Address, Command, ScriptReader
from agentttc.evidence.foresight.sed.posix import Expression
from agentttc.trigger.parse.programs import Arguments
from agentttc.trigger.parse.streams import NOTHING, Stream

if TYPE_CHECKING:
    from agentttc.evidence.foresight.shell import ExactShell

_EXTENDED = {"-E", "-r", "--regexp-extended"}
_OPTIONS = {"-i", "--in-place", "-e", "--expression", "-n", *_EXTENDED}
_STEP_COST = 64


def run_sed(shell: "ExactShell", name: str, arguments: Arguments, stdin: Stream) -> Stream:
    options, tree = arguments.options.keys(), shell.effects.tree
    paths = list(map(shell.path, arguments.operands))
    if not options <= _OPTIONS or {"-e", "--expression"} <= options or "*" in "".join(paths):
        raise UnforeseeableError
    if not paths if arguments.writes else len(paths) > 1:
        raise UnforeseeableError
    commands = ScriptReader(arguments.script, not _EXTENDED.isdisjoint(options)).commands()
    for command in commands:
        if command.name == "r":
            piped = command.text == "/dev/stdin"
            included = stdin.text if piped else tree.read(shell.path(command.text))
            if included is None or gaps.is_partial(included) or included[-1:] not in "\n":
                raise UnforeseeableError
            command.text = included
    if arguments.writes and "-n" not in options and all(map(_is_idle, commands)):
        tree.failures.append(EditError("its old and new text are the same", not tree.unsure))
        return NOTHING  # sed succeeds all the same.
    for path in paths:
        tree.pad(path, max(map(_reach, commands), default=0))
    texts = [tree.read(path) for path in paths] or [stdin.text]
    for path, text in zip(paths or [""], texts, strict=True):
        if text is None:
            raise EditError(f"there is no file {path}") if path else UnforeseeableError
        edited = _Editor(shell, commands, text, "-n" in options).run()
        if not arguments.writes:
            return Stream(edited)
        gaps.require_rest(text, edited)
        if suffix := arguments.value("-i", "--in-place"):
            shell.effects.put(path + suffix, text)
        shell.effects.put(path, edited)
    return NOTHING


def _is_idle(command: Command) -> bool:
    if command.pattern is None or "p" in command.flags:
        return False
    old = command.pattern.spelt
    return old == command.pattern.required and command.replacement == (old,)


def _reach(command: Command) -> int:
    """The last line that the command addresses by number."""
    first, last = (each if isinstance(each, int) else 0 for each in (command.first, command.last))
    relative = isinstance(command.last, str) and command.last != "$"
    return max(first + (int(str(command.last)) if relative else 0), last)


class _Editor:
    """One pass over one text, as GNU sed makes it."""

    def __init__(self, shell: "ExactShell", commands: list[Command], text: str, quiet: bool):
        self._effects, self._commands, self._text, self._quiet = (
            shell.effects,
            commands,
            text,
            quiet,
        )
        self._lines = text.removesuffix("\n").split("\n") if text else []
        self._partial = gaps.is_partial(text)
        self._number = 0
        self._space = ""
        self._output: list[str] = []
        self._appended: list[str] = []
        # The length of the output when the text's last line, if it has no ending, was printed.
        self._unended = -1
        # By a command's index: the line at which its open range began.
        self._open = {index: 0 for index, each in enumerate(commands) if each.first == 0}
        self._begun = set(self._open)
        self._took_effect: set[int] = set()

    def run(self) -> str:
        starts = self._starts()
        while self._number < len(self._lines):
            if starts is not None and not self._open:
                skipped = self._lines[self._number : starts[bisect_left(starts, self._number)]]
                self._output += () if self._quiet else skipped
                self._number += len(skipped)
            self._space = self._read()
            if self._cycle() and not self._quiet:
                self._print()
            self._flush()
        text = "\n".join(self._output) + "\n" * (len(self._output) not in (0, self._unended))
        for index, command in enumerate(self._commands):
            if self._partial and index not in self._took_effect and (guess := _guess(command)):
                text = gaps.with_guess(text, *guess)
        return text

    def _starts(self) -> list[int] | None:
        """The indexes of the only lines at which a command may start; None if it may be any."""
        starts, index = {len(self._lines) - 1}, 0
        while index < len(self._commands):
            command = self._commands[index]
            address = command.first or command.pattern
            # A numbered range starts late if an earlier command takes its first line.
            is_late = index and isinstance(address, int) and command.last is not None
            if command.negated or address is None or is_late:
                return None
            if isinstance(address, Expression):
                starts.update(i for i, line in enumerate(self._lines) if address.required in line)
            elif isinstance(address, int):
                starts.add(min(address, len(self._lines)) - 1)
            index = max(command.end, index + 1)
        return sorted(starts)

    def _read(self) -> str:
        self._number += 1
        return self._lines[self._number - 1]

    def _print(self) -> None:
        self._output.append(self._space)
        if self._number == len(self._lines) and self._text[-1] != "\n":
            self._unended = len(self._output)

    def _flush(self) -> None:
        self._output += self._appended
        self._appended = []

    def _cycle(self) -> bool:
        """False if the line is deleted."""
        index = 0
        while index < len(self._commands):
            command = self._commands[index]
            self._effects.spend(_STEP_COST)
            if self._selects(index, command) == command.negated:
                index = max(command.end, index + 1)
                continue
            if command.name != "s" or self._substitute(command):
                self._took_effect.add(index)
            self._effects.spend(len(command.text) + len(self._space))
            match command.name:
                case "a" | "r" if command.text:
                    self._appended.append(command.text[:-1])
                case "i":
                    self._output.append(command.text[:-1])
                case "c" | "d":
                    if command.name == "c" and index not in self._open:
                        self._output.append(command.text[:-1])
                    return False
                case "p":
                    self._print()
                case "n" | "N":
                    if self._number == len(self._lines):
                        return True
                    if command.name == "n" and not self._quiet:
                        self._print()
                    self._flush()
                    self._space = f"{self._space}\n" * (command.name == "N") + self._read()
            index += 1
        return True

    def _selects(self, index: int, command: Command) -> bool:
        first, last, number = command.first, command.last, self._number
        if first is None or last is None:
            return first is None or self._is_at(first)
        if index not in self._open:
            if isinstance(first, int) and (index in self._begun or number < first):
                return False
            if not isinstance(first, int) and not self._is_at(first):
                return False
            self._begun.add(index)
            if isinstance(last, int) and number >= last:
                return number == last or self._is_at(first)
            self._open[index] = number
            if isinstance(last, Expression):
                return True
        if isinstance(last, Expression) and first != 0 and gaps.is_partial(self._space):
            raise UnforeseeableError  # The range may end at this line, or not.
        if isinstance(last, str) and last != "$":
            ends = number >= self._open[index] + int(last)
        else:
            ends = number >= last if isinstance(last, int) else self._is_at(last)
        if ends:
            del self._open[index]
        return not isinstance(last, int) or number <= last

    def _is_at(self, address: Address) -> bool:
        if not isinstance(address, Expression):
            return self._number == (len(self._lines) if address == "$" else address)
        if self._partial and gaps.is_partial(self._space):
            return False
        return bool(self._effects.matcher.search(compiled(address.translated), self._space))

    def _substitute(self, command: Command) -> bool:
        if not command.pattern or (self._partial and gaps.is_partial(self._space)):
            return False
        pattern = compiled(command.pattern.translated)
        pieces: list[str] = []
        skip, copied, last_end = int(re.sub(r"\D", "", command.flags) or 1) - 1, 0, -1
        for found in self._effects.matcher.matches(pattern, self._space):
            if found.end() == last_end:  # sed takes no empty match right after another match.
                continue
            last_end, skip = found.end(), skip - 1
            if skip < 0:
                new = _expanded(command.replacement, [found[0], *found.groups("")])
                self._effects.spend(len(new))
                pieces += self._space[copied : found.start()], new
                copied = found.end()
                if "g" not in command.flags:
                    break
        self._space = "".join(pieces) + self._space[copied:]
        if pieces and "p" in command.flags:
            self._print()
        return bool(pieces)


def _expanded(replacement: Sequence[str | int], groups: Sequence[str]) -> str:
    return "".join(groups[part] if isinstance(part, int) else part for part in replacement)


def _guess(command: Command) -> tuple[str, str] | None:
    """The old and new text of a command whose match must lie in the unknown lines."""
    sought = command.pattern or command.first
    if not isinstance(sought, Expression) or command.name not in "saicd":
        return None
    old = likely_text(sought.spelt)
    if command.name == "s":
        return old, _expanded(command.replacement, [old, *[""] * 9])
    old += "\n"
    return old, {"a": old + command.text, "i": command.text + old}.get(command.name, command.text)
