"""sed's regular expressions, in the syntax of the `regex` package."""

import re
from typing import NamedTuple

from agentttc.evidence.foresight.gaps import UnforeseeableError

BRACKET = r"\[\^?+\]?+(?:\[:\w+:\]|[^\]\n])*+\]"
_TOKEN = re.compile(rf"{BRACKET}|\\.|.", re.DOTALL)
_IN_BRACKET = re.compile(r"\[:\w+:\]|\\[ntr]|\\\\|.", re.DOTALL)
_INTERVAL = re.compile(r"(\d+,?\d*|,\d+)\\?\}")
_ESCAPES = {rf"\{letter}": rf"\{letter}" for letter in "ntrwWsSbB123456789"}
_ESCAPES |= {r"\<": r"\m", r"\>": r"\M"}
_OPERATORS = frozenset("(){|+?")
_OPENINGS = ("", "(", "|")
_ANCHORS = ("^", "$", r"\b", r"\B", r"\m", r"\M")


class Expression(NamedTuple):
    spelt: str
    translated: str
    required: str
    """Text that every match holds. It is far cheaper to look for than the pattern."""


def translate(pattern: str, extended: bool, any_case: bool) -> Expression:
    pieces, at, repeated = [""], 0, False
    while found := _TOKEN.match(pattern, at):
        token, at = found[0], found.end()
        is_operator = token[-1] in _OPERATORS and (len(token) == 1) == extended
        if token == "*" and not extended and pieces[-1] in (*_OPENINGS, "^"):
            piece = r"\*"
        elif token == "*" or (is_operator and token[-1] in "{+?"):
            if repeated or pieces[-1] in (*_OPENINGS, *_ANCHORS):
                raise UnforeseeableError
            piece = token[-1]
            if piece == "{":
                if not (interval := _INTERVAL.match(pattern, at)):
                    raise UnforeseeableError
                piece, at = f"{{{interval[1]}}}", interval.end()
        elif is_operator or token == ".":
            piece = token[-1]
        elif token == "^" and (extended or pieces[-1] in _OPENINGS):
            piece = "^"
        elif token == "$" and (extended or pattern[at : at + 2] in ("", r"\)", r"\|")):
            piece = "$"
        elif re.fullmatch(r"\\[1-9]", token) and int(token[1]) > pieces.count(")"):
            raise UnforeseeableError
        else:
            piece = _atom(token)
        repeated = piece[0] in "*{+?"
        pieces.append(piece)
    # POSIX takes the longest match, which only these can make differ from the first one found.
    longest = "(?p)" if "|" in pieces or sum(each[:1] in "*{+?" for each in pieces[1:]) > 1 else ""
    body = "".join(r"\Z" if piece == "$" else piece for piece in pieces)
    required = "" if any_case or "|" in pieces else _longest_literal(pieces)
    return Expression(pattern, f"{longest}{'(?i)' * any_case}(?s){body}", required)


def _longest_literal(pieces: list[str]) -> str:
    runs, depth = [""], 0
    for piece, following in zip(pieces[1:], [*pieces[2:], " "], strict=False):
        depth += (piece == "(") - (piece == ")")
        if piece == re.escape(piece[-1]) and not depth and following[0] not in "*{+?":
            runs[-1] += piece[-1]
        else:
            runs.append("")
    return max(runs, key=len)


def _atom(token: str) -> str:
    if token in _ESCAPES:
        return _ESCAPES[token]
    if token in ("[", "\\") or re.fullmatch(r"\\[acdfovx0`']", token):
        raise UnforeseeableError
    if token[0] != "[":
        return re.escape(token[-1])
    body = token[1:-1]
    if re.search(r"\\[acdfovx]|\[[.=]|^:.*:$|--", body):
        raise UnforeseeableError
    members = _IN_BRACKET.findall(body)
    return "[" + "".join(f"\\{each}" if each in "\\[]" else each for each in members) + "]"
