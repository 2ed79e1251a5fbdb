"""A trigger says whether a reply decides a change to project files. It never runs anything."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from agentttc.actions import Action
from agentttc.seams import Part


@dataclass(frozen=True)
class Verdict:
    critical: bool
    reason: str
    paths: tuple[str, ...] = ()
    lines: int = 0


class Trigger(Part, ABC):
    @abstractmethod
    def assess(self, actions: Sequence[Action], history: Iterable[Action] = ()) -> Verdict:
        """Judge a whole reply. `history` costs a parse, so iterate it only when it matters."""

    def foresee(self, actions: Sequence[Action], history: Iterable[Action] = ()) -> bool:
        """Whether a reply that is still streaming is already known to be critical.

        The last argument of the last action may stop anywhere, and more may follow it.
        """
        return False

    def for_model(self, model_name: str) -> Self:
        """This trigger with the settings that apply to one model."""
        return self
