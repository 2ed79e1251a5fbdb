"""Every failure as an OpenAI-shaped error. The upstream's own keep their status and body."""

import logging
from collections.abc import Sequence
from typing import Any

import orjson
from starlette.responses import Response

from agentttc.errors import (
    CapabilityError,
    ConfigError,
    EngineError,
    InputError,
    ModelNotFoundError,
)
from agentttc.secrets import scrub

logger = logging.getLogger(__name__)

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
}
# The first that fits. A 400 for a capability, since clients would retry a 5xx in vain.
_STATUS_AND_CODE = (
    (InputError, 400, "invalid_request"),
    (ConfigError, 400, "invalid_setting"),
    (CapabilityError, 400, "unsupported_by_upstream"),
    (ModelNotFoundError, 404, "model_not_found"),
    (EngineError, 502, "upstream_failed"),
)


class RefusalError(Exception):
    """An answer of the proxy's own."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
        self.fields = {"message": message, "type": kind, "param": param, "code": code}


def error_response(error: Exception, secrets: Sequence[str] = ()) -> Response:
    if isinstance(error, EngineError) and error.status and 400 <= error.status < 600:
        body = scrub(error.body.decode(errors="replace"), secrets).strip()
        media_type = "application/json" if body.startswith("{") else "text/plain"
        headers = {"Retry-After": error.retry_after} if error.retry_after else None
        return Response(body, error.status, headers, media_type)
    refusal = _as_refusal(error)
    content = orjson.dumps({"error": refusal.fields})
    return Response(content, refusal.status, _HEADERS.get(refusal.status), "application/json")


def error_event(error: Exception, secrets: Sequence[str]) -> dict[str, Any]:
    """For a stream whose status has been sent."""
    try:
        return {"error": orjson.loads(error_response(error, secrets).body)["error"]}
    except (ValueError, KeyError):
        return {"error": _as_refusal(error).fields}


def _as_refusal(error: Exception) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    for kind, status, code in _STATUS_AND_CODE:
        if isinstance(error, kind):
            return RefusalError(status, code, str(error), getattr(error, "param", None))
    logger.error("a request failed", exc_info=error)
    return RefusalError(500, "internal_error", "agentttc failed; its own output says why")
