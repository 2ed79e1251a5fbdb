"""Tells a hosted API, where samples cost money, from the user's own server, and adds up its use."""

import atexit
import ipaddress
import logging
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from agentttc.engines.models import ServedModel
from agentttc.engines.server import Endpoint

logger = logging.getLogger(__name__)

_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa", ".svc", ".ts.net")


def sign_of_hosting(endpoint: Endpoint, model: ServedModel) -> str | None:
    """Why the server counts as hosted before it has answered a request, if it does."""
    if model.priced:
        return "it lists a price for the model"
    if _is_public(urlsplit(endpoint.public_url).hostname or "") and not model.self_served:
        return "its address is public"
    return None


def _is_public(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_SUFFIXES)


@dataclass
class Bill:
    """All that this process has asked of one model on one server."""

    url: str
    # Why the server counts as hosted. None if it does not.
    hosted: str | None = None
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float = 0.0
    # Requests that were aborted, or whose server gave no counts.
    uncounted: int = 0

    def add(self, usage: dict[str, Any]) -> None:
        was_shown = bool(self.hosted and self.requests)
        self.requests += 1
        self.uncounted += "completion_tokens" not in usage
        self.prompt_tokens += usage.get("prompt_tokens", 0)
        self.completion_tokens += usage.get("completion_tokens", 0)
        if isinstance(cost := usage.get("cost", usage.get("estimated_cost")), float) and cost > 0:
            self.cost += cost
            self.hosted = self.hosted or "it reports what a reply costs"
        if self.hosted and not was_shown:
            atexit.register(logger.warning, "%s", self)

    def __str__(self) -> str:
        said = (
            f"{self.url} got {self.requests:,} requests, with {self.prompt_tokens:,} prompt tokens "
            f"and {self.completion_tokens:,} completion tokens"
        )
        said += f", at a cost of {self.cost:.4g} by its own count" * bool(self.cost)
        return said + f"; it gave no counts for {self.uncounted:,} of them" * bool(self.uncounted)
