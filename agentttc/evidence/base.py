"""What every kind of evidence is given."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from agentttc.actions import History
from agentttc.engines.base import ChatRequest, Engine
from agentttc.errors import CapabilityError
from agentttc.evidence.sandbox import Trial, Workspace
from agentttc.evidence.settings import EvidenceSettings
from agentttc.pool import Candidate
from agentttc.trigger import Edits


@dataclass
class StepContext:
    """One step, with its finalists in the strategy's order."""

    finalists: list[Candidate]
    settings: EvidenceSettings
    request: ChatRequest
    history: History
    # Tells the project's files from scratch.
    trigger: Edits
    engine: Engine
    workspace: Workspace
    # Filled in by the evidence.
    checks: list[str] = field(default_factory=list)
    decoded: int = 0

    async def try_each(self, scripts: Sequence[Sequence[str]]) -> list[Trial | None]:
        if not (sandbox := self.workspace.sandbox):
            raise CapabilityError(
                "there is no copy of the agent's environment to try edits in; that takes the "
                "harness on Docker, or SandboxEnvironment (see docs/evidence.md)"
            )
        return await sandbox.try_each(scripts, self.settings.timeout, self.settings.deadline)

    def script_of(self, candidate: Candidate) -> tuple[str, ...]:
        """The candidate's shell commands; none if it calls any other tool."""
        commands = [self.trigger.effects_of(action).command for action in candidate.actions]
        return tuple(commands) if all(commands) else ()


# Annotates the finalists, and returns a line for the log. Raises if it is unavailable.
Evidence = Callable[[StepContext], Awaitable[str]]
