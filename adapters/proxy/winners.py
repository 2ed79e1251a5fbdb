"""Puts a winner's own words back in later prompts, where the agent was streamed the draft's."""

from collections import OrderedDict
from collections.abc import Sequence

from agentttc.actions import Message
from agentttc.actions.reasoning import THINK_END, reasoning_fields
from agentttc.step.preview import TextField, texts_in

_MOST_CHARACTERS = 32 * 2**20
# What an entry costs beside its text.
_OVERHEAD = 512

_Texts = dict[TextField, str]


class WinnerMemory:
    """Forgets the replies that have gone unseen the longest. Those keep the draft's words."""

    def __init__(self, most_characters: int = _MOST_CHARACTERS) -> None:
        self._own: OrderedDict[int, _Texts] = OrderedDict()
        self._room = most_characters

    def remember(self, owner: str | None, shown: Message, own: Message) -> None:
        """`owner` is the client's key, so that one client never reads another's."""
        had, has = texts_in(shown), texts_in(own)
        # An agent that drops the reasoning, from its field or from the text, does not get it back.
        for form in (_whole, _without_thought):
            if form(had) != form(has):
                self._keep(_key(owner, shown, form(had)), form(has))

    def restored(self, owner: str | None, messages: Sequence[Message]) -> list[Message]:
        if not self._own:
            return list(messages)
        return [self._restored(owner, m) if m["role"] == "assistant" else m for m in messages]

    def _restored(self, owner: str | None, message: Message) -> Message:
        key = _key(owner, message, texts_in(message))
        if not (own := self._own.get(key)):
            return message
        self._own.move_to_end(key)
        rest = {name: value for name, value in message.items() if "reasoning" not in name}
        reasoning = reasoning_fields({"reasoning": own["reasoning"]})
        return rest | reasoning | {"content": own["content"] or None}

    def _keep(self, key: int, own: _Texts) -> None:
        if former := self._own.pop(key, None):
            self._room += _size(former)
        self._own[key] = own
        self._room -= _size(own)
        while self._room < 0:
            self._room += _size(self._own.popitem(last=False)[1])


def _whole(texts: _Texts) -> _Texts:
    return texts


def _without_thought(texts: _Texts) -> _Texts:
    return {"reasoning": "", "content": texts["content"].split(THINK_END, 1)[-1].strip()}


def _key(owner: str | None, message: Message, texts: _Texts) -> int:
    """Not a call's arguments, which agents write out again in their own way."""
    calls = (str(call.get("id")) for call in message.get("tool_calls") or ())
    return hash((owner, *calls, *(str(text).strip() for text in texts.values())))


def _size(texts: _Texts) -> int:
    return _OVERHEAD + sum(map(len, texts.values()))
