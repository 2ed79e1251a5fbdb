"""Written checks: the model writes a few short reproductions, while the siblings decode."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat

from agentttc.actions import Action, Message, text_of
from agentttc.evidence.base import Evidence, NothingToRun, Terms
from agentttc.evidence.checks import terms
from agentttc.evidence.checks.runner import run_checks
from agentttc.evidence.context import StepContext
from agentttc.evidence.edit import decides_tests
from agentttc.pool import Candidate

INSTRUCTION = """\
Before you edit anything, write one short check of what the task asks for. Reply with a single \
shell command that holds the whole check, such as a script in a here-document. It must call the \
project's own code, print what it gets, and exit with a non-zero code until the task is done. It \
must not change the project, install anything or use the network."""

_BLOCK = re.compile(r"```(\w*)[^\n]*\n(.*?)\n```", re.DOTALL)


class WrittenChecks(Evidence):
    name: Literal["written"] = "written"
    count: int = Field(default=3, ge=1, le=16)
    """How many checks the model is asked for, each in a request of its own."""
    max_tokens: int = Field(default=2048, ge=1, le=32768)
    """The longest reply, reasoning included."""
    patience: PositiveFloat = 20.0
    """Seconds to wait for a check that is still being written when it is needed."""
    timeout: PositiveFloat = 10.0
    """Seconds for one run of a check."""

    weights: ClassVar = {"written_mended": 1.0, "written_agreement": 1.0}
    needs_sandbox: ClassVar = True
    on_by_default: ClassVar = True

    async def prepare(self, step: StepContext) -> None:
        if not step.workspace.sandbox:
            return
        written = step.checks.setdefault(self.name, [])

        async def write(sample: int) -> None:
            reply = await step.advisor.ask(INSTRUCTION, self.max_tokens, sample, self.name)
            if (check := _check_in(reply, step)) and check not in written:
                written.append(check)

        failures = await asyncio.gather(*map(write, range(self.count)), return_exceptions=True)
        if all(failures):
            raise next(filter(None, failures))

    async def gather(self, step: StepContext) -> str:
        if len(step.by_effect()) < 2:
            return NothingToRun("no two effects were left to compare")
        writing = step.prepared[self.name]
        if (await asyncio.wait([writing], timeout=self.patience))[0]:
            writing.result()
        writing.cancel()
        if step.workspace.sandbox and not step.checks[self.name]:
            return NothingToRun("the model wrote no check that could be used")
        checks = sorted(step.checks.get(self.name, ()))
        return await run_checks(step, self.name, checks, timeout=self.timeout)

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        if not (results := terms.results_of(finalists, self.name)):
            return {}
        # No term for what breaks: a check that passed before the fix is itself wrong.
        return {
            "written_mended": terms.mended(results),
            "written_agreement": terms.agreement(results),
        }


def _check_in(reply: Message, step: StepContext) -> str:
    """From an action in the agent's own format, or else from a fenced block."""
    actions = step.history.format.parse(reply)
    command = "\n".join(filter(None, (step.trigger.effects_of(a).command for a in actions)))
    if (block := _BLOCK.search(text_of(reply))) and block[1].startswith("py"):
        command = f"python -c {shlex.quote(block[2])}"
    command = command or (block[2] if block else "")
    # A model may go on with its task, and a check that makes the fix would pass after any edit.
    edits = step.trigger.assess([Action("bash", {"command": command})], step.history).paths
    return command if all(map(decides_tests, edits)) else ""
