"""Makes a real vLLM say what a test wants, with the model's own logprobs.

Loaded with `--middleware replay.Replay --enable-trace-replay`. vLLM's own trace replay exists
on one endpoint only, and ignores stops. Setting the trace just before a request reaches the
engine keeps all else real: every endpoint, n > 1, stops, parsers, resuming and the cache.

`PUT /replay` takes `{"when": text, "turns": [[draft, sibling, ...], ...]}`. The newest script
whose `when` is in a prompt answers it, from the turn that the prompt has reached. A request with
no seed gets the draft; seeded ones get the siblings, in their order of arrival. A resumed request
goes on with the first reply that fits; with `"branch": true`, with one that its seed picks.
"""

import json
from collections import Counter

from starlette.requests import Request
from starlette.responses import Response
from vllm.v1.engine.output_processor import OutputProcessor

REPLY_HEADER = "<|im_start|>assistant\n"

scripts = {}
branching = set()
arrivals = Counter()


class Replay:
    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        if scope.get("path") != "/replay":
            return await self.app(scope, receive, send)
        script = json.loads(await Request(scope, receive).body())
        scripts.pop(script["when"], None)
        scripts[script["when"]] = script["turns"]
        if script.get("branch"):
            branching.add(script["when"])
        arrivals.clear()
        return await Response()(scope, receive, send)


def trace_for(tokenizer, request):
    ids = request.prompt_token_ids
    text = tokenizer.decode(ids)
    when = next((when for when in reversed(scripts) if when in text), None)
    if not (turns := scripts.get(when)):
        return None
    replies = turns[min(text.count(REPLY_HEADER), len(turns)) - 1]
    header = tokenizer.encode(REPLY_HEADER, add_special_tokens=False)
    start = next(i for i in range(len(ids), 0, -1) if ids[i - len(header) : i] == header)
    prompt, so_far = (request.cache_salt, hash(tuple(ids[:start]))), ids[start:]

    def encoded(reply):
        return [*tokenizer.encode(reply, add_special_tokens=False), tokenizer.eos_token_id]

    if so_far:
        said = tokenizer.decode(so_far).rstrip("\ufffd")
        resumed = [reply for reply in [*replies[1:], replies[0]] if reply.startswith(said)]
        pick = (request.sampling_params.seed or 0) if when in branching else 0
        return encoded(resumed[pick % len(resumed)])[len(so_far) :] if resumed else None
    if request.sampling_params.seed is None:
        arrivals[prompt] = 0
        return encoded(replies[0])
    siblings = replies[1:] or replies
    arrivals[prompt] += 1
    return encoded(siblings[(arrivals[prompt] - 1) % len(siblings)])


def add_request(self, request, *args, _add=OutputProcessor.add_request):
    if scripts and (trace := trace_for(self.tokenizer, request)):
        request.sampling_params = request.sampling_params.clone()
        request.sampling_params.trace_decode_token_ids = trace
    return _add(self, request, *args)


OutputProcessor.add_request = add_request  # Each choice of each request passes here.
