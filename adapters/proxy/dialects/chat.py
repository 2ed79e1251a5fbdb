"""OpenAI's chat completions, which the upstream speaks too."""

import time
from contextlib import suppress

import orjson

from agentttc.actions.reasoning import reasoning_fields
from agentttc.adapters.proxy.dialects.base import Dialect, Json, new_id
from agentttc.adapters.proxy.errors import RefusalError
from agentttc.engines.base import ChatResponse
from agentttc.step.preview import TextField

_DONE = b"data: [DONE]\n\n"
_SENT_AS_TEXT = ("role", "content", "reasoning", "reasoning_content")


class ChatDialect(Dialect):
    path = "/chat/completions"

    def __init__(self, body: Json) -> None:
        self.request = body
        self._envelope: Json = {}

    def whole(self, response: ChatResponse) -> Json:
        return response

    def opening(self, response: ChatResponse) -> bytes:
        self._envelope = {
            "id": response.get("id") or new_id("chatcmpl"),
            "object": "chat.completion.chunk",
            "created": response.get("created") or int(time.time()),
            "model": response.get("model") or self.request["model"],
        } | _those_in(response, "system_fingerprint")
        first = self._chunk({"role": "assistant", "content": ""})
        return _event(first | _those_in(response, "prompt_token_ids"))

    def text(self, field: TextField, text: str) -> bytes:
        return _event(self._chunk(reasoning_fields({field: text}) or {field: text}))

    def ending(self, response: ChatResponse) -> bytes:
        choice, summary = dict(response["choices"][0]), {"ttc": response["ttc"]}
        message = choice.pop("message")
        rest = {key: value for key, value in message.items() if value and key not in _SENT_AS_TEXT}
        calls = enumerate(rest.pop("tool_calls", ()))
        deltas = [rest, *({"tool_calls": [call | {"index": index}]} for index, call in calls)]
        chunks = [self._chunk(delta) for delta in deltas if delta]
        chunks.append(self._envelope | {"choices": [choice | {"delta": {}}]} | summary)
        if (self.request.get("stream_options") or {}).get("include_usage"):
            chunks.append(self._envelope | {"choices": [], "usage": response["usage"]} | summary)
        return b"".join(map(_event, chunks)) + _DONE

    def keep_alive(self) -> bytes:
        return b": keep-alive\n\n"

    def failure(self, refusal: RefusalError) -> bytes:
        error = refusal.fields
        with suppress(ValueError, KeyError, TypeError):
            error = orjson.loads(refusal.upstream_body or b"")["error"]
        return _event({"error": error}) + _DONE

    @staticmethod
    def error_body(refusal: RefusalError) -> bytes:
        return refusal.upstream_body or Dialect.error_body(refusal)

    def _chunk(self, delta: Json) -> Json:
        return self._envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}


def _event(fields: Json) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(fields)


def _those_in(fields: Json, *keys: str) -> Json:
    return {key: fields[key] for key in keys if key in fields}
