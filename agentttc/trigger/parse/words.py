"""Shell words to strings: quotes, escapes, variables, braces and substitutions."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from tree_sitter import Node

from agentttc.trigger.parse.effects import MAX_PATH, UNKNOWN, Effects
from agentttc.trigger.parse.syntax import decode, text_of

_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}
_BARE_ESCAPE = re.compile(r"\\(?:\n|(.))")
_QUOTED_ESCAPE = re.compile(r'\\(?:\n|([$`"\\]))')
_IN_DOCUMENT = re.compile(r"\\([$`\\])|\$(\w+)|\$\{(\w+)\}")
_PARAMETER = re.compile(r"\$\{?(\w+|@)(?:\[[@*]\])?(?:(:?-|%%?)([^}]*))?")
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")
_VARIABLES = ("simple_expansion", "expansion")
_SPLIT = (*_VARIABLES, "command_substitution")


def unescape(text: str) -> str:
    """Backslash escapes as `printf` and `$'...'` read them."""
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), text)


def unquote(text: str) -> str:
    """Backslash escapes as they are read between double quotes."""
    return _QUOTED_ESCAPE.sub(r"\1", text)


@dataclass
class Expander:
    effects: Effects
    variables: Mapping[str, str]
    cwd: str
    substitute: Callable[[Node], str | None]

    def words(self, nodes: Iterable[Node]) -> list[str]:
        words: list[str] = []
        for node in nodes:
            if node.type == "command_name" and node.named_child_count:
                node = node.named_children[0]
            text = self.text(node)
            if node.type in _SPLIT or (node.type == "string" and "@" in text_of(node)[-4:]):
                words += text.split() if "\n" not in text or node.type in _SPLIT else [text]
            elif node.type == "concatenation" and (braces := _braces(node, text)):
                head, tail = text[: braces.start()], text[braces.end() :]
                words += [head + choice + tail for choice in braces[1].split(",")]
            else:
                words.append(text)
        return words

    def text(self, node: Node | None) -> str:
        text = self._text(node) if node else ""
        self.effects.spend(len(text) + 1)
        return text

    def document(self, body: str) -> str:
        def expand(match: re.Match[str]) -> str:
            value = match[1] or self.variables.get(match[2] or match[3], match[0])
            self.effects.spend(len(value))
            return value

        return _IN_DOCUMENT.sub(expand, body)

    def _text(self, node: Node) -> str:
        match node.type:
            case "raw_string":
                return text_of(node)[1:-1]
            case "ansi_c_string":
                return unescape(text_of(node)[2:-1])
            case "string":
                return self._quoted(node)
            case "concatenation":
                return "".join(map(self.text, node.children))
            case "array":
                return " ".join(map(self.text, node.named_children))
            case "simple_expansion" | "expansion":
                return self._variable(text_of(node))
            case "command_substitution":
                return (self.substitute(node) or f"{UNKNOWN}output").rstrip("\n")
            case "process_substitution":
                path = f"/dev/fd/{node.start_byte}"
                self.effects.contents[path] = self.substitute(node)
                return path
        text = text_of(node)
        return _BARE_ESCAPE.sub(r"\1", text) if "\\" in text else text

    def _quoted(self, node: Node) -> str:
        # The children leave out newlines, so the literal text is what lies between expansions.
        source, position = node.text or b"", 1
        pieces: list[str] = []
        for child in node.named_children:
            if child.type in _SPLIT:
                literal = source[position : child.start_byte - node.start_byte]
                spelt = text_of(child)
                blank = spelt[: len(spelt) - len(spelt.lstrip())]
                pieces += _literal(literal), blank, self.text(child)
                position = child.end_byte - node.start_byte
        return "".join([*pieces, _literal(source[position:-1])])

    def _variable(self, spelt: str) -> str:
        if not (parameter := _PARAMETER.match(spelt.lstrip())):
            return spelt
        name, operator, operand = parameter.groups("")
        if name == "PWD":
            return self.cwd if self.cwd.startswith("/") else "."
        value = self.variables.get(name)
        if operator.endswith("-"):
            return value or operand
        if value is None:
            return UNKNOWN + name
        return value.rpartition(".")[0] or value if operand == ".*" else value.removesuffix(operand)


def _literal(source: bytes) -> str:
    return unquote(decode(source))


def _braces(node: Node, text: str) -> re.Match[str] | None:
    if len(text) > MAX_PATH or not any(child.text == b"{" for child in node.children):
        return None
    return _BRACES.search(text)
