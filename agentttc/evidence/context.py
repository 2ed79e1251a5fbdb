"""What every kind of evidence is given."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentttc.actions import History
from agentttc.errors import CapabilityError
from agentttc.evidence.advisor import Advisor
from agentttc.evidence.edit import Edit
from agentttc.evidence.sandbox import Trial, Workspace
from agentttc.pool import Candidate
from agentttc.trigger import Edits


@dataclass
class StepContext:
    history: History
    # Reads actions, and tells the project's files from scratch.
    trigger: Edits
    workspace: Workspace
    advisor: Advisor
    # Seconds for one command in a copy, and for one kind of evidence in all.
    timeout: float
    deadline: float
    # In the strategy's order at first, and then best first by what has been found.
    finalists: list[Candidate] = field(default_factory=list)
    # Whether this look is to confirm a stop, for which even a lone effect is worth checking.
    confirming: bool = False
    # What each finalist changes, once that is known.
    edits: dict[Candidate, Edit] = field(default_factory=dict)
    # By a kind's name: its `prepare`, and the commands that it ran.
    prepared: dict[str, asyncio.Task[Any]] = field(default_factory=dict)
    checks: dict[str, list[str]] = field(default_factory=dict)

    @property
    def contenders(self) -> list[Candidate]:
        """The finalists that nothing has rejected."""
        return [finalist for finalist in self.finalists if not finalist.findings.objection]

    def by_effect(self) -> list[list[Candidate]]:
        """The contenders, grouped by the code that they leave behind."""
        groups: dict[str, list[Candidate]] = {}
        for contender in self.contenders:
            groups.setdefault(self.edits[contender].shape.id, []).append(contender)
        return list(groups.values())

    async def try_each(
        self,
        scripts: Sequence[Sequence[str]],
        timeout: float | None = None,
        deadline: float | None = None,
    ) -> list[Trial | None]:
        """Run each script in a copy of its own. The limits can only be shortened."""
        if not (sandbox := self.workspace.sandbox):
            raise CapabilityError(
                "there is no copy of the agent's environment to try edits in; that takes the "
                "harness on Docker, SandboxEnvironment, --workspace, or ttc.sandbox"
            )
        timeout, deadline = timeout or self.timeout, deadline or self.deadline
        return await sandbox.try_each(
            scripts, min(timeout, self.timeout), min(deadline, self.deadline)
        )
