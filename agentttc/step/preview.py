"""The text of a reply, as an agent that streams is shown it."""

from collections.abc import Callable
from typing import Literal

from agentttc.actions import Message, text_of
from agentttc.engines.base import ChatResponse

TextField = Literal["reasoning", "content"]
# Takes the reply so far, and more of its text.
Show = Callable[[ChatResponse, TextField, str], None]


def texts_in(message: Message) -> dict[TextField, str]:
    """In the order in which they are sent: clients take the first content as a thought's end."""
    reasoning = message.get("reasoning") or message.get("reasoning_content") or ""
    return {"reasoning": reasoning, "content": text_of(message)}
