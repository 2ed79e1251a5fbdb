"""A scripted OpenAI-compatible server, for faults and for timing our own overhead.

It has no token API, so clients use the `chat` engine. With `upstream` it relays to a real server
instead, and only records requests and injects faults.
"""

import asyncio
import json
import re
import threading
import uuid
from dataclasses import dataclass

import aiohttp
import orjson
from aiohttp import web

from rig.replies import tool_call

MODEL = "acme/coder"
_TOKEN = re.compile(r"<\|\w+\|>|</?\w+>|\s*\w+|\s*[^\w\s<]|.", re.DOTALL)


@dataclass
class Reply:
    """A message in its parts. Its tokens are words, each with confidence `confidence`."""

    content: str = ""
    command: str | None = None
    reasoning: str = ""
    confidence: float = 5.0
    finish: str | None = None
    # In place of the usual call's name, or its arguments' JSON.
    tool: str = "bash"
    arguments: str | None = None
    logprobs: bool = True
    # After the first chunk: "hang" or "break".
    fault: str | None = None
    # Seconds between chunks.
    delay: float = 0.0
    # A stream waits after its first chunk until this is set.
    gate: threading.Event | None = None

    def deltas(self):
        """(piece, field, text) for each token."""
        if self.reasoning:
            yield "<think>", None, ""
            yield from ((piece, "reasoning", piece) for piece in _TOKEN.findall(self.reasoning))
            yield "</think>", None, ""
        yield from ((piece, "content", piece) for piece in _TOKEN.findall(self.content))
        if self.command is not None or self.arguments is not None:
            yield tool_call("").partition("\n")[0], None, ""
            arguments = self.arguments or json.dumps({"command": self.command})
            yield from ((piece, "arguments", piece) for piece in _TOKEN.findall(arguments))
        yield "<|im_end|>", None, ""


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict[str, str] | None = None

    async def send(self, request):
        error = {"message": self.message, "code": self.status}
        return web.json_response({"error": error}, status=self.status, headers=self.headers)


@dataclass
class Raw:
    """A body that is sent as it is, one write to a part."""

    parts: list[bytes]
    content_type: str = "text/event-stream"

    async def send(self, request):
        response = web.StreamResponse(headers={"Content-Type": self.content_type})
        await response.prepare(request)
        for part in self.parts:
            await response.write(part)
            await asyncio.sleep(0)
        return response


HANG = object()


class Scripted:
    """`answer(body)` gives a Reply, Raw, Failure or HANG. With `upstream`, None relays it."""

    def __init__(self, answer=None, upstream=None, record=True):
        # Unless this is set, the upstream looks like a vLLM that lacks our plugin.
        self.shows_plugin = False
        self.answer = answer or (lambda body: None if upstream else Reply(command="ls"))
        self.upstream = upstream
        self.models = [{"id": MODEL, "owned_by": "vllm", "max_model_len": 131072}]
        self.metrics = ""
        # By path, a Raw or a Failure in place of the usual page.
        self.pages = {}
        self.record = record
        # (path, headers, body) of each POST.
        self.requests = []
        self.running = self.most_running = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def bodies(self, path="/v1/chat/completions"):
        return [body for seen, _, body in self.requests if seen == path]

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)))
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=2**28)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        self.port = runner.addresses[0][1]
        async with aiohttp.ClientSession() as self._session:
            started.set()
            await self._stop.wait()
            await runner.cleanup()

    async def _handle(self, request):
        body = orjson.loads(await request.read()) if request.method == "POST" else None
        if body is not None and self.record:
            self.requests.append((request.path, dict(request.headers), body))
        if page := self.pages.get(request.path):
            return await page.send(request)
        if not self.upstream and request.path != "/v1/chat/completions":
            pages = {"/v1/models": json.dumps({"data": self.models}), "/metrics": self.metrics}
            if request.path not in pages:
                return web.json_response({"detail": "Not Found"}, status=404)
            return web.Response(text=pages[request.path], content_type="application/json")
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            answer = None if body is None else self.answer(body)
            if answer is HANG:
                await asyncio.Future()
            if isinstance(answer, Failure | Raw):
                return await answer.send(request)
            return await (self._reply(request, body, answer) if answer else self._relay(request))
        finally:
            self.running -= 1

    async def _relay(self, request):
        url, data = self.upstream + request.path, await request.read()
        if not self.shows_plugin:
            data = data.replace(b'"agentttc_', b'"unheard_')
        headers = {"Content-Type": "application/json"}
        async with self._session.request(request.method, url, data=data, headers=headers) as reply:
            response = web.StreamResponse(status=reply.status)
            response.content_type = reply.content_type
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    async def _reply(self, request, body, reply):
        deltas = list(reply.deltas())
        called = any(field == "arguments" for _, field, _ in deltas)
        ending = {"finish_reason": reply.finish or ("tool_calls" if called else "stop")}
        usage = {"prompt_tokens": 100, "completion_tokens": len(deltas)}
        usage["total_tokens"] = 100 + len(deltas)
        envelope = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
        if body.get("return_token_ids"):
            envelope["prompt_token_ids"] = list(range(usage["prompt_tokens"]))
        call = {"id": f"call-{uuid.uuid4().hex[:8]}", "type": "function"}

        def choice(key, part):
            texts = {}
            for _, field, text in part:
                texts[field] = texts.get(field, "") + text
            message = {name: texts[name] for name in ("content", "reasoning") if name in texts}
            if "arguments" in texts:
                function = {"name": reply.tool, "arguments": texts["arguments"]}
                message["tool_calls"] = [{"index": 0, **call, "function": function}]
            logprobs = None
            if body.get("logprobs") and reply.logprobs:
                logprobs = {"content": [_entry(piece, reply, body) for piece, _, _ in part]}
            fields = {"index": 0, key: {"role": "assistant"} | message, "logprobs": logprobs}
            if body.get("return_token_ids"):
                fields["token_ids"] = [token_id(piece) for piece, _, _ in part]
            return fields

        if not body.get("stream"):
            if reply.delay:
                await asyncio.sleep(reply.delay)
            whole = {"choices": [choice("message", deltas) | ending], "usage": usage}
            completion = envelope | {"object": "chat.completion"} | whole
            return web.Response(body=orjson.dumps(completion), content_type="application/json")

        async def send(fields):
            chunk = envelope | {"object": "chat.completion.chunk"} | fields
            await response.write(b"data: %b\n\n" % orjson.dumps(chunk))

        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        size = body.get("stream_interval", 1)
        for start in range(0, len(deltas), size):
            last = ending if start + size >= len(deltas) and not reply.fault else {}
            await send({"choices": [choice("delta", deltas[start : start + size]) | last]})
            if reply.delay:
                await asyncio.sleep(reply.delay)
            while reply.gate and not reply.gate.is_set():
                await asyncio.sleep(0.01)
            if reply.fault == "break":
                request.transport.abort()
                return response
            if reply.fault == "hang":
                await asyncio.Future()
        await send({"choices": [], "usage": usage})
        await response.write(b"data: [DONE]\n\n")
        return response


def token_id(piece):
    return len(piece) + 1000


def _entry(piece, reply, body):
    """As vLLM writes one, so that it costs a client as much to read."""
    token = f"token_id:{token_id(piece)}" if body.get("return_tokens_as_token_ids") else piece
    rival = {"token": token, "logprob": -reply.confidence, "bytes": list(token.encode())}
    top = [rival] * body.get("top_logprobs", 0)
    return rival | {"bytes": list(piece.encode()), "top_logprobs": top}
