"""mini's own agent loop, with its own stock configs, on real vLLM."""

import pytest
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models import get_model

from agentttc import read_log, with_requests
from rig.replies import fenced, thinking, thought, tool_call


@pytest.mark.parametrize(
    ("model_class", "stock", "action", "engine"),
    [
        ("TTCModel", "swebench.yaml", tool_call, "vllm"),
        ("TTCTextModel", "swebench_backticks.yaml", fenced, "vllm"),
        ("TTCModel", "swebench.yaml", tool_call, "chat"),
    ],
)
def test_a_read_passes_and_the_best_of_32_edits_lands(
    vllm, tmp_path, model_class, stock, action, engine
):
    (tmp_path / "app.py").write_text("VALUE = None\n")
    edits = [thinking(thought(i), action(f"sed -i s/None/{i}/ app.py")) for i in range(32)]
    task = vllm.script(
        thinking("Look.", action("cat app.py")),
        edits,
        thinking("Done.", action("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")),
    )
    config = get_config_from_spec(stock)["model"] | {
        "model_class": f"agentttc.adapters.mini.{model_class}",
        "model_name": f"hosted_vllm/{vllm.model}",
        "ttc": {"preset": "consilience", "log": tmp_path / "log.jsonl", "engine": engine},
    }
    config["model_kwargs"] = config["model_kwargs"] | {"api_base": vllm.url}
    # The replies are the test's own, so they may run outside a sandbox.
    agent = DefaultAgent(
        get_model(config=config),
        LocalEnvironment(cwd=str(tmp_path)),
        system_template="You fix bugs.",
        instance_template="{{task}}",
        step_limit=4,
    )

    assert agent.run(task)["exit_status"] == "Submitted"

    steps = list(with_requests(read_log(tmp_path / "log.jsonl")))
    (read, _), (edit, request), (submit, _) = steps
    assert [read.outcome, edit.outcome, submit.outcome] == ["routine", "selected", "routine"]
    assert edit.engine == engine
    assert "VALUE = None" in request["messages"][-1]["content"]
    candidates = edit.pool.candidates
    assert len({"".join(c.pieces[: c.reasoning_end]) for c in candidates}) == 32
    assert all(c.pieces[c.reasoning_end] == "</think>" for c in candidates)
    winner = max(candidates, key=lambda c: c.score)
    assert (winner.index, winner.fate) == (edit.pool.winner, "won")
    assert "number 1 of 32" in edit.pool.why
    number = winner.message["reasoning"].split()[1].rstrip(":")
    assert (tmp_path / "app.py").read_text() == f"VALUE = {number}\n"
    assert edit.tokens.decoded == sum(len(c.token_ids) for c in candidates)
    assert [m["role"] for m in agent.messages].count("assistant") == 3
    assert agent.serialize()["info"]["ttc"]["fan_outs"] == 1
    if engine == "vllm":
        assert sum(c.finish is None for c in candidates) >= 16  # Most never decode an action.
