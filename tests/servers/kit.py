"""Edit steps on the weightless servers."""

import asyncio
import json
import time
import uuid

from agentttc import Selector, ToolCalls, TTCConfig
from agentttc.adapters.mini import TTCModel
from rig.replies import harmony, thought, xml_call

BLOCKS = {"gpt-oss": 64, "hybrid": 576}


def reply(server, thinking, command):
    if server.model == "gpt-oss":
        return harmony(thinking, command)
    return f"{thinking}\n\n{xml_call(command)}"


def edits(server, count, words):
    """Distinct edits, whose thoughts have about so many tokens, give or take a fifth."""
    lengths = [round(words * (0.8 + 0.4 * (number * 13 % 32) / 31)) for number in range(count)]
    return [
        reply(server, thought(number, length), f"sed -i s/None/{number}/ app.py")
        for number, length in enumerate(lengths)
    ]


def request_for(server, *turns, words=3000, block_end=False, **script):
    """A request that gets the turns, and whose prompt is in no cache.

    With `block_end` the prompt fills its last block, which is the worst case: every sibling
    computes that block again.
    """
    message = {"role": "user", "content": f"{server.script(*turns, **script)} {thought(0, words)}"}
    request = {"messages": [message], "tools": TTCModel.tools, "cache_salt": uuid.uuid4().hex}
    if block_end:
        length = len(json.loads(server.call("/v1/chat/completions/render", request))["token_ids"])
        message["content"] += " so" * (-length % BLOCKS[server.model])
    return request


def step(server, request, **ttc):
    selector = Selector(server.model, server.url, TTCConfig(**ttc))
    return asyncio.run(selector.step(request, ToolCalls(TTCModel.tools)))


def settled_steps(server):
    """The scheduler's steps since they were last taken, once aborts have reached it."""
    steps = server.take_steps()
    time.sleep(0.05)
    while more := server.take_steps():
        steps += more
        time.sleep(0.05)
    return steps
