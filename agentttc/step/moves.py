"""Turns a search's plans into the log's list of moves."""

import time
from typing import Any

from agentttc.log.records import MoveRecord
from agentttc.pool import Candidate, Pool
from agentttc.strategies import Plan


class Moves:
    def __init__(self) -> None:
        self.records: list[MoveRecord] = []
        self._began = time.monotonic()
        self._started: set[Candidate] = set()
        self._running: set[Candidate] = set()

    def note(self, pool: Pool, plan: Plan, may_pause: bool) -> None:
        """Record how the plan differs from the last. Its forks must be in the pool already."""
        for index, reason in plan.drop.items():
            if index:
                self._add("drop", pool.candidates[index], reason=reason)
        for candidate in pool.candidates[1:]:
            wanted = candidate.index in plan.run
            if candidate.state != "open" or candidate.tokens.finish:
                continue
            if wanted and candidate not in self._running:
                if candidate in self._started:
                    self._add("resume", candidate)
                elif candidate.parent is None:
                    self._add("start", candidate)
                else:
                    self._add("fork", candidate, parent=candidate.parent)
                self._started.add(candidate)
                self._running.add(candidate)
            elif may_pause and not wanted and candidate in self._running:
                self._add("pause", candidate)
                self._running.remove(candidate)

    def _add(self, kind: Any, candidate: Candidate, **details: Any) -> None:
        seconds = round(time.monotonic() - self._began, 3)
        place = {"candidate": candidate.index, "tokens": len(candidate.tokens)}
        self.records.append(MoveRecord(kind=kind, seconds=seconds, **place, **details))
