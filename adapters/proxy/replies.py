"""A step as its client sees it: one completion, or the same as server-sent events."""

from collections.abc import Iterator
from typing import Any

import orjson

from agentttc.engines.base import ChatRequest, ChatResponse
from agentttc.step.selector import Step

KEEP_ALIVE = b": keep-alive\n\n"
DONE = b"data: [DONE]\n\n"


def completion(step: Step) -> ChatResponse:
    """`usage` stays the reply's own. The whole cost is in `ttc`."""
    record, pool = step.record, step.record.pool
    summary = {
        "record": record.id,
        "episode": record.episode,
        "outcome": record.outcome,
        "reason": record.trigger.reason if record.trigger else None,
        "candidates": len(pool.candidates) if pool else 1,
        "winner": (pool and pool.winner) or 0,
        "tokens": record.tokens.model_dump(),
        "seconds": record.seconds.model_dump(),
    }
    return step.response | {"ttc": summary}


def as_stream(step: Step, request: ChatRequest) -> bytes:
    with_usage = bool((request.get("stream_options") or {}).get("include_usage"))
    return b"".join(map(event, _chunks(completion(step), with_usage))) + DONE


def event(fields: dict[str, Any]) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(fields)


def _chunks(whole: ChatResponse, with_usage: bool) -> Iterator[dict[str, Any]]:
    envelope = {key: whole[key] for key in whole if key not in ("choices", "usage", "ttc")}
    envelope["object"] = "chat.completion.chunk"

    def chunk(delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        return envelope | {
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        }

    choice = whole["choices"][0]
    texts = {key: value for key, value in choice["message"].items() if value}
    calls = texts.pop("tool_calls", ())
    yield chunk({"role": texts.pop("role"), "content": ""})
    # Apart, and the thought first: clients take the first content as its end.
    thought = {key: texts.pop(key) for key in list(texts) if "reasoning" in key}
    yield from map(chunk, filter(None, (thought, texts)))
    for index, call in enumerate(calls):
        yield chunk({"tool_calls": [call | {"index": index}]})
    yield chunk({}, choice["finish_reason"]) | {"ttc": whole["ttc"]}
    if with_usage:
        yield envelope | {"choices": [], "usage": whole["usage"], "ttc": whole["ttc"]}
