"""Reading a reply: its actions, the styles that they are written in, and where reasoning ends."""

from agentttc.actions.formats import (
    Action,
    ActionFormat,
    History,
    Message,
    TextBlock,
    ToolCalls,
    text_of,
)

__all__ = ["Action", "ActionFormat", "History", "Message", "TextBlock", "ToolCalls", "text_of"]
