"""Starting, guarding, measuring and stopping the proxy."""

import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentttc import ConfigError, TextBlock
from agentttc.adapters.proxy.settings import load_settings
from rig.proxy import SERVE, environment, serving, until
from rig.scripted import HANG, Failure, Reply
from rig.vllm import free_port
from tests.proxy.replies import edits
from tests.proxy.test_chat import HTTP, post


def metrics(proxy):
    families = text_string_to_metric_families(HTTP.get(f"{proxy.root}/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def is_listening(proxy):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", httpx.URL(proxy.url).port)) == 0


def test_metrics_count_steps_tokens_and_statuses(proxy, upstream):
    before = metrics(proxy)
    upstream.answer = edits()
    decoded = post(proxy).json()["ttc"]["tokens"]["decoded"]
    post(proxy, messages=[])

    grown = {key: value - before.get(key, 0) for key, value in metrics(proxy).items()}
    assert grown["agentttc_steps_total", "selected"] == 1
    assert grown["agentttc_drafts_replaced_total",] == 1
    assert grown["agentttc_tokens_total", "decoded"] == decoded
    assert grown["agentttc_requests_total", "200"] == grown["agentttc_requests_total", "400"] == 1


def test_keys_guard_all_but_health_and_stay_on_their_own_side(scripted, tmp_path):
    keys = {"AGENTTTC_API_KEY": "key-of-the-proxy", "VLLM_API_KEY": "key-of-the-server"}
    ours = {"Authorization": "Bearer key-of-the-proxy"}
    with serving(scripted.url, tmp_path, **keys) as proxy:
        assert HTTP.get(f"{proxy.root}/health").json() == {"status": "ok"}
        for path in ("/metrics", "/v1/models"):
            assert HTTP.get(proxy.root + path).status_code == 401
        wrong = post(proxy, headers={"Authorization": "Bearer key-of-the-server"})
        assert (wrong.status_code, wrong.json()["error"]["code"]) == (401, "invalid_api_key")

        assert post(proxy, headers=ours).status_code == 200
        scripted.answer = lambda body: Failure(403, "key-of-the-server has expired")
        assert post(proxy, headers=ours).json()["error"]["message"] == "[redacted] has expired"
    assert {seen["Authorization"] for _, seen, _ in scripted.requests} == {
        "Bearer key-of-the-server"
    }


def test_a_full_proxy_says_429_and_a_stop_lets_steps_finish_within_its_grace(scripted, tmp_path):
    gate = threading.Event()
    scripted.answer = lambda body: HANG if body.get("user") else Reply(content="Hi", gate=gate)
    settings = {"max_requests": 2, "shutdown_grace": 2}
    with serving(scripted.url, tmp_path, proxy=settings) as proxy, ThreadPoolExecutor() as threads:
        stuck = threads.submit(post, proxy, user="stuck")
        until(lambda: scripted.running == 1)
        slow = threads.submit(post, proxy, ttc={"stream": True})  # Only a stream has a gate.
        until(lambda: scripted.running == 2)
        refused = post(proxy)
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert metrics(proxy)["agentttc_requests_running",] == 2

        proxy.process.send_signal(signal.SIGTERM)
        until(lambda: not is_listening(proxy))
        gate.set()

        assert slow.result().json()["choices"][0]["message"]["content"] == "Hi"
        assert stuck.result().json()["error"]["code"] == "shutting_down"
        assert proxy.process.wait(20) == 0
    assert [record.outcome for record in proxy.records()] == ["routine", "cancelled"]
    assert "Traceback" not in (tmp_path / "stderr").read_text()


def test_an_upstream_that_is_down_gives_502(tmp_path):
    with serving(f"http://127.0.0.1:{free_port()}/v1", tmp_path, {"retries": 0}) as proxy:
        answer = post(proxy)
    assert answer.status_code == 502
    assert "cannot reach" in answer.json()["error"]["message"]


def test_a_bad_start_is_one_line_that_names_the_fix(scripted):
    for options, fix in [
        (["--host", "0.0.0.0"], "set AGENTTTC_API_KEY"),
        (["--port", str(scripted.port)], "change --host or --port"),
    ]:
        command = [*SERVE, "--upstream", scripted.url, *options]
        done = subprocess.run(
            command, env=environment(), capture_output=True, text=True, timeout=60
        )
        (line,) = done.stderr.splitlines()
        assert done.returncode == 1 and line.startswith("error: ") and fix in line


@pytest.mark.parametrize("ttc", ["n: 8\r\n", "ttc: {n: 8}\r\n", "model: {ttc: {n: 8}}\r\n"])
def test_a_config_holds_the_proxys_section_beside_any_form_of_ttc(tmp_path, ttc):
    path = tmp_path / "proxy.yaml"
    path.write_text(f"\ufeff{ttc}proxy:\r\n  action_pattern: <run>(.*?)</run>\r\n")
    config, settings = load_settings(str(path))
    assert (config.n, settings.text_format) == (8, TextBlock("<run>(.*?)</run>"))


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("proxy: {max_request: 3}", "did you mean 'max_requests'"),
        ("proxy: {actions: aider}", "search-replace"),
        ("proxy: {action_pattern: '(a)(b)'}", "one group"),
        ("engine: local", "needs a model server"),
    ],
)
def test_a_bad_config_is_explained(tmp_path, text, says):
    (path := tmp_path / "proxy.yaml").write_text(text)
    with pytest.raises(ConfigError, match=says):
        load_settings(str(path))
