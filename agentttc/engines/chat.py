"""The `chat` engine: any OpenAI-compatible server that returns logprobs. Whole candidates only."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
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
from agentttc.engines.chat_stream import ChatStream, finish_of, prefilled_in
from agentttc.engines.logprobs import logprobs_to_request, no_logprobs, read_logprobs
from agentttc.engines.models import ServedModel
from agentttc.engines.server import Server
from agentttc.errors import ContextWindowExceededError, InputError

# One entry more kills a vLLM 0.36 server for everyone.
MAX_LOGIT_BIAS = 1024
_LENGTH_LIMITS = ("max_tokens", "max_completion_tokens")


class ChatEngine:
    name = "chat"
    capabilities = Capabilities(resume=False)

    def __init__(self, server: Server, model: ServedModel) -> None:
        self.server = server
        self.model = model

    async def draft(
        self, request: ChatRequest, readout: Readout, watch: Callable[[Draft], None] | None = None
    ) -> Draft:
        async def attempt() -> Draft:
            def tokens() -> Tokens:
                return self.tokens_in(stream, readout)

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
        self, request: ChatRequest, readout: Readout, into: ChatStream
    ) -> AsyncGenerator[None, None]:
        """Fill `into` with one reply, yielding whenever it has grown."""
        body = self.body(request) | self._streaming(readout)
        if self.model.on_llama_cpp:
            body = _for_llama_cpp(body)
        try:
            async with aclosing(self.server.events("chat/completions", body)) as batches:
                async for events in batches:
                    for event in events:
                        into.add(event)
                    yield
        except ContextWindowExceededError:
            if into.logprobs or not any(request.get(limit) for limit in _LENGTH_LIMITS):
                raise
            # The prompt may fit although its limit does not. Unset, the limit is what is left.
            async with aclosing(self.stream(without_limit(request), readout, into)) as progress:
                async for _ in progress:
                    yield
            return
        url = self.server.endpoint.public_url
        finish_of(into.finish_reason, url)
        if not into.is_empty and not any(entry.get("top_logprobs") for entry in into.logprobs):
            raise no_logprobs(url)

    def body(self, request: ChatRequest) -> dict[str, Any]:
        if len(request.get("logit_bias") or ()) > MAX_LOGIT_BIAS:
            raise InputError(
                f"logit_bias may have {MAX_LOGIT_BIAS} entries at most, counting any tokens "
                "that are reserved for zip-rc; remove some"
            )
        limit = max(request.get(limit) or 0 for limit in _LENGTH_LIMITS)
        if self.model.window and limit >= self.model.window:
            request = without_limit(request)
        # include_reasoning=false would take the logprobs with it. The step flow honours it.
        ours = ("n", "stream", "stream_options", "logprobs", "top_logprobs", "include_reasoning")
        body = {key: value for key, value in request.items() if key not in ours}
        return body | {"model": self.model.id}

    def _streaming(self, readout: Readout) -> dict[str, Any]:
        fields: dict[str, Any] = {"stream": True, "stream_options": {"include_usage": True}}
        fields |= {"logprobs": True, "top_logprobs": logprobs_to_request(readout.top_k)}
        if self.model.on_vllm:
            # Unlike return_token_ids, this does not send the prompt's ids back too.
            fields |= {"stream_interval": STREAM_INTERVAL, "return_tokens_as_token_ids": True}
        return fields

    def read(self, entries: list[dict[str, Any]], readout: Readout) -> Tokens:
        return read_logprobs(entries, readout.top_k)

    def tokens_in(self, stream: ChatStream, readout: Readout, start: int = 0) -> Tokens:
        tokens = self.read(stream.logprobs[start:], readout)
        if stream.finish_reason:
            tokens.finish = finish_of(stream.finish_reason, self.server.endpoint.public_url)
        tokens.prefilled = prefilled_in(stream.usage)
        return tokens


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
        reported = 0
        async with aclosing(self._engine.stream(request, readout, stream)) as progress:
            async for _ in progress:
                if len(stream.logprobs) > reported and not stream.finish_reason:
                    yield self._engine.read(stream.logprobs[reported:], readout)
                    reported = len(stream.logprobs)
        yield self._engine.tokens_in(stream, readout, reported)

    async def parse(self, candidate: int, tokens: Tokens) -> Message:
        return self._replies[candidate].message

    async def aclose(self) -> None:
        self._replies.clear()


def without_limit(request: ChatRequest) -> ChatRequest:
    return {key: value for key, value in request.items() if key not in _LENGTH_LIMITS}


def _for_llama_cpp(body: dict[str, Any]) -> dict[str, Any]:
    """Ask for the whole reply at once, and use its name for the repetition penalty.

    Its streams have no logprobs beside tools, nor for a token that adds nothing to the message.
    """
    body = {key: value for key, value in body.items() if key not in ("stream", "stream_options")}
    if "repetition_penalty" in body:
        body["repeat_penalty"] = body.pop("repetition_penalty")
    return body
