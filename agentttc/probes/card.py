"""A probe file's card: what the probe is, which model it fits and what it was trained on.

It is JSON in the header of a safetensors file, so a client reads it without torch.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from agentttc.errors import CapabilityError, InputError
from agentttc.probes.grid import Grid
from agentttc.settings import Settings

VERSION = 1
METADATA_KEY = "agentttc"
_MAX_HEADER_BYTES = 100_000_000  # As in safetensors.

Kind = Literal["head", "reserved", "mlp", "sequence"]
GRID_KINDS: tuple[Kind, ...] = ("head", "reserved")


class Steps(Settings, defer_build=True):
    """Where a reply's steps end, for a scorer: every so many tokens, or after certain tokens."""

    every: PositiveInt | None = None
    """Tokens in a step. None ends steps by `after` instead."""
    after: frozenset[NonNegativeInt] = frozenset()
    """The ids of the tokens that end a step."""

    def ends(self, ids: Sequence[int], start: int = 0) -> list[int]:
        """The lengths above `start` at which `ids` has just ended a step."""
        if self.every:
            return list(range((start // self.every + 1) * self.every, len(ids) + 1, self.every))
        return [length for length, id in enumerate(ids[start:], start + 1) if id in self.after]


class Card(BaseModel, frozen=True, defer_build=True):
    version: int = VERSION
    # A digest of the weights and the card. Requests name a probe by it.
    id: str = ""
    kind: Kind
    model: str
    # The tasks that training or validation saw. Results on them mean nothing.
    tasks: tuple[str, ...] = ()
    # Measured on the validation tasks.
    metrics: dict[str, float] = {}
    grid: Grid = Field(default_factory=Grid)
    # For `reserved`: the token id of the grid's first cell.
    first_id: NonNegativeInt = 0
    steps: Steps = Field(default_factory=Steps)
    # For `sequence`: what its weights' shapes do not tell.
    heads: PositiveInt = 4
    rope_base: float = 10_000.0
    # Where it was read from.
    path: Path = Field(default=Path(), exclude=True)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def reserved_ids(self) -> range:
        return range(self.first_id, self.first_id + self.grid.cells * (self.kind == "reserved"))

    @property
    def train_command(self) -> str:
        return f"agentttc train {'zip-rc' if self.kind in GRID_KINDS else 'scorer'}"

    def check_model(self, names: Iterable[str]) -> None:
        """`names` are those that the model goes by. A copy in another folder is the same model."""
        names = list(names)
        if _last_part(self.model) not in map(_last_part, names):
            raise CapabilityError(
                f"{self.path} was trained for {self.model}, not {names[0]}; serve that model, "
                f"or make a new one with `{self.train_command}`"
            )


def read_card(path: Path) -> Card:
    try:
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size if size <= _MAX_HEADER_BYTES else 0))
        fields = json.loads(header["__metadata__"][METADATA_KEY])
        if fields["version"] > VERSION:
            raise InputError(f"{path} has probe format {fields['version']}; upgrade agentttc")
        return Card(**fields | {"path": path})
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror}; give a file that `agentttc train` wrote"
        ) from None
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is not a file that `agentttc train` wrote; for a published checkpoint, run "
            f"`agentttc train convert {path} --model MODEL --out FILE.safetensors`"
        ) from None


def _last_part(name: str) -> str:
    return name.rstrip("/").rpartition("/")[2].casefold()
