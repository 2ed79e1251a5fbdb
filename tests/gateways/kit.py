"""Steps against a scripted server that is not vLLM."""

import asyncio
import itertools
import json

from agentttc import Client
from rig.scripted import MODEL, Raw, Reply

TASK = [{"role": "user", "content": "Fix the bug."}]
RIGHT, WRONG = (f"sed -i 's/a - b/a {sign} b/' pkg/calc.py" for sign in "+*")


def tool(name, *required):
    properties = {key: {"type": "string"} for key in required}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


BASH = [tool("bash", "command")]


def steps(server, count, tools=BASH, model=MODEL, ttc=None, messages=TASK, actions=None, **fields):
    """In an event loop of their own, so that nothing is known of the server."""

    async def run():
        client = Client(
            model, server.url, {"log": None, "stream": True} | (ttc or {}), actions=actions
        )
        return [await client.achat(messages, tools, **fields) for _ in range(count)]

    return asyncio.run(run())


def step(server, **options):
    return steps(server, 1, **options)[0]


def pool(draft, *siblings):
    """Siblings are the requests with a seed. They get their answers in turn."""
    queue = itertools.cycle(siblings)
    return lambda body: next(queue) if "seed" in body else draft


def edit(command, **fields):
    return Reply(content="The sign is wrong.", command=command, **fields)


def command_of(reply):
    return json.loads(reply.message["tool_calls"][0]["function"]["arguments"])["command"]


def chunk(delta=None, finish=None, **fields):
    return {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **fields}


def call_chunk(command, finish=None, **fields):
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    return chunk({"tool_calls": [{"index": 0, "id": "a", "function": function}]}, finish, **fields)


def sse(*chunks, done=True):
    return Raw([f"data: {json.dumps(each)}\n\n".encode() for each in chunks] + [DONE] * done)


DONE = b"data: [DONE]\n\n"
