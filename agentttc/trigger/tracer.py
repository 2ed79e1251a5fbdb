"""Parses each action once: an agent's history comes back, one step longer, with every request."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agentttc.actions import Action
from agentttc.trigger.memory import Memory, Trace
from agentttc.trigger.parse import Program, Tool, effects_of

logger = logging.getLogger(__name__)

_MAX_KEPT = 100_000  # Actions and the paths in them.
_MAX_STEPS = 64
_UP_TO_LAST_BREAK = re.compile(r".*(?:(?<!\\)[\n;]|&&|\|\|)", re.DOTALL)


@dataclass(frozen=True)
class EarlierActions:
    """The start of a list that only grows. A step then costs the same however late it comes."""

    actions: list[Action]
    count: int

    def __iter__(self) -> Iterator[Action]:
        return islice(self.actions, self.count)


class Tracer:
    def __init__(
        self, programs: Mapping[str, Program], tools: Mapping[str, Tool], roots: Sequence[str]
    ) -> None:
        self._programs, self._tools, self._roots = programs, tools, roots
        self._kept: dict[int, Trace] = {}
        self._weight = 0
        self._steps: dict[int, tuple[list[Action], Memory]] = {}
        self._followed = EarlierActions([], 0), Memory()

    def recall(self, history: Iterable[Action]) -> Memory:
        """Every chunk and candidate of a step brings the same actions, so they are summed once."""
        if isinstance(history, EarlierActions):
            return self._follow(history).overlay()
        if not (actions := list(history)):
            return Memory()
        known, memory = self._steps.get(id(actions[-1]), ([], Memory()))
        if known != actions:
            memory = Memory()
            for action in actions:
                memory.learn(self.trace(action))
            if len(self._steps) >= _MAX_STEPS:
                self._steps = {}
            self._steps[id(actions[-1])] = actions, memory
        return memory.overlay()

    def _follow(self, history: EarlierActions) -> Memory:
        known, memory = self._followed
        if known.actions is not history.actions or known.count > history.count:
            known, memory = EarlierActions([], 0), Memory()
        for action in history.actions[known.count : history.count]:
            memory.learn(self.trace(action))
        self._followed = history, memory
        return memory

    def trace(self, action: Action, partial: bool = False) -> Trace:
        """Never raises: an action that cannot be read gets an empty trace that says why."""
        try:
            action = _settled(action) if partial else action
            key = _fingerprint(action)
            if (trace := self._kept.get(key)) is None:
                trace = Trace.of(effects_of(action, self._programs, self._tools), self._roots)
                self._keep(key, trace)
        except Exception as error:
            logger.warning("The trigger could not read a call of %r: %r", action.tool, error)
            return Trace(trouble=type(error).__name__)
        return trace

    def _keep(self, key: int, trace: Trace) -> None:
        if self._weight > _MAX_KEPT:
            self._kept, self._weight = {}, 0
        self._kept[key] = trace
        self._weight += 1 + len(trace.writes) + len(trace.reads)


def _fingerprint(action: Action) -> int:
    """A 64-bit hash, so that the cache does not hold the commands themselves."""
    try:
        return hash((action.tool, *action.arguments.items()))
    except TypeError:
        return hash(repr(action))


def _settled(action: Action) -> Action:
    """Without the end of its last argument, where `a.py` may yet become `a.py.bak`."""
    if not action.arguments:
        return action
    *_, last = action.arguments
    return Action(action.tool, {**action.arguments, last: _cut(action.arguments[last])})


def _cut(value: Any) -> Any:
    if isinstance(value, list) and value:
        return [*value[:-1], _cut(value[-1])]
    if isinstance(value, str):
        whole = _UP_TO_LAST_BREAK.match(value)
        return whole[0] if whole else ""
    return value
