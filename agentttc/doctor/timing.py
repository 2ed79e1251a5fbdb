"""Times fan-outs as a step sends them, at the prompt length of a real agent's edit."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from agentttc.engines.base import ChatRequest, Engine, Extension, Prefix, Readout, Tokens

PROMPT_TOKENS = 17_000
REPLY_TOKENS = 256
SIZES = (8, 32)

# Each size is timed so many times, unless that has already taken so many seconds.
_REPEATS, _ENOUGH_SECONDS = 3, 20.0
_SAMPLE_CHARACTERS = 4000
_TOLERANCE = 0.01


class FanoutTime(NamedTuple):
    n: int
    prompt: int
    # Of the draft where n is 1, and else of its siblings.
    seconds: float
    decoded: int
    recomputed: int
    # The same time, in drafts.
    drafts: float


async def time_fanouts(engine: Engine, window: int | None) -> AsyncIterator[FanoutTime]:
    # The prompt's length is only estimated, so it keeps well within a small window.
    length = min(PROMPT_TOKENS, window * 3 // 4) if window else PROMPT_TOKENS
    request, prompt = await _cached_request(engine, length)
    # Replies of one length, whatever the model would have said.
    request |= {"max_tokens": REPLY_TOKENS, "ignore_eos": True, "temperature": 1.0}
    async with aclosing(await engine.open(request)) as prefix:
        seconds, tokens = await _typical(prefix, 1)
        draft = seconds
        for n in (1, *SIZES):
            if n > 1:
                seconds, tokens = await _typical(prefix, n - 1)
            decoded, recomputed = sum(map(len, tokens)), sum(each.prefilled for each in tokens)
            yield FanoutTime(n, prompt, seconds, decoded, recomputed, seconds / draft)


async def _cached_request(engine: Engine, tokens: int) -> tuple[ChatRequest, int]:
    """A request of about so many tokens that the server has just prefilled, and its length.

    It holds real code, since the experts that a model wakes depend on what it reads.
    """
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = f"# {uuid.uuid4().hex}\n" + "".join(file.read_text("utf-8") for file in files)

    async def prefill(characters: int) -> tuple[ChatRequest, int]:
        text = f"{code[:characters]}\n\nExplain this code, at length."
        request = {"messages": [{"role": "user", "content": text}]}
        draft = await engine.draft(request | {"max_tokens": 1}, Readout())
        return request, draft.response["usage"].get("prompt_tokens") or characters // 4

    sample = min(_SAMPLE_CHARACTERS, tokens)
    (_, short), (_, long) = await prefill(sample // 4), await prefill(sample)
    per_token = (sample - sample // 4) / max(long - short, 1)
    characters = sample + round((tokens - long) * per_token)
    request, length = await prefill(characters)
    if abs(length - tokens) > _TOLERANCE * tokens:  # Most of the second try is in the cache.
        request, length = await prefill(characters * tokens // length)
    return request, length


async def _typical(prefix: Prefix, count: int) -> tuple[float, list[Tokens]]:
    """The median time of so many replies at once, and those replies."""
    runs: dict[float, list[Tokens]] = {}
    while len(runs) < _REPEATS and sum(runs) < _ENOUGH_SECONDS:
        began = time.perf_counter()
        replies = await asyncio.gather(*(_decode(prefix, index) for index in range(count)))
        runs[time.perf_counter() - began] = replies
    return median_low(runs), runs[median_low(runs)]


async def _decode(prefix: Prefix, index: int) -> Tokens:
    tokens = Tokens()
    async for run in prefix.decode(Extension(index, (), uuid.uuid4().int % 2**31, Readout())):
        tokens.extend(run)
    return tokens
