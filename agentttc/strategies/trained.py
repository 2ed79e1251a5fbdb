"""What the strategies that need a trained probe share."""

from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from agentttc.engines.base import Readout
from agentttc.errors import ConfigError
from agentttc.probes.card import Card, Kind, read_card
from agentttc.strategies.base import Strategy

# Absolute, so that it stays put when the program changes directory.
ProbePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Trained(Strategy, defer_build=True):
    """The file is read on first use, so a preset or a logged config is valid without it."""

    # The setting that names the file, what it may hold, and the command that makes one.
    setting: ClassVar[str]
    kinds: ClassVar[tuple[Kind, ...]]
    command: ClassVar[str]

    @property
    @abstractmethod
    def path(self) -> Path | None: ...

    @cached_property
    def card(self) -> Card:
        fix = (
            f"run `{self.command} DATA --url URL --out {self.setting}.safetensors`, and set "
            f"`strategy: {{name: {self.name}, {self.setting}: {self.setting}.safetensors}}`"
        )
        if not self.path:
            raise ConfigError(f"{self.name} needs a {self.setting} for the model; {fix}")
        card = read_card(self.path)
        if card.kind not in self.kinds:
            raise ConfigError(f"{self.path} is not a {self.setting} for {self.name}; {fix}")
        return card

    @property
    def readout(self) -> Readout:
        return Readout.of(self.card)

    def with_path(self, path: Path) -> "Trained":
        return self.model_validate(self.model_dump() | {self.setting: path})
