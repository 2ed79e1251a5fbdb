"""The hidden states of labelled replies: from vLLM through the plugin, or from transformers."""

import asyncio
import base64
import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import orjson
import safetensors.torch
import torch
from rich.progress import Progress
from torch import Tensor

from agentttc.config import TTCConfig
from agentttc.engines.base import ChatRequest
from agentttc.engines.columns import PLUGIN_FIX
from agentttc.engines.local import template
from agentttc.engines.models import find_model
from agentttc.engines.routes import GENERATE, RENDER
from agentttc.engines.server import Endpoint
from agentttc.engines.vllm import VllmEngine
from agentttc.errors import CapabilityError, InputError, RequestRejectedError
from agentttc.plugin import PROBES_VARIABLE
from agentttc.plugin.wire import CAPTURE
from agentttc.probes.files import write_whole
from agentttc.step.replicas import TOKEN_API_FIX, engines_on, server_at
from agentttc.train.examples import Prompt, Rollouts

_REQUESTS_AT_ONCE = 8
_HALF = torch.finfo(torch.float16).max


@dataclass(frozen=True, eq=False)
class Example:
    """A `TrainingReply` with its hidden states."""

    ids: list[int]
    label: float
    edit: bool
    # [tokens, size]. Row t is the state that token t was sampled from, as a live probe sees it.
    hidden: Tensor


# Of one pool.
Siblings = Sequence[Example]


class Source(Protocol):
    model: str

    async def render(self, request: ChatRequest) -> list[int]: ...

    async def hidden(self, prompt: list[int], replies: list[list[int]]) -> list[Tensor]: ...


class Served:
    def __init__(self, engine: VllmEngine, model: str) -> None:
        self._engine, self.model = engine, model
        self._slots = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    @classmethod
    async def at(cls, endpoint: Endpoint, name: str | None) -> "Served":
        config = TTCConfig(log=None)
        model = await find_model(server_at(endpoint, config), name)
        (engine, *_), _ = await engines_on(server_at(endpoint, config), model)
        try:
            await engine.check_token_api()
        except RequestRejectedError:
            raise CapabilityError(
                f"{endpoint.public_url} has no token API; {TOKEN_API_FIX}"
            ) from None
        if not engine.probes.has_plugin:
            raise CapabilityError(f"{endpoint.public_url} lacks agentttc's plugin; {PLUGIN_FIX}")
        return cls(engine, (await engine.probes.model_names())[0])

    async def render(self, request: ChatRequest) -> list[int]:
        body = self._engine.body(request | {"max_tokens": 1, "max_completion_tokens": 1})
        ids: list[int] = (await self._engine.call(RENDER, body))["token_ids"]
        return ids

    async def hidden(self, prompt: list[int], replies: list[list[int]]) -> list[Tensor]:
        first = await self._capture(prompt, replies[0])  # It puts the prompt in the cache.
        return [first, *await asyncio.gather(*(self._capture(prompt, ids) for ids in replies[1:]))]

    async def _capture(self, prompt: list[int], reply: list[int]) -> Tensor:
        sampling = {
            "max_tokens": 1,
            "prompt_logprob_token_ids": [[0]] * len(reply),
            "prompt_logprob_start": len(prompt) - 1,
            "skip_reading_prefix_cache": False,
            "extra_args": {CAPTURE: 1},
        }
        server = self._engine.server
        body = {"model": self._engine.model.id, "token_ids": prompt + reply}
        async with self._slots:
            answer = await server.retrying(
                lambda: server.json(GENERATE, body | {"sampling_params": sampling})
            )
        states = np.load(io.BytesIO(base64.b64decode(answer["prompt_token_id_logprobs"])))
        if states.shape[1] == 1:
            raise CapabilityError(
                f"{server.endpoint.public_url} does not hand out hidden states; start vLLM as "
                f"`{PROBES_VARIABLE}=FOLDER vllm serve ...`, naming a folder for trained probes"
            )
        return torch.from_numpy(states)


class InProcess:
    def __init__(self, model: str, module: Any, tokenizer: Any) -> None:
        self.model, self._module, self._tokenizer = model, module, tokenizer

    async def render(self, request: ChatRequest) -> list[int]:
        return template.render(self._tokenizer, request)

    async def hidden(self, prompt: list[int], replies: list[list[int]]) -> list[Tensor]:
        check_ids(self._module.config, [prompt, *replies])
        states = []
        with torch.no_grad():
            for reply in replies:
                ids = torch.tensor([prompt + reply[:-1]], device=self._module.device)
                output = self._module.base_model(input_ids=ids, use_cache=False)
                states.append(output.last_hidden_state[0, -len(reply) :].to("cpu", copy=True))
        return states


def check_ids(config: Any, sequences: list[list[int]]) -> None:
    if max(map(max, sequences)) >= config.get_text_config().vocab_size:
        raise InputError("the data has token ids that the model lacks; use the model that made it")


async def gather_examples(
    source: Source, data: Sequence[Rollouts], cache: Path | None, progress: Progress
) -> list[Siblings]:
    bar = progress.add_task("hidden states", total=sum(len(each.replies) for each in data))
    pools: list[Siblings] = []
    for each in data:
        states = await hidden_states(source, each.prompt, [r.ids for r in each.replies], cache)
        pools.append([Example(*r, hidden) for r, hidden in zip(each.replies, states, strict=True)])
        progress.advance(bar, len(states))
    return pools


async def hidden_states(
    source: Source, prompt: Prompt, replies: list[list[int]], cache: Path | None
) -> Sequence[Tensor]:
    key = hashlib.sha256(orjson.dumps([source.model, prompt, replies])).hexdigest()
    path = cache and cache / f"{key}.safetensors"
    if path and path.exists():
        joined = safetensors.torch.load_file(path)["hidden"]
    else:
        ids = prompt if isinstance(prompt, list) else await source.render(prompt)
        joined = torch.cat(await source.hidden(ids, replies)).float().clamp(-_HALF, _HALF).half()
        if path:
            write_whole(path, safetensors.torch.save({"hidden": joined}))
    states: Sequence[Tensor] = joined.split(list(map(len, replies)))
    return states
