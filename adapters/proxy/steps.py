"""Runs a chat request as one step, whichever dialect it came in."""

from dataclasses import dataclass
from typing import Any

from agentttc.actions import ToolCalls
from agentttc.adapters.proxy.episodes import Episodes
from agentttc.adapters.proxy.metrics import Metrics
from agentttc.adapters.proxy.settings import ProxySettings
from agentttc.adapters.proxy.upstream import CHAT, Upstream
from agentttc.adapters.proxy.winners import WinnerMemory
from agentttc.engines.base import ChatRequest, ChatResponse
from agentttc.errors import ModelNotFoundError
from agentttc.log.records import StepRecord
from agentttc.step.preview import Preview, Show
from agentttc.step.request import asks_for_tokens


@dataclass(frozen=True)
class Caller:
    """What a request says beside its prompt."""

    # Its key for the upstream.
    key: str | None
    episode: str | None
    overrides: dict[str, Any]


class StepRunner:
    def __init__(self, upstream: Upstream, settings: ProxySettings, metrics: Metrics) -> None:
        self._upstream = upstream
        self._text_format = settings.text_format
        self._metrics = metrics
        self._episodes = Episodes()
        self._winners = WinnerMemory()

    async def run(
        self, request: ChatRequest, caller: Caller, show: Show | None = None
    ) -> ChatResponse:
        """`show` gets all of the reply's text. The response has the step's summary in `ttc`."""
        messages, tools = request["messages"], request.get("tools")
        overrides = caller.overrides
        if not show:
            overrides = self._upstream.in_time_without_a_stream(overrides)
        selector = self._upstream.selector(request["model"], caller.key, overrides)
        episode = caller.episode or self._episodes.continued_by(messages)
        format = ToolCalls(tools) if tools else self._text_format
        request = request | {"messages": self._winners.restored(caller.key, messages)}
        preview = show and Preview(format, show, request.get("include_reasoning") is not False)
        # Tokens must spell the text beside them, so with those all waits for the winner.
        live = None if asks_for_tokens(request) else preview
        try:
            step = await selector.step(
                request, format, episode=episode, preview=live, unstreamed=not live
            )
        except ModelNotFoundError:
            # We saw that in its list of models. Let the upstream say so in its own words.
            hello = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
            await self._upstream.server(caller.key).json(CHAT, hello | {"model": request["model"]})
            raise
        self._metrics.count(step.record)
        message = shown = step.response["choices"][0]["message"]
        if preview:
            shown = preview.finish(step.response)
            self._winners.remember(caller.key, shown, message)
        if not caller.episode:
            self._episodes.remember(episode, messages, shown)
        return step.response | {"ttc": _summary(step.record)}


def _summary(record: StepRecord) -> dict[str, Any]:
    """A response's `usage` is its reply's alone. This has the whole cost."""
    pool = record.pool
    return {
        "record": record.id,
        "episode": record.episode,
        "outcome": record.outcome,
        "reason": record.trigger.reason if record.trigger else None,
        "candidates": len(pool.candidates) if pool else 1,
        "winner": (pool and pool.winner) or 0,
        "tokens": record.tokens.model_dump(),
        "seconds": record.seconds.model_dump(),
    }
