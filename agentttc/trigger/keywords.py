"""The trigger of the Consilience paper: six strings and a line count."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import NonNegativeInt

from agentttc.actions import Action
from agentttc.trigger.base import Trigger, Verdict

KEYWORDS = ("sed -i", "cat <<", "tee ", "> /", "patch ", "EOF")


class Keywords(Trigger):
    name: Literal["keywords"] = "keywords"
    min_lines: NonNegativeInt = 0
    """The fewest lines that an action with a keyword must have to be critical."""

    def assess(self, actions: Sequence[Action], history: Iterable[Action] = ()) -> Verdict:
        verdict = Verdict(False, "no edit keyword")
        for text in map(_text, actions):
            if not (found := _keywords_in(text)):
                continue
            lines = len(text.splitlines())
            reason = f"contains {', '.join(map(repr, found))} in {lines} line{'s' * (lines != 1)}"
            if lines >= self.min_lines:
                return Verdict(True, reason, lines=lines)
            verdict = Verdict(False, f"{reason}, fewer than {self.min_lines}", lines=lines)
        return verdict

    def foresee(self, actions: Sequence[Action], history: Iterable[Action] = ()) -> bool:
        return self.assess(actions).critical  # Keywords and lines only accumulate.


def kind_of(actions: Sequence[Action]) -> tuple[frozenset[str], frozenset[str]]:
    """The tools and keywords of a reply, which the paper's same-kind filter compares."""
    keywords = (keyword for action in actions for keyword in _keywords_in(_text(action)))
    return frozenset(action.tool for action in actions), frozenset(keywords)


def _text(action: Action) -> str:
    return "\n".join(value for value in action.arguments.values() if isinstance(value, str))


def _keywords_in(text: str) -> list[str]:
    return [keyword for keyword in KEYWORDS if keyword in text]
