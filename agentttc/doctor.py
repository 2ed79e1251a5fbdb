"""What a server supports, and the vLLM flag that fixes each thing that it lacks."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agentttc.actions import ToolCalls
from agentttc.config import TTCConfig
from agentttc.engines.base import Readout
from agentttc.engines.chat import ChatEngine
from agentttc.engines.columns import PLUGIN_FIX
from agentttc.engines.models import find_model
from agentttc.engines.server import TOOL_FLAGS, Endpoint
from agentttc.engines.vllm import VllmEngine
from agentttc.errors import EngineError, ModelNotFoundError
from agentttc.step.replicas import TOKEN_API_FIX, engines_on, server_at

_BURST = 4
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


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    # Empty when nothing is lacking.
    fix: str = ""


class _Unmet(Exception):
    def __init__(self, detail: str, fix: str | None = None) -> None:
        super().__init__(detail)
        self.fix = fix


async def examine(endpoint: Endpoint, model_name: str | None = None) -> AsyncIterator[Check]:
    """Each check as it completes. Raises if the server cannot be reached at all."""
    config = TTCConfig(retries=1, log=None)
    try:
        model = await find_model(server_at(endpoint, config), model_name)
    except ModelNotFoundError as error:
        detail, _, fix = str(error).partition("; ")
        yield Check("model", False, detail, fix)
        return
    window = f", with a window of {model.window} tokens" if model.window else ""
    yield Check("model", True, model.id + window)
    (engine, *_), _ = await engines_on(server_at(endpoint, config), model)
    for name, check, fix in _CHECKS:
        try:
            yield Check(name, True, await check(engine))
        except _Unmet as unmet:
            yield Check(name, False, str(unmet), unmet.fix or fix)
        except EngineError as error:
            yield Check(name, False, str(error).partition("; ")[0], fix)
    yield _signals(engine)


def _signals(engine: VllmEngine) -> Check:
    """It passes either way, since the default strategy runs without the plugin."""
    if engine.probes.has_plugin:
        return Check("signals", True, "from agentttc's plugin, inside the decode step")
    detail = "from logprobs alone: no plugin, which zip-rc, gambit, step and self-certainty need"
    return Check("signals", True, detail, PLUGIN_FIX)


def _ask(text: str, **fields: Any) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}], "temperature": 0, **fields}


async def _complete(engine: ChatEngine, request: dict[str, Any]) -> Any:
    return await engine.server.json("chat/completions", engine.body(request))


async def _tool_calls(engine: VllmEngine) -> str:
    request = _ask("Call the bash tool to run `ls`.", tools=[_TOOL], max_tokens=512)
    message = (await _complete(engine, request))["choices"][0]["message"]
    if not ToolCalls([_TOOL]).parse(message):
        raise _Unmet("asked for a call, the model gave none that the server parsed")
    return "a call came back parsed"


async def _logprobs(engine: VllmEngine) -> str:
    draft = await engine.draft(_ask("Say hello.", max_tokens=4), Readout())
    if not engine.traits.gave_logprobs:
        raise _Unmet("none came back, so edits are ranked by evidence alone")
    return f"came back for {len(draft.tokens())} tokens"


async def _token_api(engine: VllmEngine) -> str:
    await engine.check_token_api()
    return "render, generate and derender answer"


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
        raise _Unmet("the server reports no cache hits", fix)
    least = min(count or 0 for count in hits)
    detail = f"at least {least} of {usages[0]['prompt_tokens']} tokens hit, in a burst of {_BURST}"
    if not any(counts):
        raise _Unmet(detail)
    if not least:
        raise _Unmet(detail, "list the replicas in base_url, in place of their load balancer")
    return detail


_CHECKS: list[tuple[str, Callable[[VllmEngine], Awaitable[str]], str]] = [
    ("tool calls", _tool_calls, f"start vLLM with {TOOL_FLAGS}, or use TTCTextModel"),
    ("logprobs", _logprobs, "start vLLM with --max-logprobs 20"),
    ("token API", _token_api, TOKEN_API_FIX),
    ("prefix cache", _prefix_cache, "start vLLM with --enable-prefix-caching"),
]
