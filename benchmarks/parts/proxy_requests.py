"""One routine step after a history of any length, in each dialect, and how requests are timed."""

import random
import statistics
import time
from typing import Any, NamedTuple

import aiohttp
import orjson

from rig.proxy import BASH
from rig.replies import thought
from rig.scripted import MODEL

# Each turn holds about 1,000 tokens, at four characters a token.
TURNS = {"short": 1, "100k": 100}
_WARM_UP = 10


class Ask(NamedTuple):
    url: str
    body: dict[str, Any]


def chat_request(turns: int, system: str) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": system},
        {"role": "user", "content": "Fix the bug."},
    ]
    for id, said, arguments, output in _history(turns):
        function = {"name": "bash", "arguments": orjson.dumps(arguments).decode()}
        call = {"id": id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": said, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": output})
    return {"model": MODEL, "messages": messages, "tools": [BASH]}


def responses_request(turns: int, system: str) -> dict[str, Any]:
    items: list[dict[str, Any]] = [{"role": "user", "content": "Fix the bug."}]
    for id, said, arguments, output in _history(turns):
        call = {"call_id": id, "name": "bash", "arguments": orjson.dumps(arguments).decode()}
        items.append({"role": "assistant", "content": [{"type": "output_text", "text": said}]})
        items.append({"type": "function_call"} | call)
        items.append({"type": "function_call_output", "call_id": id, "output": output})
    tool = {"type": "function"} | BASH["function"]
    return {"model": MODEL, "instructions": system, "input": items, "tools": [tool]}


def messages_request(turns: int, system: str) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Fix the bug."}]
    for id, said, arguments, output in _history(turns):
        use = {"type": "tool_use", "id": id, "name": "bash", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        messages.append({"role": "assistant", "content": [{"type": "text", "text": said}, use]})
        messages.append({"role": "user", "content": [result]})
    tool = {"name": "bash", "input_schema": BASH["function"]["parameters"]}
    fields = {"system": system, "messages": messages, "tools": [tool]}
    return {"model": MODEL, "max_tokens": 4096} | fields


def _history(turns: int) -> list[tuple[str, str, dict[str, str], str]]:
    """For each turn: its call's id, what was said, the call's arguments, and their output."""
    return [
        (
            f"call-{turn}",
            thought(turn),
            {"command": f"cat src/part_{turn}.py"},
            "".join(f'    value_{i:03} = compute("key", {turn:4})\n' for i in range(100)),
        )
        for turn in range(turns)
    ]


async def medians(asks: dict[str, Ask], rounds: int, until: bytes = b"") -> dict[str, float]:
    """Milliseconds until the reply holds `until`, or else until it has ended.

    The servers take turns, in a new order each round.
    """
    times: dict[str, list[float]] = {name: [] for name in asks}
    order = random.Random(0)
    bodies = {name: orjson.dumps(ask.body) for name, ask in asks.items()}
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        for _ in range(_WARM_UP + rounds):
            for name in order.sample(list(asks), len(asks)):
                started = time.perf_counter()
                async with session.post(asks[name].url, data=bodies[name]) as response:
                    reply = await (response.content.readuntil(until) if until else response.read())
                    times[name].append(1000 * (time.perf_counter() - started))
                    reply += await response.content.read()
                assert until in reply and b"grep" in reply, f"{name} answered {reply[:300]!r}"
    return {name: statistics.median(values[_WARM_UP:]) for name, values in times.items()}
