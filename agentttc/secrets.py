"""Keeps keys out of logs, trajectories and error messages."""

import re
from collections.abc import Iterable
from typing import Any

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"(api|access|secret|private)[-_]?key|authorization|password|secret|credentials|headers$"
    r"|(^|[-_])(key|token)$",
    re.IGNORECASE,
)
_URL_SECRETS = re.compile(r"^(\s*https?://)(?:[^/\s]*@)?([^?\s]*)\S*$")
# Placeholders such as "EMPTY" are no secret, and replacing them would mangle ordinary text.
_SHORTEST_SECRET = 8


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, REDACTED)
    return text


def redact(settings: Any) -> Any:
    """Settings, less the values that are named like keys and the credentials in URLs."""
    if isinstance(settings, dict):
        return {
            name: REDACTED if _is_secret(name, value) else redact(value)
            for name, value in settings.items()
        }
    if isinstance(settings, list):
        return [redact(value) for value in settings]
    return _URL_SECRETS.sub(r"\1\2", settings) if isinstance(settings, str) else settings


def _is_secret(name: Any, value: Any) -> bool:
    # A float is a price, as in input_cost_per_token.
    return bool(value and not isinstance(value, float) and _SECRET_NAME.search(str(name)))
