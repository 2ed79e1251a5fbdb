"""Words reach a streaming agent as they are decoded, and only the action waits."""

import itertools
import json

import pytest

from agentttc import Client
from rig.proxy import BASH, serving, until
from rig.replies import thought
from rig.scripted import HANG, MODEL, Reply
from tests.proxy.replies import BEST, edits
from tests.proxy.test_chat import ASK, HTTP, TASK, post

REQUESTS = {
    "chat/completions": ASK,
    "responses": {"input": TASK, "tools": [{"type": "function"} | BASH["function"]]},
    "messages": {"messages": TASK, "tools": [{"name": "bash", "input_schema": {}}]},
}


def streamed(proxy, **fields):
    """The texts of a chat stream, and its last event."""
    lines = post(proxy, stream=True, **fields).text.splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    deltas = [choice["delta"] for event in events for choice in event.get("choices", ())]
    texts = {key: "".join(d.get(key, "") for d in deltas) for key in ("reasoning", "content")}
    return texts, events[-1]


@pytest.mark.parametrize("path", REQUESTS)
def test_words_come_while_the_draft_or_its_siblings_still_run(proxy, upstream, path):
    def read_until(word):
        body = REQUESTS[path] | {"model": MODEL, "stream": True}
        with HTTP.stream("POST", f"{proxy.url}/{path}", json=body, timeout=10) as answer:
            lines = itertools.islice(answer.iter_lines(), 40)
            seen = list(itertools.takewhile(lambda line: word not in line, lines))
        assert len(seen) < 40 and "sed" not in "".join(seen)

    upstream.answer = lambda body: Reply(content="Begun and never ended", fault="hang")
    read_until("Begun")
    edit = Reply(reasoning="Hm", content="Fixing", command=BEST)
    upstream.answer = lambda body: HANG if "seed" in body else edit
    read_until("Fixing")
    until(lambda: [record.outcome for record in proxy.records()] == ["cancelled"] * 2)


def test_a_block_in_the_text_waits_and_the_next_prompt_holds_the_winner(proxy, upstream):
    def block(number):
        return f"app.py\n```python\n<<<<<<< SEARCH\nNone\n=======\n{number}\n>>>>>>> REPLACE\n```"

    def answer(body):
        number = int("seed" in body)
        content = f"Plan {number} is this.\n\n{block(number)}\nThat was {number}."
        return Reply(reasoning=thought(number), content=content, confidence=5 - number)

    upstream.answer = answer
    texts, _ = streamed(proxy, tools=None)

    content = f"Plan 0 is this.\n\n{block(1)}\nThat was 1."
    assert texts == {"reasoning": thought(0), "content": content}
    for kept, own in [(texts, thought(1)), ({"content": content}, None)]:
        post(proxy, tools=None, messages=[*TASK, {"role": "assistant"} | kept, *TASK])
        turn = upstream.bodies()[-1]["messages"][1]
        assert (turn.get("reasoning"), turn["content"]) == (own, content.replace("0", "1"))
    assert len({record.episode for record in proxy.records()}) == 1


def test_a_draft_that_is_retried_repeats_no_text(upstream, tmp_path):
    def after_a_break(second):
        replies = iter([Reply(content="Looking now.", fault="break", delay=0.05), second])
        upstream.answer = lambda body: next(replies)
        return streamed(proxy, stream_interval=2)

    with serving(upstream.url, tmp_path) as proxy:
        assert (
            after_a_break(Reply(content="Looking now, too."))[0]["content"] == "Looking now, too."
        )
        texts, last = after_a_break(Reply(content="Let me see.", command="ls"))
        assert (texts["content"], last["ttc"]["outcome"]) == ("Looking now", "routine")
        # An answer is all in its text, so half of one and all of another would be wrong.
        texts, last = after_a_break(Reply(content="It is fixed."))
        assert (texts["content"], last["error"]["code"]) == ("Looking now", "upstream_failed")


def test_with_streaming_off_the_agent_gets_all_of_the_winner_at_the_end(proxy, upstream):
    upstream.answer = edits()
    texts, _ = streamed(proxy, ttc={"stream": False})
    assert texts["reasoning"] == thought(2, words=26)
    assert [body.get("stream") for body in upstream.bodies()] == [None] * 4


def test_an_agent_that_does_not_stream_meets_no_streaming_parser(proxy, upstream):
    cut = Reply(arguments='{"command": ')
    upstream.answer = lambda body: cut if body.get("stream") else Reply(command="ls")

    def arguments(message):
        return message["tool_calls"][0]["function"]["arguments"]

    assert arguments(post(proxy).json()["choices"][0]["message"]) == '{"command": "ls"}'
    for stream, expected in [("auto", '{"command": "ls"}'), (True, cut.arguments)]:
        client = Client(MODEL, upstream.url, {"stream": stream, "log": None})
        assert arguments(client.chat(TASK, [BASH]).message) == expected


@pytest.mark.parametrize(("owner", "interval"), [("vllm", 1), ("acme", None)])
def test_only_vllm_is_asked_for_a_chunk_a_token(proxy, upstream, monkeypatch, owner, interval):
    monkeypatch.setattr(upstream, "models", [{"id": f"by-{owner}", "owned_by": owner}])
    streamed(proxy, model=f"by-{owner}")
    assert [body.get("stream_interval") for body in upstream.bodies()] == [interval]
