"""Reads what a server sends: server-sent events or one document, whatever its content type says."""

import json
import re
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import orjson

DONE = b"[DONE]"
# The key of an event that holds the JSON of its logprobs.
UNREAD_LOGPROBS = "unread_logprobs"

_STREAM_STARTS = (b"d", b"e", b"i", b"r", b":")  # data, event, id, retry, or a comment.
# orjson would round a long integer among them to a float.
_ARGUMENTS_AS_OBJECT = re.compile(rb'"arguments"\s*:\s*\{')
# As vLLM and OpenAI write them: how a choice's logprobs open, and their last entry's alternatives.
_LOGPROBS, _ENTRIES, _TOP = b'"logprobs":', b'{"content":[{', b'"top_logprobs":[{'
_TO_THEIR_END = re.compile(
    rb'(?:[^"\[\]]++|"(?:[^"\\]|\\.)*+"|\[[\d,]*+\])*+\]\}\](?:,"refusal":null)?\}'
)


async def payloads_in(content: aiohttp.StreamReader) -> AsyncIterator[list[bytes]]:
    """The data of the events, as many at a time as have arrived."""
    pending = b""
    while not pending and (data := await content.readany()):
        pending = data.lstrip()  # Gateways send blank lines to keep a slow request alive.
    if pending and not pending.startswith(_STREAM_STARTS):
        yield [pending + await content.read()]
        return
    while pending:
        *lines, rest = pending.split(b"\n")
        yield _data_in(lines)
        data = await content.readany()
        pending = rest + data if data else b""
        if not data and (rest.rstrip().endswith(DONE) or object_in(rest[5:])):
            yield _data_in([rest])  # The last line may have no ending.


def _data_in(lines: list[bytes]) -> list[bytes]:
    """Without the words that some gateways send to keep a stream alive."""
    payloads = (line[5:].strip() for line in lines if line.startswith(b"data:"))
    return [data for data in payloads if data.startswith(b"{") or data == DONE]


def object_in(data: bytes) -> dict[str, Any] | None:
    """Python's parser takes what orjson does not: -Infinity, and half of a surrogate pair."""
    exact = b'"arguments"' in data and _ARGUMENTS_AS_OBJECT.search(data)
    for parse in (json.loads,) if exact else (orjson.loads, json.loads):
        try:
            value = parse(data)
        except (ValueError, RecursionError):
            continue
        return value if isinstance(value, dict) else None
    return None


def split_logprobs(data: bytes) -> tuple[bytes, bytes]:
    """A chat reply with null for its logprobs, and their JSON. Or all of it, and nothing.

    They are most of a draft's bytes, and only a critical step reads them.
    """
    start, last = data.find(_LOGPROBS + _ENTRIES) + len(_LOGPROBS), data.rfind(_TOP)
    if len(_LOGPROBS) <= start < last and (end := _TO_THEIR_END.match(data, last + len(_TOP))):
        rest = b"%bnull%b" % (data[:start], data[end.end() :])
        if not _ARGUMENTS_AS_OBJECT.search(rest):  # Those could hold anything.
            return rest, data[start : end.end()]
    return data, b""


def reason_in(body: bytes) -> str:
    """The message in an error's body, or else all of it."""
    match object_in(body):
        case {"error": {"message": message, "metadata": {"raw": cause}}}:
            reason = f"{message}: {cause}"  # A gateway's, with what its provider said.
        case {"error": {"message": message, "param": str(field)}} if field not in str(message):
            reason = f"{message} ({field})"
        case {"error": {"message": message}}:
            reason = str(message)
        case _:
            reason = body.decode(errors="replace")
    return " ".join(reason.split())
