"""Plays an action on a tree of files: the trigger's walk of a shell script, made exact."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tree_sitter import Node

from agentttc.actions import Action
from agentttc.evidence.foresight import commands, gaps
from agentttc.evidence.foresight.calls import read_call
from agentttc.evidence.foresight.gaps import MURKY, UnforeseeableError
from agentttc.evidence.foresight.patterns import Matcher
from agentttc.evidence.foresight.portable.operations import EditError
from agentttc.evidence.foresight.tree import FileTree
from agentttc.trigger import Edits
from agentttc.trigger.parse import MAX_SIZE, Effects, Write, scripts, syntax
from agentttc.trigger.parse.effects import Kind, TooComplexError, resolve
from agentttc.trigger.parse.shell import MAX_ITERATIONS, Redirects, Shell, without_redirects
from agentttc.trigger.parse.streams import NOTHING, Stream, join
from agentttc.trigger.parse.syntax import text_of
from agentttc.trigger.parse.words import Expander

_BUDGET = 8 * MAX_SIZE
_BRANCHES = ("if_statement", "case_statement", "while_statement", "c_style_for_statement")
_PLAIN_VARIABLE = re.compile(r"\s*\$(?:(\w+)|\{(\w+)\})")
_ODD_ESCAPE = re.compile(r"""\\[^nt\\'"]""")


def play(action: Action, tree: FileTree, trigger: Edits) -> None:
    try:
        call = read_call(action, trigger)
        if call.operations:
            tree.perform(call.operations, call.folder)
        elif len(call.command) > MAX_SIZE:
            raise UnforeseeableError
        elif call.command:
            _shell(tree, trigger, resolve("", call.folder)).run(call.command)
    except EditError as error:
        tree.fail(error)
    except (TooComplexError, RecursionError) as error:
        raise UnforeseeableError from error


def play_saved(actions: Sequence[Action], tree: FileTree, trigger: Edits) -> None:
    """Run the scripts and patches that the actions only save: they decide an edit all the same."""
    saved = {write.script for action in actions for write in trigger.trace(action).writes}
    for path, text in list(tree.after.items()):
        if text and path in saved and (language := scripts.language(path, text)):
            tree.unsure = True
            runner = {"python": ["python"], "shell": ["bash"], "patch": ["apply_patch"]}
            _shell(tree, trigger, "").call([*runner.get(language, []), path], NOTHING)


def _shell(tree: FileTree, trigger: Edits, folder: str) -> "ExactShell":
    return ExactShell(TreeEffects(tree=tree, budget=_BUDGET), trigger.known_programs, folder)


@dataclass(kw_only=True)
class TreeEffects(Effects):
    """Reads and writes go to the tree. It also holds the state that subshells share."""

    tree: FileTree
    succeeded: bool | None = True
    """The last command's status; None if only running it would tell."""
    conditional: bool = False
    """Whether it is unknown if the current command runs at all."""
    waiting: bool = False
    """Whether it runs only if a command that was not followed succeeds."""
    matcher: Matcher = field(default_factory=Matcher)
    exits_on_error: bool = False
    exited: bool = False

    def read(self, path: str) -> str | None:
        if path.startswith("/dev/"):
            return self.contents.get(path)
        return None if "*" in path else self.tree.read(path)

    def add(
        self, path: str, kind: Kind, lines: int = 0, content: str | None = None, source: str = ""
    ) -> None:
        if not path or path.startswith("/dev/") or kind == "mkdir":
            return
        self.spend(len(content or ""))
        if kind == "delete":
            self.put(path, None)
        elif kind == "touch":
            self.put(path, self.tree.read(path) or "")
        elif content is None or kind not in ("write", "append", "copy", "move"):
            self.put(path, MURKY)
        else:
            self.put(path, (self.tree.read(path) or "") + content if kind == "append" else content)
        if kind == "move" and source != path:
            self.put(source, None)

    def put(self, path: str, text: str | None) -> None:
        self.writes.append(Write(path, "edit"))
        self.tree.assumed |= self.waiting
        self.tree.write(path, MURKY if self.conditional or MURKY in (text or "") else text)


@dataclass
class ExactShell(Shell):
    effects: TreeEffects = field()

    def run(self, command: str, stdin: Stream = NOTHING) -> Stream:
        script = syntax.parse(command)
        if script.broken:
            raise UnforeseeableError
        self.effects.spend(len(command))
        outer, self.heredocs = self.heredocs, script.heredocs
        stdout = self._each(script.roots, stdin)
        self.heredocs, self.effects.exited = outer, False
        return stdout

    def call(self, words: Sequence[str], stdin: Stream) -> Stream:
        if not words or words[0] in self.functions:
            return super().call(words, stdin)
        self.effects.succeeded = True
        return commands.call(self, words, stdin)

    def _run(self, node: Node, stdin: Stream, redirects: Redirects = ()) -> Stream:
        effects = self.effects
        if effects.exited:
            return NOTHING
        parts, own = without_redirects(node)
        if node.type == "list" and len(parts) == 2:
            return self._either(node, parts, stdin, redirects)
        if node.type == "redirected_statement" and len(parts) == 1:
            return self._run(parts[0], stdin, [*own, *redirects])
        if node.type in _BRANCHES or node.type == "negated_command":
            return self._perhaps(node, stdin, redirects)
        stdout = super()._run(node, stdin, redirects)
        if node.type == "test_command":
            effects.succeeded = None
        elif node.type == "subshell":
            effects.exited = False
        return stdout

    def _either(self, node: Node, parts: list[Node], stdin: Stream, to: Redirects) -> Stream:
        """`a && b`, or `a || b`."""
        effects, both = self.effects, any(child.type == "&&" for child in node.children)
        first = self._run(parts[0], stdin)
        known = effects.succeeded
        if known is (not both):
            return first
        if known is None and not both:
            return join([first, self._perhaps(parts[1], stdin, to)])
        outer, effects.waiting = effects.waiting, effects.waiting or known is None
        second = self._run(parts[1], stdin, to)
        effects.waiting = outer
        if known is None and effects.succeeded:
            effects.succeeded = None
        return join([first, second])

    def _perhaps(self, node: Node, stdin: Stream, redirects: Redirects) -> Stream:
        effects = self.effects
        outer, effects.conditional = effects.conditional, True
        super()._run(node, stdin, redirects)
        effects.conditional, effects.succeeded = outer, None
        return Stream(None, "output")

    def _each(self, nodes: Sequence[Node], stdin: Stream) -> Stream:
        effects, outputs = self.effects, []
        for node in nodes:
            if node.child_count:
                outputs.append(self._run(node, stdin))
                stops = effects.exits_on_error and node.type != "list" and not effects.conditional
                effects.exited |= stops and effects.succeeded is False
        return join(outputs)

    def _loop(self, node: Node, stdin: Stream) -> Stream:
        values = self._expander().words(node.children_by_field_name("value"))
        if not 0 < len(values) <= MAX_ITERATIONS or any(map(gaps.is_partial, values)):
            raise UnforeseeableError
        return super()._loop(node, stdin)

    def _expander(self) -> Expander:
        return _ExactExpander(self.effects, self.variables, self.cwd, self._substitute)


class _ExactExpander(Expander):
    """Where the trigger makes do with a likely value, this says that the value is unknown."""

    def document(self, body: str) -> str:
        def expand(match: re.Match[str]) -> str:
            value = self.variables.get(match[2] or match[3], MURKY)
            self.effects.spend(len(value))
            return match[1].strip("\n") if match[1] else MURKY if match[4] else value

        return re.sub(r"\\([$`\\\n])|\$(\w+)|\$\{(\w+)\}|(`|\$[({@*#?$!-])", expand, body)

    def _text(self, node: Node) -> str:
        match node.type:
            case "command_substitution":
                text = self.substitute(node)
                return MURKY if text is None or gaps.is_partial(text) else text.rstrip("\n")
            case "arithmetic_expansion" | "brace_expression":
                return MURKY
            case "ansi_c_string" if _ODD_ESCAPE.search(text_of(node).replace("\\\\", "")):
                return MURKY
            case "string" if any(each.type == "arithmetic_expansion" for each in node.children):
                return MURKY
        return super()._text(node)

    def _variable(self, spelt: str) -> str:
        plain = _PLAIN_VARIABLE.fullmatch(spelt)
        name = plain[1] or plain[2] if plain else ""
        return super()._variable(spelt) if name in self.variables or name == "PWD" else MURKY
