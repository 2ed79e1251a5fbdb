"""Reading a reply: its actions, the styles that they are written in, and where reasoning ends."""

from agentttc.actions.action import Action
from agentttc.actions.formats import (
    ActionFormat,
    Message,
    TextBlock,
    ToolCalls,
    text_of,
)
from agentttc.actions.history import History

__all__ = ["Action", "ActionFormat", "History", "Message", "TextBlock", "ToolCalls", "text_of"]
