"""Requests for logprobs or token ids get selection, and the winner's own."""

import random

import openai
import orjson
import pytest

from agentttc import Client, InputError
from agentttc.engines.events import split_logprobs
from rig.proxy import BASH
from rig.replies import thought
from rig.scripted import MODEL, Raw, Reply, token_id
from tests.proxy.replies import BEST, edits
from tests.proxy.test_chat import ASK, TASK, post

WINNER = [piece for piece, _, _ in Reply(reasoning=thought(2, 26), command=BEST).deltas()]
ROLLOUT = {"logprobs": True, "top_logprobs": 2, "return_token_ids": True}


def check(choice, pieces, logprob, top=2):
    entries = choice["logprobs"]["content"]
    assert [entry["token"] for entry in entries] == pieces
    assert {(entry["logprob"], len(entry["top_logprobs"])) for entry in entries} == {(logprob, top)}
    assert choice["token_ids"] == list(map(token_id, pieces))


@pytest.mark.parametrize("top", [0, 2, 15])
def test_the_proxy_gives_the_winners_tokens(proxy, upstream, top):
    upstream.answer = edits()
    reply = post(proxy, **ROLLOUT | {"top_logprobs": top}).json()
    check(reply["choices"][0], WINNER, -2, top)
    assert reply["usage"]["completion_tokens"] == len(WINNER)
    assert len(reply["prompt_token_ids"]) == 100


def test_a_stream_waits_so_that_its_text_is_what_the_tokens_spell(proxy, upstream):
    upstream.answer = edits()
    client = openai.OpenAI(base_url=proxy.url, api_key="EMPTY")
    with client, client.chat.completions.stream(**ASK, extra_body=ROLLOUT) as stream:
        last = [event.chunk for event in stream if event.type == "chunk"][-1]
        reply = stream.get_final_completion()
    assert reply.choices[0].message.reasoning == thought(2, 26)
    check(last.choices[0].model_dump(), WINNER, -2)


def test_client_gives_the_drafts_tokens_and_then_the_winners(upstream):
    client = Client(MODEL, upstream.url, {"preset": "consilience", "n": 4, "log": None})
    read = [piece for piece, _, _ in Reply(command="ls").deltas()]
    check(client.chat(TASK, [BASH], **ROLLOUT).response["choices"][0], read, -5)
    upstream.answer = edits()
    check(client.chat(TASK, [BASH], **ROLLOUT).response["choices"][0], WINNER, -2)
    assert "logprobs" not in client.chat(TASK, [BASH]).response["choices"][0]
    with pytest.raises(InputError, match="without logprobs"):
        client.chat(TASK, top_logprobs=2)


def test_a_reply_that_was_not_streamed_keeps_fields_that_we_do_not_know(proxy, upstream):
    message = {"role": "assistant", "content": "Hi.", "reasoning_details": [{"data": "x"}]}
    choice = {"index": 0, "message": message, "finish_reason": "stop", "stop_reason": "END"}
    upstream.answer = lambda body: Raw([orjson.dumps({"choices": [choice], "provider": "acme"})])
    reply = post(proxy).json()
    assert (reply["choices"], reply["provider"]) == ([choice], "acme")


def test_logprobs_are_set_aside_whole_whatever_the_tokens_spell():
    spellings = ['"', "\\", "]}]}", '"top_logprobs":[{', '"logprobs":{"content":[{', "é", "[1]"]
    for seed in range(300):
        rng = random.Random(seed)

        def token(rng=rng):
            text = "".join(rng.choices(spellings, k=rng.randint(0, 3)))
            return {"token": text, "logprob": -rng.random(), "bytes": list(text.encode()) or None}

        entries = [token() | {"top_logprobs": [token(), token()]} for _ in range(rng.randint(1, 4))]
        logprobs = {"content": entries} | rng.choice([{}, {"refusal": None}])
        choice = {"message": {"content": token()["token"]}, "logprobs": logprobs, "after": token()}

        rest, aside = map(orjson.loads, split_logprobs(orjson.dumps({"choices": [choice]})))

        assert (rest, aside) == ({"choices": [choice | {"logprobs": None}]}, logprobs)
