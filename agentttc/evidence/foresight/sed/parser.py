"""A sed script as a flat list of commands."""

import re
from dataclasses import dataclass

from agentttc.evidence.foresight.gaps import UnforeseeableError
from agentttc.evidence.foresight.patterns import compiled
from agentttc.evidence.foresight.portable.operations import EditError
from agentttc.evidence.foresight.sed.posix import BRACKET, Expression, translate

_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "f": "\f", "v": "\v"}
_UNSUPPORTED = "=:bDeFgGhHlPqQRtTvwWxyz"
_END = r"[ \t]*(?:[;\n]|\Z|(?=[}#]))"


# A line number, `$`, `+N` or a regular expression.
Address = int | str | Expression


@dataclass
class Command:
    name: str
    first: Address | None
    last: Address | None
    negated: bool
    text: str = ""
    """What `a`, `i` or `c` writes, or the file that `r` reads."""
    pattern: Expression | None = None
    replacement: tuple[str | int, ...] = ()
    """Text, and the numbers of groups."""
    flags: str = ""
    end: int = 0
    """For `{`, the index of the command after its block."""


class ScriptReader:
    def __init__(self, script: str, extended: bool) -> None:
        self._script, self._extended, self._at = script, extended, 0
        self._expressions: set[Expression] = set()

    def commands(self) -> list[Command]:
        commands: list[Command] = []
        blocks: list[Command] = []
        while self._take(r"(?:[\s;]|#.*)*") is not None and self._at < len(self._script):
            if self._take(rf"\}}{_END}"):
                if not blocks:
                    raise _refusal("an unexpected }")
                blocks.pop().end = len(commands)
                continue
            commands.append(command := self._command())
            if command.name == "{":
                blocks.append(command)
        if blocks:
            raise _refusal("an unmatched {")
        return commands

    def _take(self, pattern: str) -> str | None:
        found = re.compile(pattern).match(self._script, self._at)
        self._at = found.end() if found else self._at
        return found[0] if found else None

    def _command(self) -> Command:
        first, last = self._address(), None
        if first is not None and self._take(r"[ \t]*,[ \t]*"):
            last = self._take(r"\+[0-9]{1,9}") or self._address()
            if last is None:
                raise UnforeseeableError
        if first == 0 and not isinstance(last, Expression):
            raise UnforeseeableError
        negated = "!" in (self._take(r"[ \t]*!?[ \t]*") or "")
        command = Command(self._take(r"[\s\S]") or "?", first, last, negated)
        if command.name in "aic":
            command.text = self._text()
        elif command.name == "r":
            command.text = (self._take(".*") or "").lstrip()
        elif command.name == "s":
            self._substitution(command)
        elif command.name in _UNSUPPORTED + "~\\+":
            raise UnforeseeableError
        elif command.name != "{" and (command.name not in "dpnN" or self._take(_END) is None):
            raise _refusal("an unknown command")
        return command

    def _address(self) -> Address | None:
        if number := self._take(r"[0-9]{1,9}(?![0-9])"):
            return int(number)
        if opening := self._take(r"/|\\[^\n\\]"):
            spelt = self._delimited(opening[-1], is_pattern=True)
            if self._take(r"[ \t]*M"):
                raise UnforeseeableError
            return self._expression(spelt, bool(self._take(r"[ \t]*I")))
        return self._take(r"\$")

    def _delimited(self, delimiter: str, is_pattern: bool) -> str:
        mark = re.escape(delimiter)
        bracket = f"{BRACKET}|" if is_pattern else ""
        text = self._take(rf"(?:(?!{mark})(?:{bracket}\\[\s\S]|[^\\\n]))*+{mark}")
        if text is None:
            raise _refusal("an unterminated expression")
        if f"\\{delimiter}" in text[:-1] and (delimiter.isalnum() or delimiter == "&"):
            raise UnforeseeableError
        return re.sub(r"\\(.)", lambda m: m[1] if m[1] == delimiter else m[0], text[:-1])

    def _expression(self, spelt: str, any_case: bool) -> Expression:
        if spelt:
            expression = translate(spelt, self._extended, any_case)
            compiled(expression.translated)  # sed refuses a bad one even if it is never used.
            self._expressions.add(expression)
            return expression
        if len(self._expressions) != 1 or any_case:  # An empty one is whichever was used last.
            raise UnforeseeableError
        return next(iter(self._expressions))

    def _substitution(self, command: Command) -> None:
        if not (delimiter := self._take(r"[^\n\\]")):
            raise UnforeseeableError
        spelt = self._delimited(delimiter, is_pattern=True)
        tokens = re.findall(r"\\[\s\S]|&|[^\\&]+", self._delimited(delimiter, is_pattern=False))
        command.replacement = tuple(map(_replacement_part, tokens))
        command.flags = flags = self._take(r"[gpiI0-9 \t]*") or ""
        if self._take("[mMew]") or not re.fullmatch(r"\D*(?:[1-9]\d{0,5})?\D*", flags):
            raise UnforeseeableError
        if self._take(_END) is None or flags.count("g") > 1 or flags.count("p") > 1:
            raise _refusal("an unknown option to s")
        command.pattern = self._expression(spelt, "i" in flags.lower())
        groups = compiled(command.pattern.translated).groups
        if any(isinstance(part, int) and part > groups for part in command.replacement):
            raise _refusal("a reference to a group that it lacks")

    def _text(self) -> str:
        self._take(r"[ \t]*")
        lead = (self._take(r"\\[\s\S]") or "")[1:]
        body = self._take(r"(?:\\[\s\S]|[^\\\n])*+") or ""
        text = lead.strip("\n") + body
        if not text or self._take(r"\\") or (len(text) - len(text.rstrip("\\"))) % 2:
            raise UnforeseeableError
        return re.sub(r"\\([\s\S])", lambda match: _unescaped(match[1], "cdox"), text) + "\n"


def _replacement_part(token: str) -> str | int:
    if token == "&":
        return 0
    if token[0] != "\\":
        return token
    return int(token[1]) if token[1] in "0123456789" else _unescaped(token[1], "cdoxlLuUE")


def _unescaped(letter: str, unsupported: str) -> str:
    if letter in unsupported:
        raise UnforeseeableError
    return _CONTROLS.get(letter, letter)


def _refusal(fault: str) -> EditError:
    # Not sure, since the agent's sed may not be GNU's.
    return EditError(f"its sed script has {fault}", sure=False)
