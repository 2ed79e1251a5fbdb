"""What evidence says of a finalist. It is logged as it is, so fields may only be added."""

from typing import Any

from pydantic import BaseModel


class DryRun(BaseModel):
    # Of the first command that failed. None if it timed out.
    exit_code: int | None = None
    seconds: float
    # The project's files that it changed.
    changed: list[str] = []
    # Whether it changed some and broke none, however it then ended.
    sound: bool = False
    # How a failure's output ended.
    output: str = ""
    # Why the candidate is rejected, if it is.
    objection: str = ""


class EditEffect(BaseModel):
    # Equal for edits that leave the same code behind.
    id: str
    # Whether a dry run showed it. Otherwise it is worked out from the action's text.
    observed: bool = False
    # How many tokens of code it adds and removes.
    size: int = 0
    # Why it is unlikely to be a fix.
    doubt: str = ""
    # The files that it deletes or empties.
    destroyed: list[str] = []
    # Why it surely fails, if that is plain with no dry run.
    objection: str = ""


class CheckResult(BaseModel):
    """One check after an edit, against the same check on the untouched tree."""

    command: str
    passes: bool
    # Tests by name. An empty name stands for the whole check.
    mended: list[str] = []
    broken: list[str] = []
    # Whether what broke is an error, and not a test or an assertion.
    raised: bool = False
    # A digest of the output, if the edit changed it.
    changed_output: str = ""
    # How the output ended, if the edit changed it.
    output: str = ""


class Findings(BaseModel):
    dry_run: DryRun | None = None
    effect: EditEffect | None = None
    # The finalists that have this very effect.
    votes: int | None = None
    # How alike this edit is to each other finalist's, by index, from 0 to 1.
    similarity: dict[int, float] = {}
    # Whether each of the agent's checks passes after this effect.
    checks: list[bool] | None = None
    # By kind of evidence. A kind is absent if its checks did not end in time.
    results: dict[str, list[CheckResult]] = {}
    # The share of the judge's answers that named this effect.
    preference: float | None = None
    # For other packages' kinds of evidence: any JSON, under the kind's name.
    extra: dict[str, Any] = {}
    # Each term times its weight, and their sum, which ranks the finalists.
    terms: dict[str, float] = {}
    total: float | None = None
    # For a loser, the term in which it fell furthest behind the winner.
    lost_on: str | None = None

    @property
    def objection(self) -> str:
        if self.dry_run and self.dry_run.objection:
            return f"dry run: {self.dry_run.objection}"
        return self.effect.objection if self.effect else ""

    def summary(self) -> list[str]:
        """A few words on each finding but an objection, for logs that have no terms."""
        said = []
        if self.checks:
            said.append(f"passes {sum(self.checks)} of {len(self.checks)} checks")
        if self.votes:
            said.append(f"{self.votes} vote{'s' * (self.votes > 1)}")
        if self.effect and self.effect.doubt:
            said.append(self.effect.doubt)
        return said


class EvidenceReport(BaseModel):
    """How one kind of evidence went in one step."""

    kind: str
    available: bool
    # It worked, but had nothing to run, so it had no say.
    idle: bool = False
    note: str
    seconds: float
    # The commands that it ran after each effect.
    checks: list[str] = []
    # What the model had decoded for it by then.
    tokens: int = 0
