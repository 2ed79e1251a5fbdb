"""The proxy's own settings: the `proxy` section of its config file, beside `ttc`."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from agentttc.actions import ActionFormat, TextBlock
from agentttc.actions.styles import USUAL_STYLES, Style, TextActions
from agentttc.config import (
    MAX_CANDIDATES,
    TTCConfig,
    explained,
    load_config,
    read_yaml,
    section_in,
)
from agentttc.errors import ConfigError
from agentttc.settings import Settings

# Agents retry too, and the two counts multiply.
_RETRIES = 1


class ProxySettings(Settings):
    actions: tuple[Style, ...] = USUAL_STYLES
    """The styles in which replies write their actions, where a request has no tools."""
    action_pattern: re.Pattern[str] | None = None
    """In place of `actions`: a regular expression whose one group is a shell command."""
    max_n: int = Field(default=64, ge=1, le=MAX_CANDIDATES)
    """The most candidates that a request may ask for, unless the server's own n is more."""
    max_requests: PositiveInt = 1024
    """How many chat requests may run at once. More get status 429."""
    max_body_mib: PositiveFloat = 32.0
    """The largest request body, in MiB. A larger one gets status 413."""
    keep_alive: PositiveFloat = 3.0
    """Seconds of silence on a stream before a keep-alive comment is sent."""
    shutdown_grace: NonNegativeFloat = 60.0
    """Seconds that running steps get after SIGTERM or Ctrl-C."""

    @field_validator("actions", mode="before")
    @classmethod
    def _allow_one_style(cls, styles: Any) -> Any:
        styles = [styles] if isinstance(styles, str) else styles
        return [str(s).strip().lower() for s in styles] if isinstance(styles, list) else styles

    @field_validator("action_pattern")
    @classmethod
    def _check_groups(cls, pattern: re.Pattern[str] | None) -> re.Pattern[str] | None:
        if pattern and pattern.groups != 1:
            raise ValueError("the command must be its one group; write the others as (?:...)")
        return pattern

    @property
    def text_format(self) -> ActionFormat:
        pattern = self.action_pattern
        return TextBlock(pattern.pattern) if pattern else TextActions(self.actions)


def load_settings(source: str | None, log: Path | None = None) -> tuple[TTCConfig, ProxySettings]:
    """From a YAML file, or a preset's name. `log` replaces its own."""
    own = None
    if source and Path(source).is_file():
        document = read_yaml(Path(source))
        own = document.pop("proxy", None) if isinstance(document, dict) else None
        with explained(TTCConfig, source):
            config = TTCConfig(**section_in(document, Path(source)))
    else:
        config = load_config(source) if source else TTCConfig()
    if config.engine == "local":
        raise ConfigError("the proxy needs a model server; remove `engine: local` from its config")
    if "retries" not in config.model_fields_set:
        config = config.model_copy(update={"retries": _RETRIES})
    if log:
        config = config.model_copy(update={"log": log.expanduser().absolute()})
    with explained(ProxySettings, f"{source}: proxy"):
        return config, ProxySettings.model_validate({} if own is None else own)
