"""Each check tries one thing on a server, and says what it found."""

import asyncio
import math
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from agentttc.actions import ToolCalls
from agentttc.engines.base import Readout
from agentttc.engines.cache_layout import KEEP_DECODED_FLAG
from agentttc.engines.chat import ChatEngine
from agentttc.engines.columns import PLUGIN_FIX
from agentttc.engines.metrics import read_metrics
from agentttc.engines.routes import RENDER
from agentttc.engines.server import TOOL_FLAGS
from agentttc.engines.vllm import VllmEngine
from agentttc.errors import CapabilityError, RequestRejectedError
from agentttc.plugin.wire import MISSING
from agentttc.step.replicas import TOKEN_API_FIX

_BURST = 4
_LOGPROBS_FIX = "start vLLM with --max-logprobs 20"
# The finest step at which the GPU's kernels for Qwen3-Next save a state. It must divide a block.
_MATCH_UNIT = 64
_LARGE_BLOCK = 256
_TOOL = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Execute a bash command",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        },
    },
}


class _Lack(Exception):
    def __init__(self, detail: str, fix: str | None = None) -> None:
        super().__init__(detail)
        self.fix = fix


class Unmet(_Lack):
    """The server fails the check."""


class Advice(_Lack):
    """The server passes, and could do better."""


def _ask(text: str, **fields: Any) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}], "temperature": 0, **fields}


async def _complete(engine: ChatEngine, request: dict[str, Any]) -> Any:
    return await engine.server.json("chat/completions", engine.body(request))


async def _tool_calls(engine: VllmEngine) -> str:
    request = _ask("Call the bash tool to run `ls`.", tools=[_TOOL], max_tokens=512)
    message = (await _complete(engine, request))["choices"][0]["message"]
    if not ToolCalls([_TOOL]).parse(message):
        raise Unmet("asked for a call, the model gave none that the server parsed")
    return "a call came back parsed"


async def _logprobs(engine: VllmEngine) -> str:
    draft = await engine.draft(_ask("Say hello.", max_tokens=4), Readout())
    if not engine.traits.gave_logprobs:
        raise Unmet("none came back, so edits are ranked by evidence alone")
    return f"came back for {len(draft.tokens())} tokens"


async def _raw_logprobs(engine: VllmEngine) -> str:
    """Confidence is read from the model's own distribution, which top_k=1 leaves whole."""
    body = engine.body(_ask("Say hello.", max_tokens=2, temperature=1, top_k=1))
    reply = await engine.server.json(
        "chat/completions", body | {"logprobs": True, "top_logprobs": 5}
    )
    if not (entries := (reply["choices"][0].get("logprobs") or {}).get("content")):
        raise Unmet("no logprobs came back", _LOGPROBS_FIX)
    rows = [[top["logprob"] or 0 for top in entry["top_logprobs"]] for entry in entries]
    if any(sum(math.exp(min(value, 1)) for value in row) > 1.05 for row in rows):
        raise Unmet("they are logits, so confidence has another meaning")
    if all(sum(value > MISSING for value in row) <= 1 for row in rows):
        raise Unmet("they are taken after temperature and top_k, which changes confidence")
    return "they are the model's own, before sampling"


async def _token_api(engine: VllmEngine) -> str:
    try:
        await engine.check_token_api()
    except CapabilityError as error:
        raise Unmet(*str(error).split("; ", 1)) from None
    return "render, generate and derender answer"


async def _sampling(engine: VllmEngine) -> str:
    request = {"messages": _ask("Say hello.")["messages"], "max_tokens": 1}
    try:
        defaults = (await engine.call(RENDER, engine.body(request)))["sampling_params"]
    except RequestRejectedError:
        return "unknown: only the token API shows the server's defaults"
    if not (temperature := defaults.get("temperature", 1)) or defaults.get("top_k") == 1:
        raise Unmet("the server's default is greedy, so the repeats of a run would be equal")
    return f"at temperature {temperature:g}, unless a request names one"


async def _prefix_cache(engine: VllmEngine) -> str:
    # Longer than a cache block, which is over 500 tokens on hybrid models.
    words = min(1500, (engine.model.window or 4096) // 2)
    request = _ask(uuid.uuid4().hex + " word" * words, max_tokens=1)
    await _complete(engine, request)
    # A burst, as siblings are: a load balancer may send those to other caches.
    burst = await asyncio.gather(*(_complete(engine, request) for _ in range(_BURST)))
    usages = [reply.get("usage") or {} for reply in burst]
    hits = [(usage.get("prompt_tokens_details") or {}).get("cached_tokens") for usage in usages]
    counts = [count for count in hits if count is not None]
    if not counts:
        fix = "start vLLM with --enable-prompt-tokens-details and --enable-prefix-caching"
        raise Unmet("the server reports no cache hits", fix)
    least = min(count or 0 for count in hits)
    detail = f"at least {least} of {usages[0]['prompt_tokens']} tokens hit, in a burst of {_BURST}"
    if not any(counts):
        raise Unmet(detail)
    if not least:
        raise Unmet(detail, "list the replicas in base_url, in place of their load balancer")
    return detail


async def _decoded_cache(engine: VllmEngine) -> str:
    if not (cache := engine.cache):
        raise Advice("unknown: the server's metrics do not describe a prefix cache")
    if not cache.reply_unit:
        raise Unmet("not kept for this model's layers, so a fork or a resume prefills its thought")
    detail = f"kept: a fork or a resume prefills {cache.reply_unit} tokens at most"
    if cache.prompt_unit > _LARGE_BLOCK:
        fix = f"start vLLM with --prefix-match-unit {math.gcd(cache.block, _MATCH_UNIT)}"
        raise Advice(f"{detail}, but so does each new sibling", fix)
    return detail


async def _load(engine: VllmEngine) -> str:
    if loads := (await read_metrics(engine.server)).loads:
        return f"reported: {sum(load.running for load in loads):g} requests are running"
    raise Advice("not reported, so the server is taken to be busy, and waves stay narrow")


async def _signals(engine: VllmEngine) -> str:
    if engine.probes.has_plugin:
        return "from agentttc's plugin, inside the decode step"
    raise Advice(
        "from logprobs alone: no plugin, which zip-rc, gambit, step and self-certainty need"
    )


# Each with its usual fix. The last reads what the token API's check found.
CHECKS: list[tuple[str, Callable[[VllmEngine], Awaitable[str]], str]] = [
    ("tool calls", _tool_calls, f"start vLLM with {TOOL_FLAGS}, or use TTCTextModel"),
    ("logprobs", _logprobs, _LOGPROBS_FIX),
    ("logprobs mode", _raw_logprobs, "start vLLM without --logprobs-mode"),
    ("token API", _token_api, TOKEN_API_FIX),
    ("sampling", _sampling, "start vLLM with --generation-config vllm, or send a temperature"),
    ("prefix cache", _prefix_cache, "start vLLM with --enable-prefix-caching"),
    ("reply cache", _decoded_cache, f"start vLLM with {KEEP_DECODED_FLAG}"),
    ("load", _load, "start vLLM without --disable-log-stats, and let /metrics through"),
    ("signals", _signals, PLUGIN_FIX),
]
# These are about flags of vLLM, and mean nothing on another server.
ONLY_ON_VLLM = (_raw_logprobs, _sampling, _decoded_cache, _load)
