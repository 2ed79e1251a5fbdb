"""The `ttc` section: every setting of the step flow, and the presets that fill it in."""

import difflib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from agentttc.engines.local.settings import LocalSettings
from agentttc.errors import ConfigError
from agentttc.evidence.sandbox_setting import AnySandbox, SandboxChoice
from agentttc.evidence.settings import EvidenceSettings, switches
from agentttc.pool import Scope
from agentttc.problems import invalid_yaml, problem_text
from agentttc.settings import Settings, named
from agentttc.stopping import WaveSettings
from agentttc.strategies import AnyStrategy, Consilience
from agentttc.trigger import DEFAULT_TRIGGER, AnyTrigger

MAX_CANDIDATES = 1024
LOG_FILE = "selections.jsonl"
_OTHER_SECTIONS = ("proxy", "agent", "environment", "run")


def default_log() -> Path:
    # Not the working directory: that is often the agent's workspace, and would enter its diff.
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state) / "agentttc" / LOG_FILE


class StepLimits(Settings):
    """What one step may take from a shared server. Past a limit, the best so far wins."""

    deadline: PositiveFloat = 600.0
    """Seconds after the draft has ended."""
    stall: PositiveFloat = 30.0
    """Seconds without a token from any sibling, or four times the draft's time if that is more."""
    tokens: PositiveInt | None = None
    """Tokens decoded for the siblings of one step."""
    in_flight: PositiveInt = 256
    """Siblings at once on one server, over all its ranks, and all the agents in this process."""


class TTCConfig(Settings):
    n: int = Field(default=32, ge=1, le=MAX_CANDIDATES)
    """Candidates at an edit, the draft included. 1 is the plain agent. 8 on a hosted API."""
    strategy: AnyStrategy = Consilience()
    """Decides what to decode, and ranks candidates by the model's own signals."""
    trigger: AnyTrigger = DEFAULT_TRIGGER
    """Decides which steps are edits."""
    evidence: EvidenceSettings = EvidenceSettings()
    """What is found out about each edit, and how much each finding weighs."""
    waves: WaveSettings | None = WaveSettings()
    """Sample in waves, and stop once the step is settled. False always samples all n."""
    sandbox: AnySandbox = SandboxChoice()
    """Where evidence runs commands. `auto` is the agent's environment, `folder` a local one."""
    scope: Scope | Literal["auto"] = "auto"
    """The part of a reply that the strategy scores."""
    filter: Literal["critical", "same-kind"] = "critical"
    """What may win: any whole edit, or, as in the Consilience paper, a reply like the draft."""
    temperature: PositiveFloat = 0.7
    """For siblings at temperature 0, the request's or the server's, where all would be equal."""
    early_start: bool = True
    """Start the siblings as soon as the streaming draft is known to be an edit."""
    stream: bool | Literal["auto"] = "auto"
    """Whether replies are streamed from the server. False suits one whose streaming parser is
    faulty. With `auto`, the draft is not streamed for `Client`, or a proxy's client that does not
    stream; it then gives no early start."""
    limits: StepLimits = StepLimits()
    """What one step may take from the server."""
    engine: Literal["auto", "vllm", "chat", "local"] = "auto"
    """What decodes. `auto` is `vllm` where the server has the token API, and else `chat`."""
    local: LocalSettings = LocalSettings()
    """The settings of the `local` engine."""
    retries: NonNegativeInt = 7
    """How often a draft's request is sent again after a fault that may pass."""
    timeout: PositiveFloat = 600.0
    """Seconds that the server may stay silent on a request."""
    log: Path | None = Field(default_factory=default_log)
    """The selection log. None turns it off."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, section: Any) -> Any:
        if isinstance(section, str):
            section = {"preset": section}
        if not isinstance(section, dict) or "preset" not in section:
            return section
        own = dict(section)
        return merge(_read_section(_preset_file(str(own.pop("preset")))), own)

    @field_validator("scope", "filter", "engine", mode="before")
    @classmethod
    def _ignore_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("waves", mode="before")
    @classmethod
    def _from_switch(cls, waves: Any) -> Any:
        return ({} if waves else None) if isinstance(waves, bool) else waves

    @field_validator("log", mode="before")
    @classmethod
    def _expand_log(cls, log: Any) -> Any:
        if isinstance(log, bool):
            return default_log() if log else None
        # Absolute, so that the log stays put when the program changes directory.
        return Path(log).expanduser().absolute() if isinstance(log, str | Path) else log


def preset_names() -> list[str]:
    files = resources.files("agentttc.configs").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def load_config(source: str | Path) -> TTCConfig:
    """A preset by name, or a YAML file: a `ttc` section, alone or in a mini-swe-agent config."""
    with explained(TTCConfig, str(source)):
        return TTCConfig(**load_section(source))


def load_section(source: str | Path) -> dict[str, Any]:
    """What `load_config` makes a config of, so that other settings can be merged over it."""
    is_file = isinstance(source, Path) or Path(source).suffix or Path(source).is_file()
    return _read_section(Path(source) if is_file else _preset_file(str(source)))


@contextmanager
def explained(model: type[BaseModel], where: str) -> Iterator[None]:
    """Turn pydantic's report into one ConfigError. It quotes no value, since one may be a key."""
    try:
        yield
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            reason = ""
            if problem["type"] == "extra_forbidden":
                reason = "unknown setting" + _suggest(model, list(map(str, problem["loc"])))
            problems.append(problem_text(problem, reason))
        raise ConfigError(f"{where}: {'; '.join(problems)}") from None


def _suggest(model: type[BaseModel], path: list[str]) -> str:
    sections: list[type[BaseModel]] = [model, Settings]
    for section in sections:
        sections += section.__subclasses__()
    known = {key for section in sections for key in section.model_fields}
    if path[-1] in known:
        return " here; it belongs in another section (see docs/reference/configuration.md)"
    close = difflib.get_close_matches(path[-1].lower(), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else "; see docs/reference/configuration.md"


def _preset_file(name: str) -> Path:
    if (name := name.strip().lower()) not in (names := preset_names()):
        raise ConfigError(f"no preset is named {name!r}; choose one of {', '.join(names)}")
    return Path(str(resources.files("agentttc.configs") / f"{name}.yaml"))


def _read_section(path: Path) -> dict[str, Any]:
    return section_in(read_yaml(path), path)


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; check the path") from None
    except yaml.YAMLError as error:
        raise ConfigError(invalid_yaml(path, error)) from None


def section_in(document: Any, path: Path) -> dict[str, Any]:
    section = document
    for wrapper in ("model", "ttc"):
        if isinstance(section, dict) and wrapper in section:
            if stray := _stray_keys(section, wrapper, at_top=section is document):
                raise ConfigError(
                    f"{path}: {', '.join(stray)} beside `{wrapper}` would be ignored; "
                    "indent our settings under one `ttc`, and check the spelling"
                )
            section = section[wrapper]
    if isinstance(section, str) and section in preset_names():
        section = {"preset": section}
    if not isinstance(section, dict | None):
        raise ConfigError(f"{path} must hold settings, such as `n: 32`")
    return {str(key): value for key, value in (section or {}).items()}


def _stray_keys(section: dict[Any, Any], wrapper: str, at_top: bool) -> list[str]:
    """The top of a file may also hold the proxy's and mini's sections, and `model` mini's keys."""
    if at_top:
        return [str(key) for key in section if key not in (wrapper, *_OTHER_SECTIONS)]
    return [key for key in section if key in (*TTCConfig.model_fields, "preset", "proxy")]


def merge(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """`own` over `base`. Naming another strategy or trigger drops the former one's settings."""
    merged = base | own
    for key in base.keys() & own.keys():
        old, new = base[key], own[key]
        if key == "evidence":
            old, new = switches(old), switches(new)
        if isinstance(new, dict) and old != "auto" and isinstance(old := named(old), dict):
            new = named(new)
            if new.get("name", old.get("name")) == old.get("name"):
                merged[key] = merge(old, new)
    return merged
