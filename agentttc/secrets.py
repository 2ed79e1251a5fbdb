"""Keeps keys out of logs, trajectories and error messages."""

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"(api|access|secret|private)[-_]?key|authorization|passw(or)?d|passphrase|secret|credentials"
    r"|headers$|(^|[-_])(key|token)$|[-_](pass|pat)$",
    re.IGNORECASE,
)
_URL = re.compile(r"^(?P<scheme>\s*[\w+]+://)(?:(?P<login>[^/\s]*)@)?(?P<place>[^?\s]*)(\S*)$")
_QUERY_FIELD = re.compile(r"[?&]([^=&]+)=([^&#]*)")
_AUTH_SCHEME = re.compile(r"^(bearer|basic|token)\s+", re.IGNORECASE)
# Placeholders such as "EMPTY" are no secret, and replacing them would mangle ordinary text.
SHORTEST_SECRET = 8

_given: set[str] = set()
# The keys of the client that this task serves. Clients come and go, so theirs are not kept.
client_keys = ContextVar[tuple[str, ...]]("client_keys", default=())


def keep_secret(secrets: Iterable[str]) -> None:
    """Have these removed from all that this process stores. An agent may print any of them."""
    _given.update(secrets)


def known_secrets(more: Iterable[str] = ()) -> list[str]:
    """`more`, those given to this process and those in its environment, in each spelling.

    The longest come first, so that one that holds another goes whole.
    """
    # Every step asks, and to decode the environment each time was a quarter of a routine one.
    undecoded = getattr(os.environ, "_data", os.environ)
    in_environment = _secrets_in_environment(tuple(undecoded.items()))
    found = {*more, *_given.copy(), *client_keys.get(), *in_environment}
    return sorted({each for secret in found for each in _spellings(secret)}, key=len, reverse=True)


@functools.lru_cache(maxsize=1)
def _secrets_in_environment(_: object) -> tuple[str, ...]:
    return tuple(secrets_in(os.environ))


def secrets_in(settings: Any, named_as_secret: bool = False) -> Iterator[str]:
    """The values that are named like keys, and the credentials in URLs."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from secrets_in(value, named_as_secret or _is_secret(name, value))
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from secrets_in(value, named_as_secret)
    elif named_as_secret:
        yield str(settings)
    elif isinstance(settings, str) and (url := _URL.match(settings)):
        user, _, password = (url["login"] or "").partition(":")
        yield from filter(None, [password or user])
        yield from secrets_in(dict(_QUERY_FIELD.findall(settings)))


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, REDACTED)
    return text


def scrub_json(value: Any, secrets: list[str]) -> Any:
    """Only its text is touched, so it keeps its shape whatever a secret looks like."""
    if isinstance(value, dict):
        return {name: scrub_json(each, secrets) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [scrub_json(each, secrets) for each in value]
    return scrub(value, secrets) if isinstance(value, str) else value


def redact(settings: Any) -> Any:
    """Settings, less the values that are named like keys and the credentials in URLs."""
    if isinstance(settings, dict):
        return {
            name: REDACTED if _is_secret(name, value) else redact(value)
            for name, value in settings.items()
        }
    if isinstance(settings, list):
        return [redact(value) for value in settings]
    return _URL.sub(r"\g<scheme>\g<place>", settings) if isinstance(settings, str) else settings


def _is_secret(name: Any, value: Any) -> bool:
    # A float is a price, as in input_cost_per_token.
    return bool(value) and not isinstance(value, float) and _is_secret_name(str(name))


@functools.lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _spellings(secret: str) -> set[str]:
    """As given, as a header or a URL means it, and inside the JSON of a tool call."""
    plain = {secret.strip(), _AUTH_SCHEME.sub("", secret.strip()), unquote(secret)}
    plain = {each for each in plain if len(each) >= SHORTEST_SECRET}
    return plain | {json.dumps(each)[1:-1] for each in plain}
