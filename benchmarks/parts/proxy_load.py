"""Many agents at once through the proxy, over an upstream that fails now and then."""

import asyncio
import itertools
import random
import time
from collections import Counter
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import psutil

from agentttc.engines.chat_stream import ChatStream
from parts.proxy_servers import upstream
from rig.proxy import BASH, Proxy, serving
from rig.replies import thought
from rig.scripted import HANG, MODEL, Failure, Reply

AGENTS = 256
_EDIT_EVERY = 10
_FAULT_RATE = 0.05
_faults = random.Random(0)


def faulty(body: dict[str, Any]) -> Any:
    """The command names the step that asked, so that a crossed reply shows."""
    tag = body["messages"][-1]["content"]
    is_edit = sum(map(int, tag.split("-"))) % _EDIT_EVERY == 0
    reply = Reply(
        reasoning=thought(body.get("seed", 0) % 100),
        command=f"sed -i s/a/b/ src/app.py # {tag}" if is_edit else f"ls # {tag}",
        confidence=_faults.uniform(2, 9),
    )
    if _faults.random() >= _FAULT_RATE:
        return reply
    reply.fault = "break"
    return _faults.choices([Failure(500), Failure(429), reply, HANG], [10, 10, 10, 1])[0]


class _Load:
    def __init__(self, proxy: Proxy, steps: int) -> None:
        self.proxy = proxy
        self.steps = steps
        self.tickets = itertools.count()
        self.counts: Counter[str] = Counter()
        self.agent_of_record: dict[str, int] = {}
        self.memory: list[float] = []

    async def run(self) -> None:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(*(self._agent(session, agent) for agent in range(AGENTS)))

    async def _agent(self, session: aiohttp.ClientSession, agent: int) -> None:
        messages: list[dict[str, Any]] = [{"role": "user", "content": "The same task for all."}]
        while (ticket := next(self.tickets)) < self.steps:
            tag = f"{agent}-{len(messages) // 2}"
            messages.append({"role": "user", "content": tag})
            body = {"model": MODEL, "messages": messages, "tools": [BASH], "stream": agent % 2 == 0}
            while not (answer := await self._ask(session, body)):
                self.counts["errors"] += 1
            message, record = answer
            arguments = orjson.loads(message["tool_calls"][0]["function"]["arguments"])
            self.counts["crossed"] += not arguments["command"].endswith(f"# {tag}")
            self.agent_of_record[record] = agent
            messages.append(message)
            if (ticket + 1) % (self.steps // 10) == 0:
                self.memory.append(psutil.Process(self.proxy.process.pid).memory_info().rss / 2**20)

    async def _ask(
        self, session: aiohttp.ClientSession, body: dict[str, Any]
    ) -> tuple[dict[str, Any], str] | None:
        url = f"{self.proxy.url}/chat/completions"
        async with session.post(url, data=orjson.dumps(body)) as response:
            data = await response.read()
        lines = [line[6:] for line in data.splitlines() if line.startswith(b"data: {")]
        events = [orjson.loads(line) for line in lines or [data]]
        if "error" in events[-1]:
            return None
        stream = ChatStream()
        for event in events:
            stream.add(event)
        return stream.message, events[-1]["ttc"]["record"]


def under_load(folder: Path, steps: int) -> dict[str, Any]:
    # A short timeout, since the upstream sometimes hangs.
    with upstream(faulty) as url, serving(url, folder, {"timeout": 10}) as proxy:
        load, started = _Load(proxy, steps), time.perf_counter()
        asyncio.run(load.run())
        seconds = time.perf_counter() - started
        records = proxy.records()
    outcomes, ids = Counter(r.outcome for r in records), Counter(r.id for r in records)
    answered = [r for r in records if r.id in load.agent_of_record]
    pairs = {(r.episode, load.agent_of_record[r.id]) for r in answered}
    return {
        "agents": AGENTS,
        "steps": steps,
        "fan-outs": outcomes["selected"] + outcomes["fallback"],
        "seconds": round(seconds, 1),
        "replies lost": steps - len(load.agent_of_record),
        "replies crossed": load.counts["crossed"],
        "replies without exactly one record": sum(ids[id] != 1 for id in load.agent_of_record),
        "errors seen, then retried": load.counts["errors"],
        "records of errors": len(records) - len(answered),
        "episodes": len({episode for episode, _ in pairs}),
        "pairs of episode and agent": len(pairs),
        "MiB at each tenth": [round(mib) for mib in load.memory],
    }
