"""The wire APIs that the proxy speaks. Each is a translation to and from chat completions."""

from agentttc.adapters.proxy.dialects.base import Dialect
from agentttc.adapters.proxy.dialects.chat import ChatDialect
from agentttc.adapters.proxy.dialects.messages import MessagesDialect
from agentttc.adapters.proxy.dialects.responses import ResponsesDialect

DIALECTS: tuple[type[Dialect], ...] = (ChatDialect, ResponsesDialect, MessagesDialect)


def dialect_at(path: str) -> type[Dialect]:
    """The one whose errors a caller of this path expects."""
    path = path.removeprefix("/v1")
    return next((each for each in DIALECTS if path.startswith(each.path)), ChatDialect)
