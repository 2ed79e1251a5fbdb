"""Every error that agentttc raises. A message names the cause and the fix."""


class TTCError(Exception):
    """The root of the tree."""


class ConfigError(TTCError):
    """A setting is unknown, out of range, or at odds with another."""


class InputError(TTCError):
    """A file or argument cannot be used."""


class SetupError(TTCError):
    """This machine lacks something: an extra, Docker, memory, disk space."""


class LogError(TTCError):
    """A selection log cannot be written or read."""


class EngineError(TTCError):
    """The model could not give a reply. `status` and `body` are the server's, if it answered."""

    # The server's Retry-After header.
    retry_after: str | None = None

    def __init__(self, message: str, status: int | None = None, body: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.body = body


class ServerUnavailableError(EngineError):
    """A fault that may pass: no connection, a timeout, a broken stream, 429 or 5xx."""


class RequestRejectedError(EngineError):
    """The server refused the request, and would refuse it again."""


class ContextWindowExceededError(RequestRejectedError):
    """The prompt leaves no room for a reply."""


class ModelNotFoundError(EngineError):
    """The server, or the model hub, has no model of that name."""


class CapabilityError(EngineError):
    """The engine cannot give what the strategy needs."""


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, TTCError) else f"{type(error).__name__}: {error}"
