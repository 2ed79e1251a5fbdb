"""Runs the real step flow on a made-up or recorded pool, with no server.

This is not `rescore`'s engine, which can only repeat a log. This one streams a draft, reorders and
breaks streams, and so writes the logs against which that one is tested.
"""

import asyncio
import random
from dataclasses import dataclass

from agentttc import Selector, TextBlock, TTCConfig
from agentttc.engines.base import CONFIDENCE, Capabilities, Draft, Tokens
from agentttc.errors import EngineError
from agentttc.runtime import run_sync
from agentttc.step.replicas import Replica

FORMAT = TextBlock(r"```\w*\n(.*?)\n```")


@dataclass
class Trace:
    pieces: list
    confidence: list
    finish: str = "stop"
    fails_at: int | None = None

    @classmethod
    def of(cls, thought, command="sed -i s/a/b/ app.py", action_tokens=4, **fields):
        """`thought` is a confidence curve. With no command, the reply has no action."""
        action = ["```bash\n", command, *[" "] * action_tokens, "\n```"] if command else ["hm"]
        pieces = ["w"] * len(thought) + ["</think>", *action]
        return cls(pieces, [*thought, *[15.0] * (len(action) + 1)], **fields)

    def run(self, start, end, signals=True):
        end = min(end, len(self.pieces))
        tokens = Tokens(list(range(start, end)))
        if signals:
            tokens.pieces = self.pieces[start:end]
            tokens.signals = {CONFIDENCE: self.confidence[start:end]}
        tokens.finish = self.finish if end == len(self.pieces) else None
        return tokens

    def message(self, length=None):
        thought, closed, answer = "".join(self.pieces[:length]).partition("</think>")
        return {"role": "assistant", "reasoning": closed and thought, "content": answer or thought}


class ReplayedEngine:
    """In lockstep, `chunk` tokens at a time; with `jitter`, in a seeded random order instead."""

    name = "replayed"

    def __init__(self, traces, resumable=True, jitter=None, chunk=16):
        self.traces, self.resumable, self.chunk = traces, resumable, chunk
        self.capabilities = Capabilities(resume=resumable)
        self.random = None if jitter is None else random.Random(jitter)
        self.parsed, self.extensions = [], []

    async def _next_end(self, position):
        for _ in range(self.random.randint(1, 12) if self.random else 8):
            await asyncio.sleep(0)
        return position + (self.random.randint(1, self.chunk) if self.random else self.chunk)

    async def draft(self, request, readout, watch=None):
        trace, position = self.traces[0], 0

        def so_far(length):
            choice = {"message": trace.message(length), "finish_reason": trace.finish}
            return Draft({"choices": [choice], "usage": {}}, lambda: trace.run(0, length))

        while (position := await self._next_end(position)) < len(trace.pieces):
            if watch:
                watch(so_far(position))
        return so_far(position)

    async def open(self, request):
        return self

    async def decode(self, extension):
        self.extensions.append(extension)
        trace, position = self.traces[extension.candidate], len(extension.after)
        halts = (
            i + 1
            for i, piece in enumerate(trace.pieces)
            if self.resumable and i >= position and piece in extension.halt_at
        )
        last = next(halts, len(trace.pieces))
        while True:
            end = min(await self._next_end(position), last)
            if trace.fails_at is not None and end > trace.fails_at:
                raise EngineError("lost")
            yield trace.run(position, end, signals=extension.readout is not None)
            if (position := end) == last:
                return

    async def parse(self, candidate, tokens):
        self.parsed.append(candidate)
        return self.traces[candidate].message()

    async def aclose(self):
        pass


def replay(engine, format=FORMAT, request=None, workspace=None, **settings):
    """The Step that `settings` make of an engine's pool, or of a list of traces."""
    engine = ReplayedEngine(engine) if isinstance(engine, list) else engine

    class Replaying(Selector):
        async def replica_for(self, episode):
            return Replica(engine, asyncio.Semaphore(self.config.limits.in_flight))

    config = TTCConfig(**{"n": len(engine.traces), "log": None} | settings)
    selector = Replaying("model", "http://127.0.0.1/v1", config)
    request = {"messages": [], "seed": 0} | (request or {})
    return run_sync(selector.step(request, format, workspace=workspace))
