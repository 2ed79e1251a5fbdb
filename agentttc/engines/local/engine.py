"""The `local` engine: a transformers model in this process, with one copy of each prompt."""

import asyncio
import random
import time
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from tokenizers.decoders import DecodeStream

from agentttc.actions import Message
from agentttc.engines.base import Capabilities, ChatRequest, Draft, Extension, Readout, Tokens
from agentttc.engines.local import template
from agentttc.engines.local.batch import DRAFT, Batch, RequestGroup, Row, Token
from agentttc.engines.local.loading import load_model
from agentttc.engines.local.memory import check_pool, free_bytes
from agentttc.engines.local.model import Model
from agentttc.engines.local.sampling import Sampling
from agentttc.engines.local.scheduler import Emit, Scheduler
from agentttc.engines.local.settings import LocalSettings
from agentttc.engines.local.signals import SignalReader
from agentttc.errors import CapabilityError, ContextWindowExceededError, RequestRejectedError
from agentttc.probes.signals import ALL_SIGNALS

_WATCH_INTERVAL = 8  # Tokens between two looks at a draft.


async def load(model_name: str, settings: LocalSettings, candidates: int = 1) -> "LocalEngine":
    """Load a model from the hub or a folder. Pools of `candidates` must fit in memory beside it."""
    model, tokenizer = await asyncio.to_thread(load_model, model_name, settings, candidates)
    return LocalEngine(model_name, model, tokenizer, settings, candidates)


class LocalEngine:
    name = "local"

    def __init__(
        self,
        model_name: str,
        model: Model,
        tokenizer: Any,
        settings: LocalSettings,
        candidates: int = 1,
    ) -> None:
        self.model_name, self.model, self.tokenizer = model_name, model, tokenizer
        self._settings, self._candidates = settings, candidates
        self._longest_that_fits = 0
        self._reader = SignalReader(model)
        self.capabilities = Capabilities(resume=True, signals=ALL_SIGNALS)
        self.scheduler = Scheduler(Batch(model, self._reader, settings.cached_prompts))
        ends = model.module.generation_config.eos_token_id
        self.end_ids = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    async def prepare(self, readout: Readout) -> None:
        if readout.probe:
            readout.probe.check_model([self.model_name])
        self._reader.probe(readout)

    async def draft(
        self, request: ChatRequest, readout: Readout, watch: Callable[[Draft], None] | None = None
    ) -> Draft:
        prefix = await self.open(request)
        seed, limit = prefix.pool.sampling.seed, prefix.pool.sampling.max_tokens
        if limit > self._longest_that_fits:  # Now, not at the first edit of a long run.
            free = free_bytes(self.model.device)
            check_pool(self._candidates, limit, self.model.bytes_per_token, free)
            self._longest_that_fits = limit
        extension = Extension(DRAFT, (), random.getrandbits(63) if seed is None else seed, readout)
        tokens = Tokens()
        async with aclosing(prefix.decode(extension)) as stream:
            async for more in stream:
                tokens.extend(more)
                if watch and not tokens.finish and len(tokens) % _WATCH_INTERVAL == 0:
                    watch(await self._as_draft(prefix, tokens))
        return await self._as_draft(prefix, tokens)

    async def _as_draft(self, prefix: "LocalPrefix", tokens: Tokens) -> Draft:
        message = await prefix.parse(DRAFT, tokens)
        called = tokens.finish == "stop" and "tool_calls" in message
        finish = "tool_calls" if called else tokens.finish
        prompt_tokens = len(prefix.pool.ids)
        response = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self.model_name,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": prompt_tokens,
                "completion_tokens": len(tokens),
                "total_tokens": prompt_tokens + len(tokens),
                "prompt_tokens_details": {"cached_tokens": prompt_tokens - 1 - tokens.prefilled},
            },
        }
        return Draft(response, lambda: tokens)

    async def open(self, request: ChatRequest) -> "LocalPrefix":
        defaults = self.model.module.generation_config
        sampling = Sampling.of(request, defaults, self._settings.max_tokens)
        if max(sampling.logit_bias, default=0) >= self.model.vocab_size:
            raise RequestRejectedError("logit_bias names a token that the model does not have")
        ids = await asyncio.to_thread(template.render, self.tokenizer, request)
        if (room := self.model.context_length - len(ids)) < 1:
            raise ContextWindowExceededError(
                f"the prompt has {len(ids)} tokens, and {self.model_name} has a maximum context "
                f"length of {self.model.context_length}. Shorten it, or use another model"
            )
        sampling = sampling.model_copy(update={"max_tokens": min(sampling.max_tokens, room)})
        return LocalPrefix(self, request, RequestGroup(ids, sampling))


class LocalPrefix:
    resumable = True

    def __init__(self, engine: LocalEngine, request: ChatRequest, pool: RequestGroup) -> None:
        self._engine, self._request, self.pool = engine, request, pool
        ends = () if pool.sampling.ignore_eos else engine.end_ids
        self._end_ids = {*ends, *pool.sampling.stop_token_ids}

    async def decode(self, extension: Extension) -> AsyncGenerator[Tokens, None]:
        readout = extension.readout
        if readout and (missing := readout.signals - self._engine.capabilities.signals):
            raise CapabilityError(f"the local engine has no signal {', '.join(sorted(missing))}")
        if len(extension.after) >= self.pool.sampling.max_tokens:
            yield Tokens(finish="length")
            return
        row = Row(self.pool, extension.candidate, list(extension.after), extension.seed, readout)
        row.parent = extension.parent
        async with aclosing(self._engine.scheduler.decode(row, self._emitter(extension))) as stream:
            async for tokens in stream:
                yield tokens

    def _emitter(self, extension: Extension) -> Emit:
        """Spells each new token, and decides whether the reply ends or halts with it."""
        sampling, tokenizer = self.pool.sampling, self._engine.tokenizer.backend_tokenizer
        speller = DecodeStream(skip_special_tokens=False)
        reach = max(map(len, (*sampling.stop, *extension.halt_at)), default=0)
        recent, length = "", 0

        def spell(token: int) -> str:
            nonlocal recent, length
            piece: str = speller.step(tokenizer, token) or ""
            recent, length = recent[max(len(recent) - reach, 0) :] + piece, length + 1
            return piece

        def emit(token: Token) -> tuple[Tokens, bool]:
            piece = spell(token.id)

            def completes(marker: str) -> bool:
                return marker in recent[max(len(recent) - len(piece) - len(marker) + 1, 0) :]

            tokens = Tokens([token.id], [piece] if extension.readout else [])
            tokens.signals, tokens.joints = token.reading
            if token.id in self._end_ids or any(map(completes, sampling.stop)):
                tokens.finish = "stop"
            elif length >= sampling.max_tokens:
                tokens.finish = "length"
            return tokens, bool(tokens.finish) or any(map(completes, extension.halt_at))

        for token in extension.after:
            spell(token)
        return emit

    async def parse(self, candidate: int, tokens: Tokens) -> Message:
        ids = tokens.ids[:-1] if tokens.ids and tokens.ids[-1] in self._end_ids else tokens.ids
        pool = self.pool
        return template.parse(
            self._engine.tokenizer, self._request, pool.ids, ids, pool.sampling.stop
        )

    async def aclose(self) -> None:
        pool = self.pool
        self._engine.scheduler.drop(lambda row: row.pool is pool)
        self.pool = RequestGroup(pool.ids, pool.sampling)  # Frees the candidates' keys and values.
