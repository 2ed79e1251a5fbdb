"""The project's own tests: those nearest to the changed files, within a time budget."""

import json
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from importlib import resources
from itertools import takewhile
from typing import ClassVar, Literal

from pydantic import PositiveFloat

from agentttc.errors import CapabilityError
from agentttc.evidence.base import Evidence, NothingToRun, Terms
from agentttc.evidence.checks import terms
from agentttc.evidence.checks.runner import run_checks
from agentttc.evidence.context import StepContext
from agentttc.evidence.sandbox import Change
from agentttc.pool import Candidate

_DEFINES = r"(?:(?:export|pub|public|async|static|final) )*(?:def|class|function|fn|func|module) "
_OUTER = re.compile(rf"^{_DEFINES}(?:\([^)\n]*\) )?(\w+)", re.MULTILINE)
_INNER = re.compile(rf"^[ \t]{{1,4}}{_DEFINES}(\w+)", re.MULTILINE)


class NearestTests(Evidence):
    name: Literal["tests"] = "tests"
    budget: PositiveFloat = 8.0
    """Seconds for running them after all effects. The best-supported effects go first."""

    weights: ClassVar = {"tests_mended": 1.0, "tests_broken": -1.0}
    needs_sandbox: ClassVar = True
    on_by_default: ClassVar = True
    confirms_a_stop: ClassVar = True

    async def gather(self, step: StepContext) -> str:
        # What a confirming look has run is remembered, and belongs in the record.
        if len(step.by_effect()) < 2 and not (step.confirming or self.name in step.checks):
            return NothingToRun("no two effects were left to compare")
        if not ((changed := _most_changed(step)) and (commands := await _find(changed, step))):
            return NothingToRun("no test is near the changed files")
        try:
            return await run_checks(step, self.name, commands, baselines=1, deadline=self.budget)
        except TimeoutError:
            return NothingToRun("the nearest tests take longer than ttc.evidence.tests.budget")

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        if not (results := terms.results_of(finalists, self.name)):
            return {}
        return {
            "tests_mended": terms.mended(results),
            # A test that most edits break probably holds the behaviour that the task changes.
            "tests_broken": terms.broken(results, excusable=lambda result: True),
        }


async def _find(changed: dict[str, list[str]], step: StepContext) -> list[str]:
    script = resources.files("agentttc.evidence.checks").joinpath("nearest.py").read_text("utf-8")
    arguments = shlex.join(["-I", "-S", "-c", script, json.dumps(changed)])
    (trial,) = await step.try_each([[f"python3 {arguments}"]])
    if not trial or trial.results[0].exit_code != 0:
        raise CapabilityError("finding the nearest tests takes python3 3.5 or later in the sandbox")
    commands: list[str] = json.loads(trial.results[0].output.splitlines()[-1])
    return commands


def _most_changed(step: StepContext) -> dict[str, list[str]]:
    """The file that most edits change, and a second if a quarter do, with what changes in each."""
    files, names = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for group in step.by_effect():
        for change in step.edits[group[0]].source if step.edits[group[0]].whole else ():
            files[change.path] += len(group)
            names[change.path].update(dict.fromkeys(_enclosing(change), len(group)))
    return {
        path: [name for name, _ in names[path].most_common(3)]
        for place, (path, count) in enumerate(files.most_common(2))
        if not place or 4 * count >= len(step.contenders)
    }


def _enclosing(change: Change) -> Iterator[str]:
    """The class and the function in which the change begins."""
    before, after = ((text or b"").decode(errors="replace") for text in change[1:])
    pairs = zip(before.splitlines(), after.splitlines(), strict=False)
    above = "\n".join(old for old, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    if outer := list(_OUTER.finditer(above)):
        yield outer[-1][1]
        yield from _INNER.findall(above, outer[-1].end())[-1:]
