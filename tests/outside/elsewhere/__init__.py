"""Another package's parts, written against agentttc's exports alone."""

import os
from pathlib import Path
from typing import ClassVar

from agentttc import Change, Evidence, Result, Scored, Trial, Trigger, Verdict

if witness := os.getenv("ELSEWHERE_WITNESS"):
    Path(witness).touch()


class Longest(Scored):
    per_token: float = 1.0

    def score(self, pool, candidate):
        if segment := pool.segment(candidate):
            candidate.score = self.per_token * segment.length
        return segment is not None


class Echoes(Trigger):
    def assess(self, actions, history=()):
        return Verdict(str(actions[0]).startswith("echo"), "an echo")


class OneFile:
    """Runs nothing: `echo TEXT > PATH` makes TEXT the file, and other commands do nothing."""

    def __init__(self, before):
        self.before = before.encode()

    async def try_each(self, scripts, timeout, deadline):
        return [self._trial(script) for script in scripts]

    def _trial(self, script):
        text, _, path = script[0].removeprefix("echo ").partition(" > ")
        changes = [Change(path, self.before, text.encode())] * (text.encode() != self.before)
        return Trial([Result(command, 0, "") for command in script], changes, 0)


class NoNines(Evidence):
    weights: ClassVar = {"nines": -1.0}

    async def gather(self, step):
        for candidate in step.contenders:
            candidate.findings.extra["nines"] = b"9" in step.edits[candidate].changes[0].after
        return "counted"

    def terms(self, finalists):
        return {"nines": [candidate.findings.extra["nines"] for candidate in finalists]}
