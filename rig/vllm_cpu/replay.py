"""Makes a real vLLM say what a test wants, with the model's own logprobs.

Loaded with `--middleware replay.Replay --enable-trace-replay`. vLLM's own trace replay exists
on one endpoint only, and ignores stops. Setting the trace just before a request reaches the
engine keeps all else real: every endpoint, n > 1, stops, parsers, resuming and the cache.

`PUT /replay` takes a script, as playbook.py describes.
"""

import json

from playbook import Playbook
from starlette.requests import Request
from starlette.responses import Response
from vllm.v1.engine.output_processor import OutputProcessor

playbook = Playbook()


class Replay:
    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        if scope.get("path") != "/replay":
            return await self.app(scope, receive, send)
        playbook.add(json.loads(await Request(scope, receive).body()))
        return await Response()(scope, receive, send)


def add_request(self, request, *args, _add=OutputProcessor.add_request):
    if playbook.scripts:
        ids, seed = request.prompt_token_ids, request.sampling_params.seed
        if trace := playbook.answer(self.tokenizer, ids, seed, request.cache_salt):
            request.sampling_params = request.sampling_params.clone()
            request.sampling_params.trace_decode_token_ids = trace
    return _add(self, request, *args)


OutputProcessor.add_request = add_request  # Each choice of each request passes here.
