"""Walks a shell script without running it: every branch is taken, and each loop a few times."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from agentttc.trigger.parse import commands, syntax
from agentttc.trigger.parse.effects import HOME, UNKNOWN, Effects, resolve
from agentttc.trigger.parse.programs import Program
from agentttc.trigger.parse.salvage import salvage
from agentttc.trigger.parse.streams import NOTHING, Stream, join, read_file, save
from agentttc.trigger.parse.syntax import text_of
from agentttc.trigger.parse.words import Expander

MAX_ITERATIONS = 16
_NODE_COST = 8
_SEQUENCES = frozenset({"list", "negated_command", "redirected_statement"})

Redirects = Sequence[Node]


@dataclass
class Shell:
    effects: Effects
    programs: Mapping[str, Program]
    cwd: str = ""
    variables: dict[str, str] = field(default_factory=lambda: {"HOME": HOME, "TMPDIR": "/tmp"})
    functions: dict[str, Node] = field(default_factory=dict)
    heredocs: Sequence[syntax.Heredoc] = ()

    def run(self, command: str, stdin: Stream = NOTHING) -> Stream:
        self.effects.spend(len(command) + _NODE_COST)
        script = syntax.parse(command)
        outer, self.heredocs = self.heredocs, script.heredocs
        before = len(self.effects.writes)
        stdout = self._each(script.roots, stdin)
        self.heredocs = outer
        if len(self.effects.writes) == before:
            salvage(self, command, script.broken)
        return stdout

    def subshell(self, arguments: Sequence[str] = ()) -> "Shell":
        self.effects.spend(len(self.variables) + len(self.functions))
        variables = self.variables | _positional(arguments)
        return replace(self, variables=variables, functions=dict(self.functions))

    def path(self, word: str) -> str:
        return resolve(self.cwd, word)

    def call(self, words: Sequence[str], stdin: Stream) -> Stream:
        """Run one simple command."""
        if not words:
            return NOTHING
        self.effects.spend(len(words))
        if body := self.functions.pop(words[0], None):  # Popped, so that recursion ends.
            self.variables |= _positional(words[1:])
            stdout = self._run(body, stdin)
            self.functions[words[0]] = body
            return stdout
        return commands.call(self, words, stdin)

    def _run(self, node: Node, stdin: Stream, redirects: Redirects = ()) -> Stream:
        """Run a statement. Chains of `&&` nest to the left, so they are unrolled on a stack."""
        outputs = []
        stack = [(node, redirects)]
        while stack:
            node, redirects = stack.pop()
            self.effects.spend(_NODE_COST)
            if node.type not in _SEQUENCES:
                outputs.append(self._statement(node, stdin, redirects))
                continue
            parts, own = without_redirects(node)
            if not parts:
                self._deliver(own, Stream(""))
                continue
            # The grammar gives `a && b > f` to the list, and bash to `b`.
            stack.append((parts[-1], [*own, *redirects]))
            stack += [(part, ()) for part in reversed(parts[:-1])]
        return join(outputs)

    def _statement(self, node: Node, stdin: Stream, redirects: Redirects) -> Stream:
        parts, own = without_redirects(node)
        redirects = [*own, *redirects]
        if node.type == "pipeline":
            for part in parts:
                stdin = self._run(part, stdin, redirects if part == parts[-1] else ())
            return stdin
        stdin = self._receive(redirects, stdin)
        match node.type:
            case "command":
                # Words after a redirection's target are still the command's arguments.
                parts += [word for r in redirects for word in _targets(r)[1:]]
                words = [part for part in parts if part.type != "variable_assignment"]
                for part in parts:
                    if part.type == "variable_assignment":
                        self._assign(part)
                stdout = self.call(self._expander().words(words), stdin)
            case "variable_assignment":
                self._assign(node)
                stdout = NOTHING
            case "function_definition":
                self.functions[text_of(parts[0])] = parts[-1]
                stdout = NOTHING
            case "for_statement":
                stdout = self._loop(node, stdin)
            case "subshell":
                stdout = self.subshell()._each(parts, stdin)
            case _:
                stdout = self._each(parts, stdin)
        return self._deliver(redirects, stdout)

    def _each(self, nodes: Sequence[Node], stdin: Stream) -> Stream:
        return join([self._run(node, stdin) for node in nodes if node.child_count])

    def _loop(self, node: Node, stdin: Stream) -> Stream:
        name = text_of(node.child_by_field_name("variable"))
        values = self._expander().words(node.children_by_field_name("value"))
        outputs = []
        for value in values[:MAX_ITERATIONS] or [UNKNOWN + name]:
            self.variables[name] = value
            outputs.append(self._each(node.children_by_field_name("body"), stdin))
        return join(outputs)

    def _assign(self, node: Node) -> None:
        value = self._expander().text(node.child_by_field_name("value"))
        self.variables[text_of(node.child_by_field_name("name"))] = value

    def _receive(self, redirects: Redirects, stdin: Stream) -> Stream:
        for redirect in redirects:
            descriptor, operator, target = _read_redirect(redirect)
            if operator != "<" or target is None:
                continue
            word = self._expander().text(target)
            if descriptor == syntax.HERESTRING:
                stdin = Stream(word + "\n")
            elif descriptor == syntax.HEREDOC:
                stdin = Stream(self._heredoc(word))
            else:
                stdin = read_file(self, word)
        return stdin

    def _heredoc(self, label: str) -> str:
        number = int(label[1:]) if re.fullmatch(r"h[0-9]{1,9}", label) else len(self.heredocs)
        if number >= len(self.heredocs):
            return ""
        body, expands, _ = self.heredocs[number]
        self.effects.spend(len(body))
        return self._expander().document(body) if expands else body

    def _deliver(self, redirects: Redirects, stdout: Stream) -> Stream:
        for redirect in redirects:
            descriptor, operator, target = _read_redirect(redirect)
            if ">" not in operator or target is None or target.type == "number":
                continue
            path = self.path(self._expander().text(target))
            if descriptor in ("", "1"):
                save(self, path, stdout, append=">>" in operator)
                stdout = NOTHING
            else:
                self.effects.add(path, "output")
        return stdout

    def _expander(self) -> Expander:
        return Expander(self.effects, self.variables, self.cwd, self._substitute)

    def _substitute(self, node: Node) -> str | None:
        return self.subshell()._each(node.named_children, NOTHING).text


def _positional(arguments: Sequence[str]) -> dict[str, str]:
    named = {str(number): value for number, value in enumerate(arguments[:9], 1)}
    return named | {"@": " ".join(arguments)} if arguments else {}


def without_redirects(node: Node) -> tuple[list[Node], list[Node]]:
    parts: list[Node] = []
    redirects: list[Node] = []
    for child in node.named_children:
        if child.type != "comment":
            (redirects if child.type == "file_redirect" else parts).append(child)
    return parts, redirects


def _targets(redirect: Node) -> list[Node]:
    return redirect.children_by_field_name("destination")


def _read_redirect(redirect: Node) -> tuple[str, str, Node | None]:
    operator = next((child.type for child in redirect.children if not child.is_named), "")
    descriptor = text_of(redirect.child_by_field_name("descriptor"))
    return descriptor, operator, redirect.child_by_field_name("destination")
