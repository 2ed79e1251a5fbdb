"""The step flow in gpt-oss's format and in Qwen3-Coder's, through vLLM's own parsers."""

import json

import pytest
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment

from agentttc import read_log
from agentttc.adapters.mini import TTCModel
from tests.servers.kit import edits, reply, request_for, settled_steps, step


def test_a_read_passes_and_the_most_consilient_edit_lands(server, tmp_path):
    (tmp_path / "app.py").write_text("VALUE = None\n")
    task = server.script(
        reply(server, "Look.", "cat app.py"),
        edits(server, 8, words=40),
        reply(server, "Done.", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    )
    ttc = {"preset": "consilience", "n": 8, "log": tmp_path / "log.jsonl"}
    # The replies are the test's own, so they may run outside a sandbox.
    agent = DefaultAgent(
        TTCModel(model_name=server.model, base_url=server.url, ttc=ttc),
        LocalEnvironment(cwd=str(tmp_path)),
        **get_config_from_spec("swebench.yaml")["agent"],
    )
    assert agent.run(task)["exit_status"] == "Submitted"

    records = list(read_log(tmp_path / "log.jsonl"))
    assert [record.outcome for record in records] == ["routine", "selected", "routine"]
    pool = records[1].pool
    winner = pool.candidates[pool.winner]
    assert {candidate.scope for candidate in pool.candidates} == {"reasoning"}
    assert winner.score == max(candidate.score for candidate in pool.candidates)
    number = "".join(winner.pieces).partition("Idea ")[2].partition(":")[0]
    assert (tmp_path / "app.py").read_text() == f"VALUE = {number}\n"


@pytest.mark.parametrize("engine", ["vllm", "chat"])
def test_the_default_answers_with_one_of_the_edits(server, engine):
    done = step(server, request_for(server, edits(server, 4, words=40)), n=4, engine=engine)
    (call,) = done.response["choices"][0]["message"]["tool_calls"]
    assert (done.record.outcome, done.record.engine) == ("selected", engine)
    assert json.loads(call["function"]["arguments"])["command"].startswith("sed -i s/None/")


def test_the_schedulers_steps_add_up_to_the_usage(server):
    request = request_for(server, reply(server, "Look.", "ls"), words=10_000)
    settled_steps(server)
    usage = step(server, request, engine="chat").response["usage"]
    steps = settled_steps(server)
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    assert sum(each.prefilled for each in steps) == usage["prompt_tokens"] - cached
    assert sum(each.decoded for each in steps) == usage["completion_tokens"]
    assert steps[-1].contexts == [usage["total_tokens"] - 1]
