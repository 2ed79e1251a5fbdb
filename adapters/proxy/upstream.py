"""The model servers behind the proxy, and the key that each request shows them."""

import functools
import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson

from agentttc.adapters.proxy.overrides import overridden
from agentttc.config import TTCConfig
from agentttc.engines.base import ChatRequest
from agentttc.engines.chat import ChatEngine
from agentttc.engines.server import Endpoint, Server
from agentttc.errors import CapabilityError, EngineError
from agentttc.step.replicas import server_at
from agentttc.step.selector import Selector

CHAT = "chat/completions"
_REMEMBERED_SELECTORS = 256
# With the draft and the evidence, under the 600 s of silence after which OpenAI's SDK asks again.
_UNSTREAMED_DEADLINE = 300


class Upstream:
    def __init__(self, urls: Sequence[str], key: str | None, config: TTCConfig, max_n: int) -> None:
        self._urls = urls
        self._key = key
        self._config = config
        self._max_n = max_n
        self._selector = functools.lru_cache(_REMEMBERED_SELECTORS)(self._new_selector)
        self.secrets = [secret for url in urls for secret in Endpoint(url, key).secrets]
        Selector("", urls, config)  # A log that cannot be written should stop the start.

    def server(self, client_key: str | None) -> Server:
        return server_at(Endpoint(random.choice(self._urls), self._key or client_key), self._config)

    def selector(self, model: str, client_key: str | None, overrides: dict[str, Any]) -> Selector:
        return self._selector(model, self._key or client_key, orjson.dumps(overrides))

    async def count(self, request: ChatRequest, client_key: str | None) -> int:
        """The prompt's tokens, from vLLM's tokenizer, or else from a reply of one token."""
        selector = self.selector(request["model"], client_key, {})
        engine = (await selector.replica_for("counting tokens")).engine
        assert isinstance(engine, ChatEngine)
        body = engine.body(request) | {"max_tokens": 1}
        with suppress(EngineError, KeyError):
            return int((await engine.server.json("/tokenize", body))["count"])
        usage = (await engine.server.json(CHAT, body)).get("usage") or {}
        if "prompt_tokens" not in usage:
            raise CapabilityError("the upstream reports no usage, so tokens cannot be counted")
        return int(usage["prompt_tokens"])

    def in_time_without_a_stream(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """`overrides` with a shorter deadline, unless the server or the request has set one."""
        limits = overrides.get("limits", {})
        if "deadline" in self._config.limits.model_fields_set or not isinstance(limits, dict):
            return overrides
        return overrides | {"limits": {"deadline": _UNSTREAMED_DEADLINE} | limits}

    def _new_selector(self, model: str, key: str | None, overrides: bytes) -> Selector:
        config = self._config
        if changes := orjson.loads(overrides):
            config = overridden(config, changes, self._max_n)
        return Selector(model, self._urls, config, api_key=key)
