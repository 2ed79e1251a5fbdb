"""The proxy as its clients see it, over a scripted upstream."""

import json
import threading
from contextlib import closing
from http.client import HTTPConnection

import httpx
import openai
import pytest
from aiohttp import web

from rig.proxy import BASH, until
from rig.replies import thought
from rig.scripted import HANG, MODEL, Failure, Reply
from tests.proxy.replies import BEST, edits

TASK = [{"role": "user", "content": "Fix it."}]
ASK = {"model": MODEL, "messages": TASK, "tools": [BASH]}
HTTP = httpx.Client(timeout=30)


def post(proxy, headers=None, **fields):
    return HTTP.post(f"{proxy.url}/chat/completions", json=ASK | fields, headers=headers)


@pytest.fixture
def client(proxy):
    with openai.OpenAI(base_url=proxy.url, api_key="sk-of-the-client", max_retries=0) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_reaches_the_upstream_intact_for_the_draft_and_each_sibling(
    proxy, upstream, stream
):
    call = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
    request = {
        "model": MODEL,
        "messages": [
            {"role": "developer", "content": [{"type": "text", "text": "é\u2028😀", "mark": 1}]},
            {"role": "assistant", "content": None, "tool_calls": [call], "reasoning": "Hm."},
            {"role": "tool", "tool_call_id": "c1", "content": ""},
        ],
        "tools": [BASH | {"cache_control": {"type": "ephemeral"}}],
        "tool_choice": "auto",
        "temperature": 0.3,
        "max_tokens": 500,
        "stop": ["STOP"],
        "from_the_future": {"deep": [1, None, {"a": False}]},
    }
    upstream.answer = edits()

    assert post(proxy, **request, stream=stream, ttc={"n": 3}).status_code == 200

    assert len(upstream.bodies()) == 3
    for body in upstream.bodies():
        assert {key: body[key] for key in request} == request
        assert "ttc" not in body


def test_usage_is_the_winners_and_the_whole_cost_comes_beside_it(proxy, upstream, client):
    upstream.answer = edits()

    reply = client.chat.completions.create(**ASK)

    (record,) = proxy.records()
    (call,) = reply.choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"command": BEST}
    assert reply.choices[0].finish_reason == "tool_calls"
    lengths = [len(candidate.pieces) for candidate in record.pool.candidates]
    assert reply.usage.completion_tokens == lengths[reply.ttc["winner"]] != lengths[0]
    assert reply.usage.total_tokens == 100 + reply.usage.completion_tokens
    assert reply.ttc["tokens"]["decoded"] == sum(lengths)
    assert (reply.ttc["record"], reply.ttc["candidates"]) == (record.id, 4)


def test_a_stream_holds_the_drafts_words_and_the_winners_call(upstream, client):
    upstream.answer = edits(content="Fixing.")

    with client.chat.completions.stream(**ASK, stream_options={"include_usage": True}) as stream:
        reply = stream.get_final_completion()

    message = reply.choices[0].message
    assert [json.loads(call.function.arguments) for call in message.tool_calls] == [
        {"command": BEST}
    ]
    assert (message.content, message.reasoning[:7]) == ("Fixing.", "Idea 0:")
    assert reply.usage.prompt_tokens == 100


def test_a_slow_stream_is_kept_alive_and_then_answered(proxy, upstream):
    events, gate, keep_alive = [], threading.Event(), ": keep-alive"
    upstream.answer = lambda body: Reply(content="Done", gate=gate)

    with HTTP.stream("POST", f"{proxy.url}/chat/completions", json=ASK | {"stream": True}) as got:
        for line in filter(None, got.iter_lines()):
            events.append(line)
            if events[-2:] == [keep_alive] * 2:
                gate.set()

    first, text, last, done = (event for event in events if event != keep_alive)
    assert json.loads(first[5:])["choices"][0]["delta"]["role"] == "assistant"
    assert json.loads(text[5:])["choices"][0]["delta"] == {"content": "Done"}
    assert json.loads(last[5:])["ttc"]["record"] == proxy.records()[0].id
    assert done == "data: [DONE]"


def test_a_failure_after_the_first_event_is_an_error_event(upstream, client):
    upstream.answer = lambda body: Reply(content="Done.", delay=0.01, finish="abort")
    stream = client.chat.completions.create(**ASK, stream=True)
    with pytest.raises(openai.APIError, match="broke off its reply"):
        list(stream)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [400, 401, 422, 429, 500, 503])
def test_an_upstream_error_keeps_its_status_and_body(proxy, upstream, status, stream):
    upstream.answer = lambda body: Failure(status, "no, thank you")

    answer = post(proxy, stream=stream)

    assert answer.status_code == status
    assert answer.json() == {"error": {"message": "no, thank you", "code": status}}
    assert [record.outcome for record in proxy.records()] == ["error"]


@pytest.mark.parametrize("fields", [{}, {"stream": True}, {"n": 2}])
def test_an_upstream_that_asks_for_a_wait_is_heard(proxy, upstream, fields):
    def refuse(body):
        raise web.HTTPTooManyRequests(headers={"Retry-After": "17"})

    upstream.answer = refuse
    answer = post(proxy, **fields)
    assert (answer.status_code, answer.headers["Retry-After"]) == (429, "17")


def test_a_model_that_the_upstream_does_not_list_is_never_passed_through(proxy):
    answer = post(proxy, model="acme/codr")
    assert answer.status_code == 404
    assert MODEL in answer.json()["error"]["message"]


def test_models_pass_through(proxy, upstream):
    assert HTTP.get(f"{proxy.url}/models").content == HTTP.get(f"{upstream.url}/models").content


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("own", [{"n": 2}, {"prompt_logprobs": 2}])
def test_a_request_for_more_than_one_message_passes_through(proxy, upstream, own, stream):
    upstream.answer = lambda body: Reply(content="```bash\nsed -i s/a/b/ src/app.py\n```")

    answer = post(proxy, **own, stream=stream)

    assert upstream.bodies() == [ASK | own | {"stream": stream}]
    assert answer.content == post(upstream, **own, stream=stream).content
    assert proxy.records() == []


@pytest.mark.parametrize("fields", [{}, {"stream": True}, {"n": 2}])
def test_a_client_that_leaves_aborts_all_that_runs_for_it(proxy, upstream, fields):
    draft = edits()
    upstream.answer = lambda body: HANG if {"seed", "n"} & body.keys() else draft(body)

    with closing(HTTPConnection(proxy.root.removeprefix("http://"))) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(ASK | fields))
        until(lambda: len(upstream.bodies()) == (1 if "n" in fields else 4))
        assert upstream.running > 0

    until(lambda: upstream.running == 0)
    if "n" not in fields:
        assert [record.outcome for record in until(proxy.records)] == ["cancelled"]


def test_leaving_a_stream_that_has_begun_aborts_its_siblings(proxy, upstream):
    draft = edits()
    upstream.answer = lambda body: HANG if "seed" in body else draft(body)

    with HTTP.stream(
        "POST", f"{proxy.url}/chat/completions", json=ASK | {"stream": True}
    ) as answer:
        lines = answer.iter_lines()
        assert next(lines).startswith("data: ")
        until(lambda: upstream.running == 3)

    until(lambda: upstream.running == 0)
    assert [record.outcome for record in until(proxy.records)] == ["cancelled"]


def test_a_request_with_no_tools_is_read_as_text(proxy, upstream):
    block = "app.py\n```python\n<<<<<<< SEARCH\nNone\n=======\n1\n>>>>>>> REPLACE\n```"
    upstream.answer = lambda body: Reply(content=f"So:\n\n{block}")

    summary = post(proxy, tools=None).json()["ttc"]

    assert (summary["outcome"], summary["reason"]) == ("selected", "edits app.py: 1 line")


def test_a_request_overrides_settings_for_itself_alone(proxy, upstream):
    upstream.answer = edits()
    overrides = {
        "n": 8,
        "strategy": {"alpha": 1, "prune": {"patience": 3}},
        "limits": {"deadline": 30},
    }

    post(proxy, ttc=overrides)
    post(proxy, ttc={"strategy": "First"})

    own, other = (record.pool.settings for record in proxy.records())
    assert (own["n"], own["strategy"]["alpha"], own["limits"]["deadline"]) == (8, 1, 30)
    assert (other["n"], other["strategy"]["name"], other["limits"]["deadline"]) == (4, "first", 300)


def test_only_a_client_that_hears_nothing_gets_a_shorter_deadline(proxy, upstream):
    upstream.answer = edits()
    for fields in ({}, {"stream": True}, {"ttc": {"limits": {"deadline": 500}}}):
        post(proxy, **fields)
    assert [r.pool.settings["limits"]["deadline"] for r in proxy.records()] == [300, 600, 500]


def test_a_request_chooses_its_evidence(proxy, upstream):
    sure, other = (f"cat > src/app.py <<EOF\n{text}\nEOF" for text in ("x = 1", "x = 2"))
    for evidence, winner in [({}, sure), ({"consensus": True, "dry_run": True}, other)]:
        replies = iter([(other, 5), (sure, 2), (other, 5), (other, 5)])

        def answer(body, replies=replies):
            command, confidence = next(replies)
            return Reply(reasoning=thought(0), command=command, confidence=confidence)

        upstream.answer = answer
        message = post(proxy, ttc={"evidence": evidence}).json()["choices"][0]["message"]
        assert json.loads(message["tool_calls"][0]["function"]["arguments"])["command"] == winner
    gathered = {each.kind: each.available for each in proxy.records()[1].pool.evidence}
    assert gathered == {"dry_run": False, "effects": True, "consensus": True}


@pytest.mark.parametrize(
    ("overrides", "says"),
    [
        ({"log": "other.jsonl"}, "cannot set ttc.log"),
        ({"engine": "local"}, "cannot set ttc.engine"),
        ({"local": {"device": "cpu"}}, "cannot set ttc.local"),
        ({"preset": "baseline"}, "cannot set ttc.preset"),
        ({"strategy": {"name": "ZIP-RC", "head": "a.safetensors"}}, "cannot set ttc.strategy.head"),
        ({"strategy": {"name": "gambit", "scorer": "a"}}, "cannot set ttc.strategy.scorer"),
        ({"trigger": {"roots": ["/"]}}, "cannot set ttc.trigger.roots"),
        ({"limits": {"in_flight": 1}}, "cannot set ttc.limits.in_flight"),
        ({"limits": {"deadline": 601}}, "600 at most"),
        ({"limits": {"tokens": None}}, "100000 at most"),
        ({"n": 9}, "8 at most"),
        ({"n": 0}, "greater than or equal to 1"),
        ({"strategy": "nonesuch"}, "consilience"),
        ({"strategy": {"name": ["x"]}}, "strategy"),
        ({"evidence": ["concensus"]}, "did you mean 'consensus'"),
        ({"episode": 7}, "must be text"),
        ("n=8", "must be an object"),
    ],
)
def test_other_overrides_are_refused(proxy, upstream, overrides, says):
    answer = post(proxy, ttc=overrides)
    assert answer.status_code == 400
    assert says in answer.json()["error"]["message"]
    assert upstream.bodies() == []


@pytest.mark.parametrize(
    ("body", "param"),
    [
        (b"", None),
        (b'{"model": "m", "messages": [', None),
        (b"\xff\xfe", None),
        (b"[]", None),
        ({"model": None}, "model"),
        ({"messages": []}, "messages"),
        ({"messages": "Hi"}, "messages"),
        ({"messages": ["Hi"]}, "messages.0"),
        ({"messages": [{"content": "Hi"}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "content": 7}]}, "messages.0.content"),
        ({"messages": [{"role": "user", "content": [{"text": 7}]}]}, "messages.0.content"),
        ({"messages": [{"role": "assistant", "tool_calls": [1]}]}, "messages.0.tool_calls"),
        ({"tools": [{"function": "bash"}]}, "tools.0.function"),
        ({"n": "two"}, "n"),
        ({"stream": "yes"}, "stream"),
        ({"max_tokens": "many"}, "max_tokens"),
    ],
)
def test_a_malformed_request_gets_an_openai_error(proxy, upstream, body, param):
    content = body if isinstance(body, bytes) else json.dumps(ASK | body)

    answer = HTTP.post(f"{proxy.url}/chat/completions", content=content)

    error = answer.json()["error"]
    assert (answer.status_code, error["type"]) == (400, "invalid_request_error")
    assert error["param"] == param
    assert upstream.bodies() == []


def test_an_unknown_route_names_the_known_ones(proxy):
    answer = HTTP.post(f"{proxy.url}/embeddings", json=ASK)
    assert answer.status_code == 404
    assert "/v1/chat/completions" in answer.json()["error"]["message"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_gets_413(proxy, chunked):
    body = json.dumps(ASK | {"user": "x" * 2**20}).encode()
    answer = HTTP.post(f"{proxy.url}/chat/completions", content=iter([body]) if chunked else body)
    assert answer.status_code == 413
    assert "1 MiB" in answer.json()["error"]["message"]


def test_runs_of_the_same_task_are_separate_episodes(proxy):
    histories = [list(TASK), list(TASK)]
    for _ in range(3):
        for history in histories:
            message = post(proxy, messages=history).json()["choices"][0]["message"]
            history += [message, {"role": "tool", "content": "app.py"}]

    episodes = [record.episode for record in proxy.records()]
    assert episodes == episodes[:2] * 3 and len(set(episodes)) == 2


def test_a_client_can_name_its_episode(proxy):
    post(proxy, ttc={"episode": "in the body"})
    post(proxy, headers={"X-Session-Id": "in a header"})
    assert [record.episode for record in proxy.records()] == ["in the body", "in a header"]


def test_the_clients_key_reaches_the_upstream_and_not_the_log(proxy, upstream, client):
    upstream.answer = edits()
    messages = [{"role": "user", "content": "KEY=sk-of-the-client"}]

    client.chat.completions.create(**ASK | {"messages": messages})

    assert {seen["Authorization"] for _, seen, _ in upstream.requests} == {
        "Bearer sk-of-the-client"
    }
    assert "KEY=[redacted]" in proxy.log.read_text()


def test_a_web_page_cannot_use_a_proxy_that_has_no_key(proxy):
    assert post(proxy, headers={"Origin": "https://example.com"}).status_code == 403
    assert post(proxy, headers={"Origin": "http://localhost:3000"}).status_code == 200
