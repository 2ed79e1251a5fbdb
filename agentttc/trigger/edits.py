"""The default trigger: a step is critical when its text decides a change to project files."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt

from agentttc.actions import Action
from agentttc.settings import Settings
from agentttc.trigger.base import Verdict
from agentttc.trigger.parse import PROGRAMS, TOOLS, Program, Tool, Write
from agentttc.trigger.project import Project, Ruling
from agentttc.trigger.tracer import Tracer

_VERBS = {"append": "appends to", "output": "writes", "copy": "writes", "move": "moves a file to"}
_VERBS |= {"touch": "creates", "mkdir": "makes"}
_MAX_NAMED = 5

# Lets `black: edit` stand for `black: {does: edit}`.
_ByRole = BeforeValidator(lambda value: {"does": value} if isinstance(value, str) else value)


class Edits(Settings):
    name: Literal["edits"] = "edits"
    min_lines: NonNegativeInt = 0
    min_lines_by_model: dict[str, NonNegativeInt] = Field(default_factory=dict)
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()
    programs: dict[str, Annotated[Program, _ByRole]] = Field(default_factory=dict)
    tools: dict[str, Annotated[Tool, _ByRole]] = Field(default_factory=dict)

    def for_model(self, model_name: str) -> Self:
        """The longest key of `min_lines_by_model` that is part of the name sets `min_lines`."""
        keys = [key for key in self.min_lines_by_model if key.lower() in model_name.lower()]
        if not keys:
            return self
        return self.model_copy(update={"min_lines": self.min_lines_by_model[max(keys, key=len)]})

    def judge(self, actions: Sequence[Action], history: Iterable[Action] = ()) -> Verdict:
        rulings, trouble = self._review(actions, history, streaming=False)
        changes = [write for write, ruling in rulings if ruling.changes]
        if not changes:
            return Verdict(False, f"not analysed: {trouble}" if trouble else _why_not(rulings))
        paths = tuple(dict.fromkeys(write.path for write in changes))
        lines = sum(write.lines for write in changes)
        reason = f"{_describe(changes)}: {lines} line{'s' * (lines != 1)}"
        if lines < self.min_lines:
            return Verdict(False, f"{reason}, fewer than {self.min_lines}", paths, lines)
        return Verdict(True, reason, paths, lines)

    def foresee(self, actions: Sequence[Action], history: Iterable[Action] = ()) -> bool:
        rulings, _ = self._review(actions, history, streaming=True)
        lines = [write.lines for write, ruling in rulings if ruling.changes and ruling.firm]
        return bool(lines) and sum(lines) >= self.min_lines

    def _review(
        self, actions: Sequence[Action], history: Iterable[Action], streaming: bool
    ) -> tuple[list[tuple[Write, Ruling]], str]:
        """A ruling on each write, and why an action could not be read, if one could not."""
        project = Project(self.include, self.exclude, lambda: self._tracer.recall(history))
        rulings: list[tuple[Write, Ruling]] = []
        trouble = ""
        for index, action in enumerate(actions, 1):
            trace = self._tracer.trace(action, partial=streaming and index == len(actions))
            trouble = trouble or trace.trouble
            rulings += project.review(trace)
        return rulings, trouble

    @cached_property
    def _tracer(self) -> Tracer:
        tools = {name.lower(): tool for name, tool in self.tools.items()}
        return Tracer({**PROGRAMS, **self.programs}, {**TOOLS, **tools}, self.roots)


def _describe(writes: Sequence[Write]) -> str:
    return _list(map(_phrase, writes))


def _why_not(rulings: Sequence[tuple[Write, Ruling]]) -> str:
    if not rulings:
        return "writes no file"
    return "only " + _list(f"{_phrase(write)} ({ruling.why})" for write, ruling in rulings)


def _phrase(write: Write) -> str:
    through = f" through {write.script}" if write.script else ""
    return f"{_VERBS.get(write.kind, write.kind + 's')} {write.path}{through}"


def _list(phrases: Iterable[str]) -> str:
    unique = list(dict.fromkeys(phrases))
    more = f" and {len(unique) - _MAX_NAMED} more" if len(unique) > _MAX_NAMED else ""
    # JSON can carry half of a surrogate pair, which no log could encode.
    return (", ".join(unique[:_MAX_NAMED]) + more).encode(errors="replace").decode()
