"""Servers that give no logprobs, refuse fields, limit the rate, or charge."""

import subprocess
import sys
import time
from email.utils import formatdate

import pytest

import agentttc
from agentttc.engines.hosting import sign_of_hosting
from agentttc.engines.models import ServedModel
from agentttc.engines.rate_limits import wait_asked
from agentttc.engines.server import Endpoint
from rig.scripted import MODEL, Failure, Reply
from tests.gateways.kit import (
    BASH,
    RIGHT,
    TASK,
    WRONG,
    call_chunk,
    chunk,
    command_of,
    edit,
    pool,
    sse,
    step,
    steps,
)

BARE_POOL = edit(WRONG, logprobs=False), edit(RIGHT, logprobs=False)


def refusing(is_refused, reason, answer, status=400):
    return lambda body: Failure(status, reason) if is_refused(body) else answer(body)


@pytest.mark.parametrize("refused", [False, True])
def test_with_no_logprobs_evidence_picks_and_says_so_once(gateway, caplog, refused):
    gateway.answer = refusing(
        lambda body: refused and "logprobs" in body, "logprobs is not supported", pool(*BARE_POOL)
    )
    size = len(list(BARE_POOL[0].deltas()))
    for reply in steps(gateway, 2):
        record = reply.record
        assert (command_of(reply), len(record.pool.candidates)) == (RIGHT, 6)
        assert (record.tokens.reply, record.tokens.decoded) == (size, 6 * size)
    assert caplog.text.count("ranked by evidence alone") == 1
    assert len(gateway.bodies()) == 12 + refused


def test_tokens_that_come_with_no_logprobs_are_counted_beside_those_that_do(gateway):
    text = chunk({"content": "So"})
    text["choices"][0]["logprobs"] = {"content": [{"token": "So", "top_logprobs": []}]}
    reply = sse(text, call_chunk(RIGHT, "stop", usage={"completion_tokens": 30}))
    gateway.answer = pool(reply, reply)
    assert step(gateway, ttc={"n": 2}).record.tokens.decoded == 60


def test_the_judge_needs_no_logprobs(gateway):
    edits, verdict = pool(*BARE_POOL), Reply(content="Either will do. A", logprobs=False)
    gateway.answer = lambda body: edits(body) if body["messages"] == TASK else verdict
    record = step(gateway, ttc={"n": 2, "evidence": ["judge"]}).record
    asked = sum(body["messages"] != TASK for body in gateway.bodies())
    edit_size, verdict_size = (len(list(each.deltas())) for each in (BARE_POOL[0], verdict))
    assert asked and record.tokens.decoded == 2 * edit_size + asked * verdict_size


def test_only_a_strategy_with_nothing_else_is_refused_and_only_at_an_edit(gateway):
    gateway.answer = pool(*BARE_POOL)
    with pytest.raises(agentttc.CapabilityError, match=r"no logprobs.*default preset"):
        step(gateway, ttc={"preset": "consilience"})
    assert command_of(step(gateway, ttc={"n": 3, "strategy": "vote", "evidence": []})) == RIGHT
    assert step(gateway, ttc={"preset": "consilience", "n": 1}).record.outcome == "draft"
    gateway.answer = pool(Reply(command="ls", logprobs=False))
    assert step(gateway, ttc={"preset": "consilience"}).record.outcome == "routine"


def test_a_log_with_no_logprobs_opens_and_replays(gateway, tmp_path):
    gateway.answer = pool(*BARE_POOL)
    step(gateway, ttc={"log": (log := tmp_path / "log.jsonl")})
    for arguments in ["view", log], ["rescore", log, "--strategy", "consilience"]:
        command = [sys.executable, "-m", "agentttc", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("cap", "reason"),
    [
        (5, "Requested sample logprobs of 6, which is greater than max allowed: 5"),
        (2, "Invalid 'top_logprobs': Range of top_logprobs should be [0, 2]"),
        (3, "top_logprobs exceeds this model's limit"),
    ],
)
def test_a_lower_cap_on_logprobs_is_learnt_once(gateway, cap, reason):
    answer = pool(edit(WRONG), edit(RIGHT, confidence=2))
    gateway.answer = refusing(lambda body: body["top_logprobs"] > cap, reason, answer)
    replies = steps(gateway, 2, ttc={"preset": "consilience", "n": 2})
    assert list(map(command_of, replies)) == [RIGHT] * 2
    assert [body["top_logprobs"] for body in gateway.bodies()] == [6] + [cap] * 4


@pytest.mark.parametrize("reason", ["Unrecognized request argument supplied: {}", "Bad Request"])
@pytest.mark.parametrize(
    "field",
    [
        "seed",
        "stream_options",
        "stream_interval",
        "return_tokens_as_token_ids",
        "logprobs",
        "stream",
    ],
)
def test_a_refused_field_is_left_out_from_then_on(scripted, field, reason):
    scripted.answer = refusing(
        lambda body: field in body, reason.format(field), lambda _: edit(RIGHT)
    )
    *_, last = steps(scripted, 2, ttc={"n": 2})
    assert [candidate.fate for candidate in last.record.pool.candidates] == ["won", "outranked"]
    draft, sibling = scripted.bodies()[-2:]
    assert field not in draft | sibling
    assert ("logprobs" in draft, "stream" in draft) == (field != "logprobs", field != "stream")


def test_llama_cpp_behind_a_gateway_keeps_its_logprobs(gateway):
    gateway.answer = refusing(
        lambda body: all(map(body.get, ("stream", "tools", "logprobs"))),
        "logprobs is not supported with tools + stream",
        pool(edit(WRONG), edit(RIGHT, confidence=2)),
    )
    assert command_of(step(gateway, ttc={"preset": "consilience", "n": 2})) == RIGHT
    assert [body.get("stream") for body in gateway.bodies()] == [True, None, None]


def test_only_vllm_is_sent_vllms_own_fields(gateway):
    step(gateway, stream_interval=1)
    assert not gateway.bodies()[0].keys() & {"stream_interval", "return_tokens_as_token_ids"}


def test_the_callers_own_mistake_is_not_bargained_over(gateway):
    gateway.answer = lambda body: Failure(400, "Unsupported parameter: 'top_k'")
    with pytest.raises(agentttc.RequestRejectedError, match="top_k"):
        step(gateway, top_k=5)
    assert len(gateway.bodies()) == 1


@pytest.mark.parametrize("limited", ["draft", "siblings"])
def test_retry_after_is_waited_out(gateway, limited):
    answer, times = pool(edit(WRONG), edit(RIGHT)), []

    def is_early(body):
        if ("seed" in body) == (limited == "siblings"):
            times.append(time.monotonic())
            return times[-1] < times[0] + 0.9
        return False

    refusal = Failure(429, "slow down", {"Retry-After": "1"})
    gateway.answer = lambda body: refusal if is_early(body) else answer(body)
    assert command_of(step(gateway, ttc={"n": 3})) == RIGHT
    assert len(times) <= (4 if limited == "siblings" else 2)


def test_a_spent_quota_is_not_waited_for(gateway):
    refusal = Failure(429, "come back tomorrow", {"Retry-After": "86400"})
    gateway.answer = pool(edit(WRONG), refusal)
    reply = step(gateway, ttc={"n": 3})
    assert (command_of(reply), reply.record.outcome) == (WRONG, "fallback")
    gateway.answer = lambda body: refusal
    with pytest.raises(agentttc.ServerUnavailableError, match="tomorrow"):
        step(gateway)


def test_retry_after_may_be_a_date_or_nonsense():
    error = agentttc.EngineError("slow down")
    for header, wait in (formatdate(time.time() + 30, usegmt=True), 30), ("soon", 0), ("-1", 0):
        error.retry_after = header
        assert wait_asked(error) == pytest.approx(wait, abs=2)


@pytest.mark.parametrize(
    ("host", "owner", "hosted"),
    [
        ("api.example.com", "system", True),
        ("gpu.example.com", "vllm", False),
        *((host, None, False) for host in ("127.0.0.1", "[::1]", "localhost", "10.1.2.3", "gpu7")),
        ("llm.team.svc.cluster.local", None, False),
    ],
)
def test_what_counts_as_hosted(host, owner, hosted):
    endpoint = Endpoint(f"https://{host}/v1")  # Only its spelling is read.
    assert bool(sign_of_hosting(endpoint, ServedModel("m", owner=owner))) == hosted


@pytest.mark.parametrize(
    ("price", "ttc", "n"), [("0.000002", {}, 8), ("0.000002", {"n": 12}, 12), ("0", {}, 32)]
)
def test_where_samples_have_a_price_n_is_8_unless_it_is_set(gateway, caplog, price, ttc, n):
    gateway.models[0]["pricing"] = {"completion": price}
    gateway.answer = pool(edit(WRONG), edit(RIGHT))
    replies = steps(gateway, 2, ttc={"preset": "default", "waves": False} | ttc)
    assert [len(reply.record.pool.candidates) for reply in replies] == [n, n]
    assert caplog.text.count("hosted API") == (n == 8)


def test_a_server_that_reports_costs_gets_its_totals_shown(gateway):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.25}
    routine, edits = (sse(call_chunk(each, "stop", usage=usage)) for each in ("ls", RIGHT))
    gateway.answer = lambda body: edits if len(gateway.bodies()) > 1 else routine
    code = f"""
import agentttc
client = agentttc.Client({MODEL!r}, {gateway.url!r}, "best")
client.chat({TASK}, {BASH})
client.chat({TASK}, {BASH})
"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "9 requests, with 900 prompt tokens and 90 completion tokens, at a cost of 2.25" in said
