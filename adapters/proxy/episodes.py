"""Tells which conversation a request continues, by finding one of our replies in its history."""

import uuid
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from agentttc.actions import Message, text_of
from agentttc.actions.reasoning import THINK_END

_REMEMBERED_REPLIES = 8192
# Agents put replies of their own after ours, such as aider's "Ok."
_LOOKBACK = 8


@dataclass(slots=True)
class _Askers:
    """The episodes that got one reply. Runs of the same task can get the same."""

    latest: str
    waiting: list[str] = field(default_factory=list)


class Episodes:
    def __init__(self) -> None:
        self._replies: OrderedDict[int, _Askers] = OrderedDict()

    def continued_by(self, messages: Sequence[Message]) -> str:
        """The episode's name; a new one if none of the last replies is known."""
        task = _task_in(messages)
        replies = (message for message in reversed(messages) if message["role"] == "assistant")
        for reply in islice(replies, _LOOKBACK):
            if askers := self._replies.get(_key(task, reply)):
                if askers.waiting:  # Otherwise this is a retry.
                    askers.latest = askers.waiting.pop()
                return askers.latest
        return uuid.uuid4().hex

    def remember(self, episode: str, messages: Sequence[Message], reply: Message) -> None:
        key = _key(_task_in(messages), reply)
        waiting = self._replies.setdefault(key, _Askers(episode)).waiting
        waiting.append(episode)
        del waiting[:-_REMEMBERED_REPLIES]
        self._replies.move_to_end(key)
        if len(self._replies) > _REMEMBERED_REPLIES:
            self._replies.popitem(last=False)


def _task_in(messages: Sequence[Message]) -> str:
    return next((text_of(message) for message in messages if message["role"] == "user"), "")


def _key(task: str, reply: Message) -> int:
    """From what agents keep of a reply: the ids of its calls, or else its text."""
    calls = [str(call.get("id")) for call in reply.get("tool_calls") or ()]
    return hash((task, *(calls or [text_of(reply).rpartition(THINK_END)[2].strip()])))
