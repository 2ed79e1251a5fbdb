"""The `chat` engine: any OpenAI-compatible server. Whole candidates only."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from agentttc.actions import Message
from agentttc.engines.base import (
    STREAM_INTERVAL,
    Capabilities,
    ChatRequest,
    Draft,
    Extension,
    Prefix,
    Readout,
    Tokens,
)
from agentttc.engines.chat_stream import ChatStream
from agentttc.engines.chat_tokens import TokenCursor
from agentttc.engines.logprobs import logprobs_to_request, no_logprobs, read_logprobs
from agentttc.engines.models import ServedModel
from agentttc.engines.negotiation import Negotiation, limit_of, without_limit
from agentttc.engines.server import Server
from agentttc.engines.traits import traits_of
from agentttc.errors import EngineError, InputError

# One entry more kills a vLLM 0.36 server for everyone.
MAX_LOGIT_BIAS = 1024
_PATH = "chat/completions"
_OURS_TO_SET = (
    *("n", "stream", "stream_options", "stream_interval", "logprobs", "top_logprobs"),
    "include_reasoning",  # False would take the logprobs with it. The step flow honours it.
)


class ChatEngine:
    name = "chat"
    capabilities = Capabilities(resume=False)

    def __init__(self, server: Server, model: ServedModel) -> None:
        self.server = server
        self.model = model
        self.traits = traits_of(server, model)

    async def draft(
        self, request: ChatRequest, readout: Readout, watch: Callable[[Draft], None] | None = None
    ) -> Draft:
        async def attempt() -> Draft:
            def tokens() -> Tokens:
                cursor = self.cursor(stream, readout)
                return cursor.take_rest() if stream.finish_reason else cursor.take(estimate=True)

            stream = ChatStream()
            async with aclosing(self.stream(request, readout, stream)) as progress:
                async for _ in progress:
                    if watch and not stream.finish_reason:
                        watch(Draft(stream.response, tokens))
            return Draft(stream.response, tokens)

        return await self.server.retrying(attempt)

    async def open(self, request: ChatRequest) -> Prefix:
        return ChatPrefix(self, request)

    async def stream(
        self, request: ChatRequest, readout: Readout, into: ChatStream, sibling: bool = False
    ) -> AsyncGenerator[None, None]:
        """Fill `into` with one reply, yielding whenever it has grown."""
        body = self.body(request) | self._streaming(request, readout)
        if self.model.on_llama_cpp:
            body = _for_llama_cpp(body)
        negotiation = Negotiation(self.server, self.model, self.traits, body)
        while True:
            try:
                async with aclosing(self._receive(negotiation.body, into, sibling)) as progress:
                    async for _ in progress:
                        if not into.is_empty:  # A refusal may also follow an opening chunk.
                            negotiation.accepted()
                        yield
                break
            except EngineError as error:
                if into.finish_reason:
                    break  # The reply is whole, and at most its usage is lost.
                if not into.is_empty:
                    raise
                negotiation.refused(error)
        url = self.server.endpoint.public_url
        into.end(limit_of(negotiation.body), url)
        if into.has_top_logprobs:
            self.traits.gave_logprobs = True
        elif not readout.is_plain and not into.is_empty:
            raise no_logprobs(url)  # A probe's values travel as logprobs.
        if request.get("logprobs"):
            into.choice_fields["logprobs"] = _as_asked(into.logprobs, request)

    async def _receive(
        self, body: ChatRequest, into: ChatStream, sibling: bool
    ) -> AsyncGenerator[None, None]:
        batches = self.server.events(_PATH, body, sibling=sibling, of_chat=True)
        try:
            async with aclosing(batches):
                async for events in batches:
                    for event in events:
                        into.add(event)
                    yield
        finally:
            if into.usage or not into.is_empty:
                self.traits.bill.add(into.usage)

    def body(self, request: ChatRequest) -> dict[str, Any]:
        if len(request.get("logit_bias") or ()) > MAX_LOGIT_BIAS:
            raise InputError(
                f"logit_bias may have {MAX_LOGIT_BIAS} entries at most, counting any tokens "
                "that are reserved for zip-rc; remove some"
            )
        if self.model.window and limit_of(request) >= self.model.window:
            request = without_limit(request)
        body = {key: value for key, value in request.items() if key not in _OURS_TO_SET}
        return body | {"model": self.traits.model_id}

    def _streaming(self, request: ChatRequest, readout: Readout) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if streamed := request.get("stream") is not False:
            fields |= {"stream": True, "stream_options": {"include_usage": True}}
        if streamed and self.model.on_vllm:
            fields["stream_interval"] = request.get("stream_interval") or STREAM_INTERVAL
        top = max(logprobs_to_request(readout.top_k), request.get("top_logprobs") or 0)
        fields |= {"logprobs": True, "top_logprobs": top}
        if self.model.on_vllm and not request.get("logprobs"):  # Else the caller reads them too.
            # Unlike return_token_ids, this does not send the prompt's ids back too.
            fields["return_tokens_as_token_ids"] = True
        return fields

    def within_cap(self, readout: Readout) -> Readout:
        """Confidence is taken over as many alternatives as the server will give."""
        cap = self.traits.tolerance.most_logprobs
        return replace(readout, top_k=cap) if cap and cap < readout.top_k else readout

    def read(self, entries: list[dict[str, Any]], readout: Readout) -> Tokens:
        return read_logprobs(entries, self.within_cap(readout).top_k)

    def cursor(self, stream: ChatStream, readout: Readout) -> TokenCursor:
        return TokenCursor(stream, partial(self.read, readout=readout))


class ChatPrefix:
    resumable = False

    def __init__(self, engine: ChatEngine, request: ChatRequest) -> None:
        self._engine = engine
        self._request = request
        self._replies: dict[int, ChatStream] = {}

    async def decode(self, extension: Extension) -> AsyncGenerator[Tokens, None]:
        # One request each, since a choice of an n > 1 request cannot be aborted alone.
        request = self._request | {"seed": extension.seed}
        readout = extension.readout or Readout(top_k=1)  # Only logprobs show the tokens.
        stream = self._replies[extension.candidate] = ChatStream()
        engine, cursor = self._engine, self._engine.cursor(stream, readout)
        async with aclosing(engine.stream(request, readout, stream, sibling=True)) as progress:
            async for _ in progress:
                if not stream.finish_reason:
                    yield cursor.take(estimate=not engine.traits.gave_logprobs)
        yield cursor.take_rest()

    async def parse(self, candidate: int, tokens: Tokens) -> Message:
        return self._replies[candidate].message

    async def aclose(self) -> None:
        self._replies.clear()


def _as_asked(entries: list[dict[str, Any]], request: ChatRequest) -> dict[str, Any] | None:
    """The logprobs, less the alternatives that only we asked for."""
    top = request.get("top_logprobs") or 0
    content = [each | {"top_logprobs": (each.get("top_logprobs") or [])[:top]} for each in entries]
    return {"content": content} if content else None


def _for_llama_cpp(body: dict[str, Any]) -> dict[str, Any]:
    """Ask for the whole reply at once, and use its name for the repetition penalty.

    Its streams have no logprobs beside tools, nor for a token that adds nothing to the message.
    """
    body = {key: value for key, value in body.items() if key not in ("stream", "stream_options")}
    if "repetition_penalty" in body:
        body["repeat_penalty"] = body.pop("repetition_penalty")
    return body
