"""The `evidence` setting."""

from typing import Any

from pydantic import Field, PositiveFloat, model_validator

from agentttc.settings import Settings

KINDS = ("static", "dry_run", "consensus", "rerun", "judge")


class EvidenceSettings(Settings):
    static: bool = True
    dry_run: bool = False
    consensus: bool = False
    rerun: bool = False
    judge: bool = False
    # Actions are finished, in the strategy's order, until so many have passed.
    finalists: int = Field(default=16, ge=2)
    # Seconds for one command in a copy, and for one kind of evidence in all.
    timeout: PositiveFloat = 30.0
    deadline: PositiveFloat = 120.0

    @model_validator(mode="before")
    @classmethod
    def _from_names(cls, section: Any) -> Any:
        return switches(section)

    @property
    def finalists_needed(self) -> int:
        if self.dry_run or self.consensus or self.rerun:
            return self.finalists
        return 2 if self.judge else 1


def switches(section: Any) -> Any:
    """Lets `[dry_run, consensus]` stand for those two on, and every other kind off."""
    if section is None or section is False:
        section = []
    if isinstance(section, str):
        section = section.split(",")
    if not isinstance(section, list | tuple):
        return section
    names = {str(name).strip().lower().replace("dry-", "dry_").replace("-", "") for name in section}
    return dict.fromkeys(KINDS, False) | dict.fromkeys(names - {"", "none"}, True)


NO_EVIDENCE = EvidenceSettings(static=False)
