"""The ways to take a step. Each has its own cache salt, and returns the tokens that it decoded."""

import subprocess
import sys
import uuid

import numpy as np
import orjson

from agentttc.adapters.mini import TTCTextModel
from agentttc.engines.logprobs import read_logprobs
from agentttc.pool import MIN_REASONING_TOKENS
from agentttc.strategies import Consilience
from parts.workloads import ACTION_REGEX

N = 32

# Its reward is free here, which no real one is. Unseeded, all 32 get the draft's length.
ITS_HUB = """
import asyncio, json, sys, time
import its_hub
class Length(its_hub.AbstractOutcomeRewardModel):
    def score(self, messages, **_):
        return [len(str(each)) for each in messages]
    async def ascore(self, messages, **_):
        return self.score(messages)
url, model, prompt, n = sys.argv[1:]
lm = its_hub.OpenAICompatibleLanguageModel(url, "none", model)
start = time.perf_counter()
asyncio.run(its_hub.BestOfN(Length()).ainfer(lm, prompt, int(n)))
print(time.perf_counter() - start)
"""


class Plain:
    def __init__(self, server):
        self.server = server
        self.salt = uuid.uuid4().hex

    def complete(self, messages, **fields):
        body = {"messages": messages, "cache_salt": self.salt, **fields}
        return orjson.loads(self.server.call("/v1/chat/completions", body))

    def step(self, messages):
        return self.complete(messages)["usage"]["completion_tokens"]


class Recipe(Plain):
    """What the published recipe does once it has its draft: 31 whole replies, then their scores."""

    def step(self, messages):
        reply = self.complete(messages, n=N - 1, seed=0, logprobs=True, top_logprobs=6)
        max(map(self._score, reply["choices"]))
        return reply["usage"]["completion_tokens"]

    @staticmethod
    def _score(choice):
        tokens = read_logprobs(choice["logprobs"]["content"], 5)
        thought = tokens.pieces.index("</think>")
        curve = tokens.signals["confidence"][: thought if thought >= MIN_REASONING_TOKENS else None]
        return Consilience().measure(np.array(curve), None)


class Ours:
    def __init__(self, server, preset, log):
        self.model = TTCTextModel(
            model_name=server.model,
            base_url=server.url,
            action_regex=ACTION_REGEX,
            model_kwargs={"cache_salt": uuid.uuid4().hex},
            # No limit may cut a pool: that would be a saving that the recipe does not get.
            ttc={"preset": preset, "log": log, "limits": {"deadline": 1e5, "stall": 1e5}},
        )

    def step(self, messages):
        reply = self.model.query(messages)
        record = self.model.last_record
        candidates = record.pool.candidates if record.pool else []
        if record.error or any(candidate.fate == "failed" for candidate in candidates):
            sys.exit(f"a step failed, so its time means nothing: {record.error}")
        if record.outcome != ("selected" if "<<E" in reply["content"] else "routine"):
            sys.exit(f"a step did not fan out as scripted: {record.trigger.reason}")
        return record.tokens.decoded


def its_hub_seconds(python, server, prompt):
    command = [python, "-c", ITS_HUB, server.url, server.model, prompt, str(N)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
