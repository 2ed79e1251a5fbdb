"""The default trigger: a step is critical when its text decides a change to project files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import tee
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt

from agentttc.actions import Action, History
from agentttc.actions.typed_tools import as_call, last_opened, with_open_file
from agentttc.trigger import names
from agentttc.trigger.base import Trigger, Verdict
from agentttc.trigger.memory import Trace
from agentttc.trigger.parse import PROGRAMS, TOOLS, Effects, Program, Tool, Write, effects_of
from agentttc.trigger.parse.tools import look_up
from agentttc.trigger.project import Project, Ruling
from agentttc.trigger.tracer import Tracer

_VERBS = {"append": "appends to", "output": "writes", "copy": "writes", "move": "moves a file to"}
_VERBS |= {"touch": "creates", "mkdir": "makes"}
_MAX_NAMED = 5

# Lets `black: edit` stand for `black: {does: edit}`.
_ByRole = BeforeValidator(lambda value: {"does": value} if isinstance(value, str) else value)


class Edits(Trigger):
    name: Literal["edits"] = "edits"
    min_lines: NonNegativeInt = 0
    """The fewest changed lines that make a reply critical, summed over its actions."""
    min_lines_by_model: dict[str, NonNegativeInt] = Field(default_factory=dict)
    """The longest key that is found in the model's name replaces `min_lines` with its value."""
    include: tuple[str, ...] = ()
    """Globs of files that are always the project's."""
    exclude: tuple[str, ...] = ()
    """Globs of files that are never the project's. It wins over `include`."""
    roots: tuple[str, ...] = ()
    """The project's absolute folders. If any is given, every other absolute path is outside."""
    programs: dict[str, Annotated[Program, _ByRole]] = Field(default_factory=dict)
    """What shell programs do to files. These add to the built-in table, or replace entries."""
    tools: dict[str, Annotated[Tool, _ByRole]] = Field(default_factory=dict)
    """What the agent's tools do. These add to the built-in table, or replace entries."""

    def for_model(self, model_name: str) -> Self:
        """The longest key of `min_lines_by_model` that is part of the name sets `min_lines`."""
        keys = [key for key in self.min_lines_by_model if key.lower() in model_name.lower()]
        if not keys:
            return self
        return self.model_copy(update={"min_lines": self.min_lines_by_model[max(keys, key=len)]})

    def assess(self, actions: Sequence[Action], history: Iterable[Action] = ()) -> Verdict:
        if not isinstance(history, History):  # That has read them in the agent's own terms.
            history, earlier = tee(history) if isinstance(history, Iterator) else (history,) * 2
            calls = map(as_call, actions)
            actions = with_open_file(calls, lambda: last_opened(map(as_call, earlier)))
        traces = list(map(self._tracer.trace, actions))
        rulings = self._review(traces, history)
        changes = [write for write, ruling in rulings if ruling.changes]
        if not changes:
            trouble = next((trace.trouble for trace in traces if trace.trouble), "")
            return Verdict(False, f"not analysed: {trouble}" if trouble else _why_not(rulings))
        paths = tuple(dict.fromkeys(write.path for write in changes))
        lines = sum(write.lines for write in changes)
        size = f"{lines} line{'s' * (lines != 1)}" if lines else "no lines spelt out"
        reason = f"{_list(map(_phrase, changes))}: {size}"
        if lines < self.min_lines:
            return Verdict(False, f"{reason}, fewer than {self.min_lines}", paths, lines)
        return Verdict(True, reason, paths, lines)

    def foresee(self, actions: Sequence[Action], history: Iterable[Action] = ()) -> bool:
        traces = [self._tracer.trace(action) for action in actions[:-1]]
        traces += [self._tracer.trace(action, partial=True) for action in actions[-1:]]
        rulings = self._review(traces, history)
        lines = [write.lines for write, ruling in rulings if ruling.changes and ruling.firm]
        return bool(lines) and sum(lines) >= self.min_lines

    def owns(self, path: str, existed: bool, named: Sequence[str]) -> bool:
        """Whether a file that was seen to change is the project's. `named` is from a verdict."""
        if any(f"/{path}".endswith(f"/{name.lstrip('/')}") for name in named):
            return True
        return Project(self.include, self.exclude).owns(names.relative(path, self.roots), existed)

    def effects_of(self, action: Action) -> Effects:
        return effects_of(action, *self._tables)

    def trace(self, action: Action) -> Trace:
        """The files that an action reads and writes, from the project's root. It is cached."""
        return self._tracer.trace(action)

    def tool_of(self, action: Action) -> Tool:
        return look_up(self._tables[1], action.tool, action.arguments)

    @property
    def known_programs(self) -> Mapping[str, Program]:
        return self._tables[0]

    @cached_property
    def _tables(self) -> tuple[Mapping[str, Program], Mapping[str, Tool]]:
        tools = {name.lower(): tool for name, tool in self.tools.items()}
        return {**PROGRAMS, **self.programs}, {**TOOLS, **tools}

    def _review(
        self, traces: Sequence[Trace], history: Iterable[Action]
    ) -> list[tuple[Write, Ruling]]:
        project = Project(self.include, self.exclude)
        if project.needs_history(traces):
            project.memory = self._tracer.recall(history)
            if isinstance(history, History):
                project.requests = lambda: history.requests
        return [pair for trace in traces for pair in project.review(trace)]

    @cached_property
    def _tracer(self) -> Tracer:
        return Tracer(*self._tables, self.roots)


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
    return ", ".join(unique[:_MAX_NAMED]) + more
