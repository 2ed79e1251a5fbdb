"""The `evidence` setting."""

from typing import Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    PositiveFloat,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from agentttc.evidence.base import Evidence
from agentttc.evidence.effects import ReadEffects
from agentttc.evidence.kinds import KINDS
from agentttc.settings import Settings, is_import_path

STRATEGY_TERM = "strategy"
# Small beside the vote's, so that the model's own signals settle close calls only.
_STRATEGY_WEIGHT = 0.25

Switch = Evidence | Literal[False, "auto"]


class AdvisorModel(Settings):
    name: str
    """The model, as its server names it."""
    base_url: str | None = None
    """Its server, if that is not the agent's. The agent's key is never sent there."""
    api_key_variable: str | None = None
    """The environment variable that holds that server's key."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class EvidenceSettings(Settings):
    """Any other key is a kind's alias or import path, set to true, false, auto or its settings."""

    model_config = ConfigDict(extra="allow")

    static: bool = True
    """Reject an action whose text is surely broken."""
    weights: dict[str, float] = Field(default_factory=dict)
    """What each term of the score is multiplied by. A term that is left out keeps its default."""
    model: AdvisorModel | None = None
    """The model that writes checks and judges, if that is not the agent's."""
    finalists: int = Field(default=32, ge=2)
    """Actions are finished, in the strategy's order, until so many have passed."""
    timeout: PositiveFloat = 60.0
    """Seconds for one command in a copy."""
    deadline: PositiveFloat = 120.0
    """Seconds for one kind of evidence in a step."""

    @model_validator(mode="before")
    @classmethod
    def _build_kinds(cls, section: Any) -> Any:
        if not isinstance(section := switches(section), dict):
            return section
        own = {key: value for key, value in section.items() if key in cls.model_fields}
        defaults = {name: kind.on_by_default and "auto" for name, kind in KINDS.aliases.items()}
        given = defaults | {key: value for key, value in section.items() if key not in own}
        return own | {name: _switch(name, value) for name, value in given.items()}

    @model_validator(mode="after")
    def _fill_in_weights(self) -> Self:
        defaults = {STRATEGY_TERM: _STRATEGY_WEIGHT}
        known: list[type[Evidence]] = [ReadEffects, *KINDS.aliases.values()]
        for kind in known + [type(kind) for kind in self.kinds(has_sandbox=True)]:
            defaults |= kind.weights
        if unknown := self.weights.keys() - defaults.keys():
            raise ValueError(
                f"weights: no term is named {min(unknown)!r}; the terms are {', '.join(defaults)}"
            )
        object.__setattr__(self, "weights", defaults | self.weights)
        return self

    @model_serializer(mode="wrap")
    def _dump(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        kinds = {
            name: switch.model_dump(mode=info.mode, exclude={"name"}) or True
            for name, switch in self.switches.items()
            if isinstance(switch, Evidence)
        }
        return dump(self) | kinds

    @property
    def switches(self) -> dict[str, Switch]:
        return self.model_extra or {}

    def kinds(self, has_sandbox: bool) -> list[Evidence]:
        """Those that compare finalists, in order. `auto` leaves out what cannot run here."""
        may_run = has_sandbox and self.switches["dry_run"]
        kinds = {
            name: switch if isinstance(switch, Evidence) else KINDS.build(name)
            for name, switch in self.switches.items()
            if switch and (switch != "auto" or may_run or not KINDS.find(name).needs_sandbox)
        }
        # Each kind starts from effects, and a check from those that a dry run has shown.
        if any(kind.needs_sandbox for kind in kinds.values()):
            kinds.setdefault("dry_run", KINDS.build("dry_run"))
        return sorted([*kinds.values(), ReadEffects()], key=lambda k: k.stage) if kinds else []


def _switch(name: Any, value: Any) -> Switch:
    if isinstance(value, Evidence):
        return value
    if value is None or value is False:
        if not is_import_path(name):
            KINDS.find(name)  # Refuses a misspelt one.
        return False
    try:
        kind = KINDS.find(name).model_validate({} if value in (True, "auto") else value)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, [name, *problem["loc"]]))
        raise ValueError(f"{place}: {problem['msg']}") from None
    return "auto" if value == "auto" else kind


def switches(section: Any) -> Any:
    """Lets `[dry_run, consensus]` stand for those two on, and every other kind off."""
    if section is None or section is False:
        section = []
    if isinstance(section, str):
        section = section.split(",")
    if not isinstance(section, list | tuple):
        return section
    on: dict[str, Any] = dict.fromkeys(["static", *KINDS.aliases], False)
    for item in section:
        if isinstance(item, Evidence):
            on[KINDS.name_of(item)] = item
        elif is_import_path(name := str(item).strip()) or (
            name := name.lower().replace("dry-", "dry_").replace("-", "")
        ) not in ("", "none"):
            on[name] = True
    return on


def as_stored(section: dict[str, Any] | None) -> dict[str, Any]:
    """A log's or a run's section. A kind that it does not name did not exist then, so it is off."""
    stored: dict[str, Any] = switches([]) | (section or {})
    return stored
