"""Parses each action once: an agent's history comes back, one step longer, with every request."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from agentttc.actions import Action
from agentttc.trigger.parse import Program, Tool, effects_of
from agentttc.trigger.project import Trace

logger = logging.getLogger(__name__)

_MAX_KEPT = 100_000  # Actions and the paths in them.
_UP_TO_LAST_BREAK = re.compile(r".*(?:(?<!\\)[\n;]|&&|\|\|)", re.DOTALL)


class Tracer:
    def __init__(
        self, programs: Mapping[str, Program], tools: Mapping[str, Tool], roots: Sequence[str]
    ) -> None:
        self._programs, self._tools, self._roots = programs, tools, roots
        self._kept: dict[int, Trace] = {}
        self._weight = 0

    def recall(self, history: Iterable[Action]) -> Iterator[Trace]:
        return map(self.trace, history)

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
