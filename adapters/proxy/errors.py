"""Every failure as a status, a code and a message, for a dialect to put in its own shape."""

import logging
from collections.abc import Callable, Sequence

from starlette.responses import Response

from agentttc.engines.events import reason_in
from agentttc.errors import (
    CapabilityError,
    ConfigError,
    ContextWindowExceededError,
    EngineError,
    InputError,
    ModelNotFoundError,
)
from agentttc.secrets import scrub

logger = logging.getLogger(__name__)

CONTEXT_OVERFLOW = "context_length_exceeded"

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
    """An answer that holds no reply."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code
        kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
        # As OpenAI writes them.
        self.fields = {"message": message, "type": kind, "param": param, "code": code}
        self.headers = _HEADERS.get(status)
        # Set if the refusal is the upstream's own.
        self.upstream_body: bytes | None = None

    def response(self, body_of: Callable[["RefusalError"], bytes]) -> Response:
        body = body_of(self)
        media_type = "application/json" if body.startswith(b"{") else "text/plain"
        return Response(body, self.status, self.headers, media_type)


def refusal_for(error: Exception, secrets: Sequence[str] = ()) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, EngineError) and error.status and 400 <= error.status < 600:
        body = scrub(error.body.decode(errors="replace"), secrets).strip().encode()
        overflow = isinstance(error, ContextWindowExceededError)
        code = CONTEXT_OVERFLOW if overflow else "upstream_refused"
        refusal = RefusalError(error.status, code, reason_in(body))
        refusal.upstream_body = body
        refusal.headers = {"Retry-After": error.retry_after} if error.retry_after else None
        return refusal
    for kind, status, code in _STATUS_AND_CODE:
        if isinstance(error, kind):
            return RefusalError(status, code, str(error), getattr(error, "param", None))
    logger.error("a request failed", exc_info=error)
    return RefusalError(500, "internal_error", "agentttc failed; its own output says why")
