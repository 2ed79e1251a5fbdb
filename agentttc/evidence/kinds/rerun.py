"""Behaviour: after each distinct effect, run again the scripts and tests that the agent ran."""

import re
from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import PositiveInt

from agentttc.actions import Action
from agentttc.evidence.base import Evidence, NothingToRun, Terms
from agentttc.evidence.checks import terms
from agentttc.evidence.checks.outcome import outcome_of
from agentttc.evidence.checks.runner import run_checks
from agentttc.evidence.context import StepContext
from agentttc.evidence.foresight import results_in
from agentttc.evidence.sandbox import Result
from agentttc.findings import CheckResult
from agentttc.pool import Candidate

_RUNS_CODE = re.compile(
    r"(?:python|pypy|node|ruby|perl|php|lua|bash|sh)[\d.]*|py\.?test|nosetests|tox|nox|uv|poetry"
    r"|django-admin|make|ctest|cargo|go|npm|npx|yarn|pnpm|bun|deno|tsx|ts-node|jest|vitest|mocha"
    r"|mvnw?|gradlew?|java|dotnet|swift|mix|prove|bundle|rake|rails|rspec|phpunit|composer"
    r"|.*\.(?:py|sh|out)|.*tests?"
)
_INSTALLS = re.compile(r"\b(?:pip3?|conda|apt|apt-get|npm|yarn|pnpm|bundle) +(?:install|add|ci)\b")


class Rerun(Evidence):
    name: Literal["rerun"] = "rerun"
    count: PositiveInt = 3
    """How many of the agent's latest checks are run again."""

    weights: ClassVar = {"mended": 2.0, "broken": -2.0, "agreement": 1.0}
    needs_sandbox: ClassVar = True
    on_by_default: ClassVar = True
    after_each_wave: ClassVar = True
    must_pass: ClassVar = True

    def has_failing_check(self, step: StepContext) -> bool:
        return not all(outcome_of(check).passes for check in self._latest_checks(step))

    async def gather(self, step: StepContext) -> str:
        if not (checks := self._latest_checks(step)):
            return NothingToRun("the agent has run no script or test")
        note = await run_checks(step, self.name, [check.command for check in checks])
        for contender in step.contenders:
            if results := contender.findings.results.get(self.name):
                contender.findings.checks = [result.passes for result in results]
        return note

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        if not (results := terms.results_of(finalists, self.name)):
            return {}
        return {
            "mended": terms.mended(results),
            # A script that only prints will raise, if the fix is to raise.
            "broken": terms.broken(results, excusable=lambda result: result.raised),
            "agreement": terms.agreement(results),
        }

    def restore(self, finalists: Sequence[Candidate]) -> None:
        """The first logs ran only checks that had failed, and say only which passed."""
        for findings in (finalist.findings for finalist in finalists):
            if findings.checks and self.name not in findings.results:
                findings.results[self.name] = [
                    CheckResult(command="", passes=passes, mended=[""] * passes)
                    for passes in findings.checks
                ]

    def _latest_checks(self, step: StepContext) -> list[Result]:
        """Oldest first. The last that failed is among them, however many have run since."""
        ran = list(step.workspace.results()) or results_in(step.history, step.trigger)
        latest: dict[str, Result] = {}
        for result in map(Result._make, reversed(ran)):
            latest.setdefault(result.command, result)
        checks: list[Result] = []
        for result in latest.values():
            full = len(checks) >= self.count
            if full and not all(outcome_of(check).passes for check in checks):
                break
            if not (full and outcome_of(result).passes) and _is_check(result, step):
                checks.append(result)
        return checks[::-1]


def _is_check(result: Result, step: StepContext) -> bool:
    """It runs the project's code, and neither edits nor restores it."""
    action = Action("bash", {"command": result.command})
    effects = step.trigger.effects_of(action)
    return (
        result.ran
        and any(map(_RUNS_CODE.fullmatch, effects.programs - {"test"}))
        and not _INSTALLS.search(result.command)
        and not any(write.kind == "restore" for write in effects.writes)
        and not step.trigger.assess([action], step.history).paths
    )
