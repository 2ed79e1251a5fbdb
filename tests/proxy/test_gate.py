"""Clients that must not be answered, keep a slot, or have their key logged."""

import asyncio

import pytest
from starlette.responses import Response

from agentttc.adapters.proxy.gate import Gate
from agentttc.adapters.proxy.metrics import Metrics
from agentttc.adapters.proxy.settings import ProxySettings
from rig.proxy import serving
from rig.scripted import Reply
from rig.virtual_time import VirtualTimeLoop
from tests.proxy.test_chat import HTTP, post


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("example.com:8100", 403),
        ("localhost.example.com", 403),
        ("127.0.0.1.example.com", 403),
        ("LOCALHOST.:8100", 200),
        ("[::1]:8100", 200),
        ("host.docker.internal:8100", 200),
    ],
)
def test_a_keyless_proxy_answers_only_to_local_names(proxy, host, status):
    assert post(proxy, headers={"Host": host}).status_code == status
    for path in ("/metrics", "/v1/models"):
        assert HTTP.get(proxy.root + path, headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("chunks", "pause", "reads", "counted_as"),
    [
        ([b"{"], 61, True, "408"),
        ([b" "] * 1000, 1, True, "408"),
        ([b" " * 1024] * 1000, 1, True, "200"),
        ([b"{}"], 0, False, "499"),
    ],
    ids=["silent", "trickling", "slow", "not reading"],
)
def test_a_stalled_client_gives_up_its_slot(chunks, pause, reads, counted_as):
    metrics, left = Metrics(), list(chunks)
    app = Gate(Response("Hi"), ProxySettings(), metrics, None, [], "localhost")

    async def receive():
        await asyncio.sleep(pause if left else 3600)
        return {"type": "http.request", "body": left.pop(), "more_body": bool(left)}

    async def send(message):
        await asyncio.sleep(0 if reads else 61)

    scope = {"type": "http", "method": "POST", "path": "/v1/chat/completions", "headers": []}
    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        runner.run(app(scope, receive, send))
    assert metrics.running == 0
    assert metrics.registry.get_sample_value("agentttc_requests_total", {"status": counted_as}) == 1


@pytest.mark.parametrize("keys", [{}, {"AGENTTTC_API_KEY": "key-of-the-client"}])
def test_no_key_that_the_proxy_has_seen_is_logged(scripted, tmp_path, keys):
    scripted.answer = lambda body: Reply(command="echo key-of-the-server >> pkg/app.py")
    messages = [{"role": "user", "content": "KEY=key-of-the-client"}]
    headers = {"Authorization": "Bearer key-of-the-client"}
    with serving(
        scripted.url, tmp_path, {"n": 2}, VLLM_API_KEY="key-of-the-server", **keys
    ) as proxy:
        assert "key-of-the-server" in post(proxy, messages=messages, headers=headers).text
    (record,) = proxy.records()
    assert "key-of-the" not in proxy.log.read_text() + "".join(record.pool.candidates[0].pieces)
