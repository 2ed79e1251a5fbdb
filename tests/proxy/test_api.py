import asyncio
import json

import pytest

import agentttc
from agentttc import Client, TextBlock
from rig.proxy import BASH, until
from rig.scripted import HANG, MODEL, Failure, Reply
from tests.proxy.replies import BEST, edits

TASK = [{"role": "user", "content": "Fix it."}]


def test_a_loop_gets_the_chosen_reply_and_its_record(scripted, tmp_path):
    client = Client(
        MODEL, scripted.url, {"preset": "consilience", "n": 4, "log": tmp_path / "log.jsonl"}
    )
    read = client.chat(TASK, [BASH], temperature=0.5)
    scripted.answer = edits()
    edit = client.chat([*TASK, read.message, {"role": "tool", "content": "src"}], [BASH])

    assert json.loads(edit.message["tool_calls"][0]["function"]["arguments"]) == {"command": BEST}
    assert scripted.bodies()[0]["temperature"] == 0.5
    assert [(r.id, r.episode, r.outcome) for r in agentttc.read_log(tmp_path / "log.jsonl")] == [
        (read.record.id, client.episode, "routine"),
        (edit.record.id, client.episode, "selected"),
    ]


def test_async_steps_run_at_once_and_a_timeout_aborts_one(scripted):
    def answer(body):
        return HANG if (user := body["user"]) == "stuck" else Reply(content=user)

    async def main():
        client = Client(MODEL, scripted.url, "baseline")
        steps = [client.achat(TASK, user=user, episode=user) for user in "abc"]
        stuck = asyncio.wait_for(client.achat(TASK, user="stuck"), 0.5)
        return await asyncio.gather(*steps, stuck, return_exceptions=True)

    scripted.answer = answer
    *replies, stuck = asyncio.run(main())

    assert [(r.message["content"], r.record.episode) for r in replies] == [(u, u) for u in "abc"]
    assert isinstance(stuck, TimeoutError)
    until(lambda: scripted.running == 0)


def test_the_action_format_can_be_the_callers_own(scripted):
    scripted.answer = lambda body: Reply(content=f"So <run>{BEST}</run>")
    own = Client(MODEL, scripted.url, {"n": 2}, actions=TextBlock("<run>(.*?)</run>"))
    assert own.chat(TASK).record.outcome == "selected"
    assert Client(MODEL, scripted.url).chat(TASK).record.outcome == "routine"


def test_mistakes_are_our_own_errors(scripted):
    with pytest.raises(agentttc.ConfigError, match="did you mean 'strategy'"):
        Client(MODEL, scripted.url, {"stratgy": "vote"})
    client = Client(MODEL, scripted.url)
    for messages, fields in [("Fix it.", {}), ([], {}), (TASK, {"n": 2}), (TASK, {"stream": True})]:
        with pytest.raises(agentttc.InputError):
            client.chat(messages, **fields)
    scripted.answer = lambda body: Failure(400, "past the maximum context length")
    with pytest.raises(agentttc.ContextWindowExceededError):
        client.chat(TASK)
