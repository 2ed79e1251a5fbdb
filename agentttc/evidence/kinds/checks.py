"""The user's own checks: commands that every edit should pass."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from agentttc.evidence.base import Evidence, Terms
from agentttc.evidence.checks import terms
from agentttc.evidence.checks.runner import run_checks
from agentttc.evidence.context import StepContext
from agentttc.pool import Candidate


class NamedChecks(Evidence):
    name: Literal["checks"] = "checks"
    commands: tuple[str, ...] = Field(min_length=1)
    """Shell commands. `checks: [pytest -x]` is short for `checks: {commands: [pytest -x]}`."""

    weights: ClassVar = {"checks_mended": 2.0, "checks_broken": -2.0}
    needs_sandbox: ClassVar = True
    after_each_wave: ClassVar = True
    must_pass: ClassVar = True

    @model_validator(mode="before")
    @classmethod
    def _from_commands(cls, value: Any) -> Any:
        value = [value] if isinstance(value, str) else value
        return {"commands": value} if isinstance(value, list | tuple) else value

    def has_failing_check(self, step: StepContext) -> bool:
        return True

    async def gather(self, step: StepContext) -> str:
        return await run_checks(step, self.name, self.commands, baselines=1)

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        if not (results := terms.results_of(finalists, self.name)):
            return {}
        return {
            "checks_mended": terms.mended(results),
            "checks_broken": terms.broken(results, excusable=lambda result: False),
        }
