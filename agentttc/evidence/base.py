"""A kind of evidence gathers findings, turns them into terms, and restores them from a log."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar

from agentttc.findings import Findings
from agentttc.pool import Candidate
from agentttc.seams import Part

if TYPE_CHECKING:
    from agentttc.evidence.context import StepContext

# By a term's name, its value for each finalist, from 0 to 1.
Terms = Mapping[str, Sequence[float]]


class NothingToRun(str):
    """A line for the log that says why a kind had no say. Reports do not count such a step."""


class Stage(IntEnum):
    """The kinds of one stage gather side by side, and can read what earlier stages found."""

    TRY = 0
    READ = 1
    VOTE = 2
    CHECK = 3
    JUDGE = 4


class Evidence(Part, ABC):
    # The default weight of each of its terms. A negative one counts against a finalist.
    weights: ClassVar[Mapping[str, float]] = {}
    stage: ClassVar[Stage] = Stage.CHECK
    needs_sandbox: ClassVar[bool] = False
    on_by_default: ClassVar[bool] = False
    # Whether it is also gathered after each wave, to tell if the step is settled.
    after_each_wave: ClassVar[bool] = False
    # Whether it is gathered before a step stops because a check passes, to see what else broke.
    confirms_a_stop: ClassVar[bool] = False
    # Whether its checks must pass for a step to be settled, as the agent's and the user's must.
    # The project's tests may fail for reasons of their own.
    must_pass: ClassVar[bool] = False

    def has_failing_check(self, step: "StepContext") -> bool:
        """Whether it may have a check to mend, so that the draft alone could settle the step."""
        return False

    async def prepare(self, step: "StepContext") -> Any:
        """Runs while the siblings decode. `gather` gets the result from `step.prepared`."""

    @abstractmethod
    async def gather(self, step: "StepContext") -> str:
        """Write to the findings of `step.contenders`, and return a line for the log.

        If this raises, the kind is logged as unavailable, and gives no terms.
        """

    def terms(self, finalists: Sequence[Candidate]) -> Terms:
        """From the findings alone, so that a replay of the log gives the same."""
        return {}

    def restore(self, finalists: Sequence[Candidate]) -> str | None:
        """Fit logged findings to a replay's finalists. Returns what the log lacks, if anything."""
        return None


def findings_of(finalists: Sequence[Candidate]) -> list[Findings]:
    return [finalist.findings for finalist in finalists]
