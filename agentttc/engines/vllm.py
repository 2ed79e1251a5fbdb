"""The `vllm` engine. Drafts are chat completions; siblings use vLLM's token API.

That API lets a candidate halt where its reasoning ends and resume from the prefix cache, and
lets us parse only the candidates that may win. Where that cache would not hold the candidate's
tokens, it does not halt: a loser is aborted a chunk later, and a contender just goes on.
"""

import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

import orjson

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
from agentttc.engines.cache_layout import CacheLayout
from agentttc.engines.chat import ChatEngine
from agentttc.engines.chat_stream import finish_of, prefilled_in, tidy_message
from agentttc.engines.models import ServedModel
from agentttc.engines.negotiation import without_limit
from agentttc.engines.probing import Reader, ServedProbes
from agentttc.engines.routes import DERENDER, GENERATE, RENDER
from agentttc.engines.server import Server
from agentttc.errors import (
    ContextWindowExceededError,
    RequestRejectedError,
)
from agentttc.probes.signals import ALL_SIGNALS

# vLLM refuses more. The agent's own come first; the search aborts at a marker that is left out.
_MAX_STOP_STRINGS = 4
# A halt saves about a chunk of decoding for each loser, and a resume prefills up to a block.
_LARGEST_BLOCK_TO_HALT = 128
# These depend on what a request has itself generated, so a resumed one would sample differently.
_STATEFUL_SAMPLING = (
    "structured_outputs",
    "presence_penalty",
    "frequency_penalty",
    "min_tokens",
    "thinking_token_budget",
    "repetition_detection",
)


class VllmEngine(ChatEngine):
    name = "vllm"
    capabilities = Capabilities(resume=True, signals=ALL_SIGNALS)  # `prepare` checks each.

    def __init__(
        self, server: Server, model: ServedModel, cache: CacheLayout | None = None
    ) -> None:
        super().__init__(server, model)
        self.cache = cache
        # Added to a sibling's priority, so that it waits behind other agents' drafts.
        self.sibling_delay = 1
        self.probes = ServedProbes(server, model.id)
        self._marker_ids: dict[str, list[int]] = {}

    async def check_token_api(self) -> None:
        """Put one token through the token API. Raises RequestRejectedError if that is off.

        Raises CapabilityError if it hides the tokens' text, without which no thought has an end.
        """
        prefix = await self.open({"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1})

        async def decode() -> list[Tokens]:
            return [run async for run in prefix.decode(Extension(0, (), 0, readout=None))]

        try:
            runs = await decode()
        except RequestRejectedError:
            self.sibling_delay = 0  # Priorities may need --scheduling-policy priority.
            runs = await decode()
        await prefix.parse(0, runs[0])
        await self.probes.look_for_plugin()
        await self.probes.check_pieces()

    async def prepare(self, readout: Readout) -> None:
        await self.probes.prepare(readout)

    async def draft(
        self, request: ChatRequest, readout: Readout, watch: Callable[[Draft], None] | None = None
    ) -> Draft:
        if not readout.is_plain:
            columns = self.probes.columns(readout)
            arguments = (request.get("vllm_xargs") or {}) | columns.extra_args()
            request = request | {"logprob_token_ids": list(columns.ids), "vllm_xargs": arguments}
        return await super().draft(request, readout, watch)

    def read(self, entries: list[dict[str, Any]], readout: Readout) -> Tokens:
        if readout.is_plain:
            return super().read(entries, readout)
        return self.probes.columns(readout).read(entries)

    async def open(self, request: ChatRequest) -> Prefix:
        if request.get("logprobs"):  # Only a chat completion has them as the caller expects.
            return await super().open(request)
        body = self.body(request)
        try:
            rendered = await self.call(RENDER, body)
        except ContextWindowExceededError:
            rendered = await self.call(RENDER, without_limit(body))
        if body.get("temperature") is None:  # As at start-up, so no fan-out is lost to learn it.
            self.traits.greedy_by_default = rendered["sampling_params"].get("temperature") == 0
        return VllmPrefix(self, body, rendered)

    async def call(self, path: str, body: dict[str, Any]) -> Any:
        return await self.server.retrying(lambda: self.server.json(path, body), retries=1)

    async def marker_ids(self, markers: tuple[str, ...]) -> list[int]:
        """The ids of the markers that are one token. Stop strings never see special tokens."""
        for marker in markers:
            if marker not in self._marker_ids:
                body = {"model": self.model.id, "prompt": marker, "add_special_tokens": False}
                try:
                    ids = (await self.call("/tokenize", body))["tokens"]
                except RequestRejectedError:
                    ids = []  # Gateways often hide it. The search then aborts, a chunk later.
                self._marker_ids[marker] = ids if len(ids) == 1 else []
        return [token for marker in markers for token in self._marker_ids[marker]]


class VllmPrefix:
    def __init__(self, engine: VllmEngine, chat: ChatRequest, rendered: dict[str, Any]) -> None:
        self._engine = engine
        self._chat = chat
        self._sampling: dict[str, Any] = rendered["sampling_params"]
        # Encoded once: every sibling's request carries the whole prompt.
        self._prompt = orjson.dumps(rendered["token_ids"])
        self._max_tokens: int = self._sampling["max_tokens"]
        # With render's request_id on every sibling, aborting one would abort them all.
        self._body = {key: value for key, value in rendered.items() if key != "request_id"} | {
            "priority": rendered.get("priority", 0) + engine.sibling_delay,
            "return_token_ids": False,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        self.resumable = not any(self._sampling.get(key) for key in _STATEFUL_SAMPLING)
        self._name = uuid.uuid4().hex
        self._prompt_length = len(rendered["token_ids"])
        unit = engine.cache and engine.cache.reply_unit
        self._halts = self.resumable and bool(unit and unit <= _LARGEST_BLOCK_TO_HALT)

    def resume_cost(self, decoded: int) -> int:
        cache = self._engine.cache
        return cache.recomputed(self._prompt_length, decoded) if cache else decoded

    async def decode(self, extension: Extension) -> AsyncGenerator[Tokens, None]:
        if len(extension.after) >= self._max_tokens:
            yield Tokens(finish="length")
            return
        halt_at = extension.halt_at if self._halts else ()
        halt_ids = await self._engine.marker_ids(halt_at)
        own_stops = {*self._sampling.get("stop", ()), *self._sampling.get("stop_token_ids", ())}
        halts = {*halt_at, *halt_ids} - own_stops
        server = self._engine.server
        last = Tokens()
        ending: dict[str, Any] = {}
        # Only a stream that ends says what it prefilled, so one that is aborted has an estimate.
        estimate = self.resume_cost(len(extension.after)) if self._engine.cache else 0
        reported = 0
        usage: dict[str, Any] = {}
        probes, masked = self._engine.probes, bool(self._sampling.get("structured_outputs"))
        readout = extension.readout and self._engine.within_cap(extension.readout)
        reader = probes.reader(readout, masked) if readout else None
        body = self._generate_body(extension, reader, halt_at, halt_ids)
        async with aclosing(server.events(GENERATE, body, sibling=True)) as batches:
            async for events in batches:
                for event in events:
                    usage = event.get("usage") or usage
                    for choice in event["choices"]:
                        run = probes.tokens_in(choice, reader)
                        if choice.get("finish_reason"):
                            ending, last = choice, run  # Held back until its usage has come.
                        else:
                            run.prefilled, reported = estimate - reported, estimate
                            yield run
        last.prefilled = (prefilled_in(usage) or estimate) - reported
        finish = finish_of(ending.get("finish_reason"), server.endpoint.public_url)
        last.finish = None if ending.get("stop_reason") in halts else finish
        yield last

    def _generate_body(
        self,
        extension: Extension,
        reader: Reader | None,
        halt_at: tuple[str, ...],
        halt_ids: list[int],
    ) -> dict[str, Any]:
        ids = self._prompt
        if extension.after:
            ids = b"%b,%b" % (ids[:-1], orjson.dumps(extension.after)[1:])
        stops = self._sampling.get("stop", ())
        interval = extension.interval
        if extension.halt_at and not self._halts:  # The search must see the marker soon.
            interval = min(interval, STREAM_INTERVAL)
        sampling = self._sampling | {
            "seed": extension.seed,
            "max_tokens": self._max_tokens - len(extension.after),
            "logprobs": None,
            "stop": [*stops, *halt_at][: max(len(stops), _MAX_STOP_STRINGS)],
            "stop_token_ids": [*self._sampling.get("stop_token_ids", ()), *halt_ids],
            "stream_interval": interval,
        }
        if reader:
            sampling |= reader.sampling(
                self._sampling.get("extra_args") or {},
                trace=f"{self._name}/{extension.candidate}",
                parent=f"{self._name}/{extension.parent}",
                resumed=len(extension.after),
            )
        return self._body | {
            "token_ids": orjson.Fragment(ids),
            "sampling_params": sampling,
            "output_mode": "text" if reader else "tokens",
        }

    async def parse(self, candidate: int, tokens: Tokens) -> Message:
        choice = {"index": 0, "token_ids": tokens.ids, "finish_reason": tokens.finish}
        body = {
            "model": self._engine.model.id,
            "chat_request": self._chat,
            "prompt_token_ids": orjson.Fragment(self._prompt),
            "generate_response": {"choices": [choice]},
        }
        message = tidy_message((await self._engine.call(DERENDER, body))["choices"][0]["message"])
        if message["content"] and not self._sampling.get("include_stop_str_in_output"):
            # The ids still hold the stop string that a chat completion would have cut off.
            for stop in self._sampling.get("stop", ()):
                message["content"] = message["content"].partition(stop)[0]
        return message

    async def aclose(self) -> None:
        """The server's cache is its own to evict."""
