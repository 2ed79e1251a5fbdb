"""Pools whose edits have made-up effects, for testing the ranking with no Docker."""

from agentttc import Workspace
from agentttc.evidence.sandbox import Change, Result, Trial
from rig.replayed import Trace, replay

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a * b\n"
CHECK = "python repro.py"
FAILED_CHECK = [Result(CHECK, 1, "AssertionError")]


def writes(text, path="app.py"):
    return f"cat > {path} <<'EOF'\n{text}EOF"


def pool_of(*commands):
    """Consilience ranks them in this order."""
    return [Trace.of([2 + place / 8] * 20, command) for place, command in enumerate(commands)]


class MadeUp:
    """Runs nothing. `writes(text)` has its effect, other edits fail, and a check wants a `+`."""

    def __init__(self, output="no such file", changes=None):
        self.tried, self.output, self.changes = [], output, changes or {}

    async def try_each(self, scripts, timeout, deadline):
        self.tried.append(list(scripts))
        return list(map(self._trial, scripts))

    def _trial(self, script):
        edit, *checks = script
        text = edit.partition("<<'EOF'\n")[2].removesuffix("EOF")
        changes = [Change("/testbed/app.py", BUGGY.encode(), text.encode())] if text else []
        changes = self.changes.get(edit, [c for c in changes if c.before != c.after])
        works = text or edit in self.changes
        results = [Result(edit, 0, "") if works else Result(edit, 1, self.output)]
        results += [Result(check, int("+" not in text), "") for check in checks]
        return Trial(results, changes, 0.01)


def pick(commands, evidence, sandbox=None, ran=(), **settings):
    workspace = Workspace(sandbox or MadeUp(), lambda: ran)
    return replay(pool_of(*commands), workspace=workspace, evidence=evidence, **settings).record


def made_up_step(output):
    commands = ["sed -i s/a/b/ app.py", writes(FIXED), writes(f"# Mended.\n{FIXED}")]
    traces = pool_of(*commands, writes(FIXED.replace("a + b", "b + a")))
    workspace = Workspace(MadeUp(output), lambda: FAILED_CHECK)
    return replay(traces, workspace=workspace, preset="best", evidence={"judge": True})
