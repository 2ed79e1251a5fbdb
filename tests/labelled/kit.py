"""Labelled pools that the real step flow has recorded, as a pilot's are."""

import asyncio

from agentttc.engines.base import Draft
from agentttc.labelled.records import LabelledPool
from agentttc.rescore.outcome import steps_on
from rig.replayed import FORMAT, ReplayedEngine, Trace, replay

WHOLE = {"waves": False, "early_start": False, "strategy": {"think_first": False}}


class Writing(ReplayedEngine):
    """Asked for a check, it writes `check`. A request for advice is the one with a question."""

    def __init__(self, traces, check):
        super().__init__(traces)
        self.check = Trace.of([5] * 10, check)

    async def draft(self, request, readout, watch=None):
        if not request["messages"]:
            return await super().draft(request, readout, watch)
        choice = {"message": self.check.message(), "finish_reason": "stop"}
        return Draft({"choices": [choice], "usage": {}}, lambda: self.check.run(0, 100))


def labelled(engine, labels=None, edits=None, task="task", repo="", workspace=None, **settings):
    record = replay(engine, workspace=workspace, **WHOLE | settings).record
    assert record.outcome == "selected", record.error
    candidates = record.pool.candidates
    is_edit = [bool(c.actions) and not c.note.startswith("not an edit") for c in candidates]
    return LabelledPool(
        id=task,
        task=task,
        repo=repo,
        request={"messages": []},
        action_regex=FORMAT.pattern,
        labels=labels or [0] * len(candidates),
        edits=edits or [c.index for c in candidates if is_edit[c.index]],
        tokens=record.tokens,
        pool=record.pool,
    )


def steps(pool, signals=None, orders=8, **settings):
    return asyncio.run(steps_on(pool, settings, signals, orders))
