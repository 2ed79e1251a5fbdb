"""Real clients, through the proxy, to real vLLM. The replies are scripted; the logprobs are not."""

import json
import os
import shutil
import subprocess

import openai
import pytest

from rig.proxy import BASH, serving
from rig.replies import thinking, thought, tool_call
from tests.proxy.test_chat import HTTP, TASK, post


@pytest.fixture(scope="module")
def real(vllm, tmp_path_factory):
    with serving(
        vllm.url, tmp_path_factory.mktemp("real"), {"preset": "consilience", "n": 3}
    ) as proxy:
        yield proxy


def winning_idea(record):
    winner = max(record.pool.candidates, key=lambda candidate: candidate.score)
    assert (record.engine, winner.fate) == ("vllm", "won")
    return winner.message["reasoning"].split()[1].rstrip(":")


def with_openai(url, model, **request):
    with openai.OpenAI(base_url=url, api_key="EMPTY") as client:
        if not request.pop("stream"):
            return client.chat.completions.create(model=model, **request)
        with client.chat.completions.stream(model=model, **request) as stream:
            return stream.get_final_completion()


def with_litellm(url, model, **request):
    import litellm

    reply = litellm.completion(f"hosted_vllm/{model}", api_base=url, **request)
    return litellm.stream_chunk_builder(list(reply)) if request["stream"] else reply


@pytest.mark.parametrize("complete", [with_openai, with_litellm])
def test_a_client_reads_and_then_streams_the_best_edit(vllm, real, complete):
    edits = [thinking(thought(i, 16), tool_call(f"sed -i s/None/{i}/ app.py")) for i in range(3)]
    task = vllm.script(thinking("Look.", tool_call("cat app.py")), edits)
    messages = [{"role": "user", "content": task}]

    read = complete(real.url, vllm.model, messages=messages, tools=[BASH], stream=False)
    message = read.choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "VALUE = None"}
    messages += [message.model_dump(exclude_none=True), result]
    edit = complete(real.url, vllm.model, messages=messages, tools=[BASH], stream=True)

    first, second = real.records()[-2:]
    assert (first.outcome, first.id, first.episode) == (
        "routine",
        read.ttc["record"],
        second.episode,
    )
    assert read.usage.completion_tokens == first.tokens.reply
    (call,) = edit.choices[0].message.tool_calls
    command = f"sed -i s/None/{winning_idea(second)}/ app.py"
    assert json.loads(call.function.arguments) == {"command": command}


@pytest.mark.parametrize("logprobs", [{}, {"logprobs": True, "top_logprobs": 2}])
def test_a_rollout_gets_the_tokens_of_the_winner(vllm, real, logprobs):
    edits = [thinking(thought(i, 16), tool_call(f"sed -i s/None/{i}/ app.py")) for i in range(3)]

    def ask(server, replies):
        messages = [{"role": "user", "content": vllm.script(replies)}]
        fields = {"model": vllm.model, "messages": messages, "return_token_ids": True}
        return post(server, **fields, **logprobs).json()

    for drafted in range(2):  # Two drafts, so that a sibling has a chance to win.
        reply = ask(real, edits[drafted:] + edits[:drafted])
        (choice,), record = reply["choices"], real.records()[-1]
        (direct,) = ask(vllm, [edits[int(winning_idea(record))]])["choices"]
        assert choice["token_ids"] == direct["token_ids"]
        assert len(reply["prompt_token_ids"]) == reply["usage"]["prompt_tokens"]
        if logprobs:
            ours, theirs = (each["logprobs"]["content"] for each in (choice, direct))
            assert [entry["token"] for entry in ours] == [entry["token"] for entry in theirs]
            assert {len(entry["top_logprobs"]) for entry in ours} == {2}


def test_tokens_are_counted_as_vllm_counts_a_prompt(vllm, real):
    tool = {"name": "bash", "input_schema": BASH["function"]["parameters"]}
    prompt = {"model": vllm.model, "messages": TASK, "tools": [tool]}
    counted = HTTP.post(f"{real.url}/messages/count_tokens", json=prompt).json()
    usage = HTTP.post(f"{real.url}/messages", json=prompt | {"max_tokens": 1}).json()["usage"]
    assert counted == {"input_tokens": usage["input_tokens"] + usage["cache_read_input_tokens"]}


@pytest.mark.parametrize("mistake", [{"model": "nonesuch"}, {"temperature": -1}, {"top_k": "x"}])
def test_vllms_errors_arrive_as_it_sent_them(vllm, real, mistake):
    direct, proxied = (post(server, **{"model": vllm.model} | mistake) for server in (vllm, real))
    assert direct.status_code == proxied.status_code >= 400
    assert direct.json() == proxied.json()


def test_a_requests_own_n_gets_that_many_choices(vllm, real):
    assert len(post(real, model=vllm.model, n=2, max_tokens=2).json()["choices"]) == 2
    assert HTTP.get(f"{real.url}/models").json()["data"][0]["id"] == vllm.model


@pytest.mark.skipif(not shutil.which("aider"), reason="needs aider on PATH")
@pytest.mark.parametrize(
    ("edit_format", "block"),
    [
        ("diff", "<<<<<<< SEARCH\nVALUE = None\n=======\nVALUE = {}\n>>>>>>> REPLACE"),
        ("whole", "VALUE = {}"),
    ],
    ids=["diff", "whole"],
)
def test_aider_applies_the_winning_edit(vllm, real, tmp_path, edit_format, block):
    (tmp_path / "app.py").write_text("VALUE = None\n")
    edits = [thinking(thought(i, 16), f"app.py\n```\n{block.format(i)}\n```") for i in range(3)]
    # Everything that would reach the network, or run a command, is off.
    (tmp_path / "models.json").write_text(json.dumps({f"openai/{vllm.model}": {"mode": "chat"}}))
    options = f"""
        --model openai/{vllm.model} --openai-api-base {real.url} --openai-api-key EMPTY
        --edit-format {edit_format} --model-metadata-file models.json --no-git --no-auto-lint
        --no-suggest-shell-commands --no-check-update --analytics-disable --no-detect-urls
        --no-show-model-warnings --no-show-release-notes --no-pretty --yes-always
    """.split()
    command = ["aider", *options, "--message", vllm.script(edits), "app.py"]
    before = len(real.records())

    subprocess.run(command, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}, check=True)

    (record,) = real.records()[before:]
    assert (tmp_path / "app.py").read_text() == f"VALUE = {winning_idea(record)}\n"
