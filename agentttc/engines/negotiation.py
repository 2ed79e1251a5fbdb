"""One chat request, asked again in another form for as long as a refusal shows a way to."""

import re
from collections.abc import Iterator

from agentttc.engines.base import ChatRequest
from agentttc.engines.events import reason_in
from agentttc.engines.models import ServedModel, not_served
from agentttc.engines.server import Server
from agentttc.engines.tolerance import Tolerance, concession_named, concessions_to_try
from agentttc.engines.traits import ServerTraits
from agentttc.errors import ContextWindowExceededError, EngineError

_LENGTH_LIMITS = ("max_tokens", "max_completion_tokens")
_REFUSALS = (400, 403, 422, 501)
# Some servers answer 500 to a field that they do not know.
_UNSUPPORTED = re.compile(r"unsupported|not support|not implemented", re.IGNORECASE)
_NO_SUCH_MODEL = re.compile(
    r"(?:invalid|unknown|no such|valid) model|model.{0,120}(?:not found|not exist)", re.IGNORECASE
)


class Negotiation:
    """Only a form that is answered teaches anything, so a caller's own mistake leaves no mark."""

    def __init__(
        self, server: Server, model: ServedModel, traits: ServerTraits, wanted: ChatRequest
    ) -> None:
        self._server, self._model, self._traits, self._wanted = server, model, traits, wanted
        self._named = self._guessed = Tolerance()
        self._guesses: Iterator[Tolerance] | None = None
        self._accepted = False
        self.body = traits.tolerance.fit(wanted)

    def accepted(self) -> None:
        if self._accepted:
            return
        self._accepted = True
        self._traits.model_id = self.body["model"]
        self._traits.proven.update(self.body)
        self._traits.concede(self._named | self._guessed)

    def refused(self, error: EngineError) -> None:
        """Make `body` the next form to try, or raise if there is none."""
        reason = reason_in(error.body)
        if isinstance(error, ContextWindowExceededError):
            if not limit_of(self._wanted):
                raise error
            # The prompt may fit although its limit does not. Unset, the limit is what is left.
            self._wanted = without_limit(self._wanted)
        elif self._is_unproven and (error.status == 404 or _NO_SUCH_MODEL.search(reason)):
            self._drop_prefix(error)
        elif not self._concede(error, reason):
            raise error
        self.body = (self._traits.tolerance | self._named | self._guessed).fit(self._wanted)

    @property
    def _is_unproven(self) -> bool:
        return self._model.listed_instead is not None and not self._traits.proven

    def _drop_prefix(self, error: EngineError) -> None:
        """`openai/` may be LiteLLM's prefix, or a part of the name."""
        name = self._model.id
        if self._wanted["model"] != name or "/" not in name:
            raise not_served(self._server, name, self._model.listed_instead or ()) from error
        self._wanted = self._wanted | {"model": name.partition("/")[2]}

    def _concede(self, error: EngineError, reason: str) -> bool:
        if error.status not in _REFUSALS and not (
            error.status == 500 and _UNSUPPORTED.search(reason)
        ):
            return False
        if named := concession_named(reason, self.body):
            self._named |= named
            return True
        self._guesses = self._guesses or concessions_to_try(reason, self.body, self._traits.proven)
        if guess := next(self._guesses, None):
            self._guessed = guess
        return guess is not None


def limit_of(request: ChatRequest) -> int:
    """The most tokens that the reply may have; 0 if the request does not say."""
    return int(max(request.get(limit) or 0 for limit in _LENGTH_LIMITS))


def without_limit(request: ChatRequest) -> ChatRequest:
    return {key: value for key, value in request.items() if key not in _LENGTH_LIMITS}
