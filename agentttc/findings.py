"""What evidence says of a finalist. It is logged as it is, so fields may only be added."""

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
    # Whether a dry run showed it. Otherwise it is read from the action's text.
    observed: bool = False
    # How many tokens of code it adds and removes, if it was observed.
    size: int = 0
    # Why it is unlikely to be a fix, however many candidates have it.
    doubt: str = ""


class Findings(BaseModel):
    dry_run: DryRun | None = None
    effect: EditEffect | None = None
    # The finalists that have this effect.
    votes: int | None = None
    # Whether each of the agent's failed checks passes after this effect.
    checks: list[bool] | None = None
    # The judge's probability that this is the better of the two that it compared.
    preference: float | None = None

    @property
    def objection(self) -> str:
        return self.dry_run.objection if self.dry_run else ""

    def summary(self) -> list[str]:
        """A few words on each finding but an objection."""
        said = []
        if self.dry_run and not self.objection:
            said.append("runs")
        if self.checks:
            said.append(f"passes {sum(self.checks)} of {len(self.checks)} failed checks")
        if self.votes:
            said.append(f"{self.votes} vote{'s' * (self.votes > 1)}")
            said += [self.effect.doubt] if self.effect and self.effect.doubt else []
        if self.preference is not None:
            said.append(f"judged better at {self.preference:.0%}")
        return said


class EvidenceReport(BaseModel):
    """How one kind of evidence went in one step."""

    kind: str
    available: bool
    note: str
    seconds: float
    # The commands that `rerun` ran again.
    checks: list[str] = []
