"""The model classes against a scripted server: stock settings, faults and bad input."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.exceptions import FormatError

import agentttc
from agentttc.adapters.mini import TTCModel, TTCTextModel
from rig.proxy import until
from rig.replies import fenced, thought
from rig.scripted import HANG, MODEL, Failure, Reply, Scripted
from rig.vllm import free_port

ASK = [{"role": "user", "content": "Fix it."}]
KEY = "sk-very-secret-key"


def edit(number=0, confidence=5.0, **fields):
    command = f"sed -i s/a/{number}/ app.py"
    return Reply(reasoning=thought(number), command=command, confidence=confidence, **fields)


def in_turn(*answers):
    """The last answer repeats."""
    queue = list(answers)
    return lambda body: queue.pop(0) if len(queue) > 1 else queue[0]


def model_on(server, cls=TTCModel, ttc=None, **config):
    defaults = {
        "model_name": MODEL,
        "base_url": server.url,
        "ttc": {"preset": "consilience", "n": 4} | (ttc or {}),
    }
    return cls(**defaults | config)


def test_stock_settings_reach_the_server_and_litellms_own_do_not(scripted):
    config = deepcopy(get_config_from_spec("swebench.yaml")["model"])
    config["model_kwargs"] |= {
        "api_base": scripted.url,
        "api_key": KEY,
        "custom_llm_provider": "openai",
        "temperature": 0.6,
        "n": 8,
        "timeout": 30,
        "extra_body": {"top_k": 20},
        "extra_headers": {"X-Team": "blue"},
    }
    config |= {"model_name": f"hosted_vllm/{MODEL}", "set_cache_control": "default_end"}
    history = [*ASK, {"role": "assistant", "reasoning_content": "Hm.", "extra": {"cost": 1}}]
    before = deepcopy(history)

    reply = TTCModel(**config, cost_tracking="ignore_errors").query(history)

    _, headers, body = scripted.requests[-1]
    assert (headers["Authorization"], headers["X-Team"]) == (f"Bearer {KEY}", "blue")
    assert (body["model"], body["temperature"], body["top_k"]) == (MODEL, 0.6, 20)
    assert body["parallel_tool_calls"] is True
    assert not body.keys() & {"drop_params", "api_key", "api_base", "n", "timeout", "extra_body"}
    assert body["messages"][1] == {
        "role": "assistant",
        "reasoning": "Hm.",
        "reasoning_content": "Hm.",
    }
    assert history == before
    call = reply["tool_calls"][0]["id"]
    assert reply["extra"]["actions"] == [{"command": "ls", "tool_call_id": call}]


def test_every_field_of_minis_own_classes_is_ours_with_its_default():
    from minisweagent.models.litellm_textbased_model import (
        LitellmModelConfig,
        LitellmTextbasedModelConfig,
    )

    for ours, stock in (TTCModel, LitellmModelConfig), (TTCTextModel, LitellmTextbasedModelConfig):
        theirs = stock(model_name="m").model_dump()
        assert ours.config_class(**theirs).model_dump(include=set(theirs)) == theirs
        assert ours.config_class(model_name="m").model_dump(include=set(theirs)) == theirs


def test_a_run_imports_nothing_heavy_and_exits_quietly(scripted):
    code = f"""
import sys
from agentttc.adapters.mini import TTCModel
TTCModel(model_name={MODEL!r}, base_url={scripted.url!r}, ttc={{"engine": "chat"}}).query({ASK})
assert not sys.modules.keys() & {{"litellm", "openai", "torch", "swebench", "docker"}}
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "variables", "base_url", "sent"),
    [
        ("hosted_vllm", ["HOSTED_VLLM_API_BASE", "HOSTED_VLLM_API_KEY"], False, f"Bearer {KEY}"),
        ("openai", ["OPENAI_API_BASE", "OPENAI_API_KEY"], False, f"Bearer {KEY}"),
        ("openai", ["UNUSED", "OPENAI_API_KEY"], True, None),
    ],
)
def test_litellms_variables(scripted, monkeypatch, name, variables, base_url, sent):
    monkeypatch.setenv(variables[0], scripted.url)
    monkeypatch.setenv(variables[1], KEY)
    TTCModel(model_name=f"{name}/{MODEL}", base_url=scripted.url if base_url else None).query(ASK)
    assert scripted.requests[-1][1].get("Authorization") == sent


def test_the_exact_name_comes_before_the_one_without_a_prefix(scripted):
    scripted.models = [{"id": "gpt-oss-120b"}, {"id": "openai/gpt-oss-120b"}]
    model_on(scripted, model_name="openai/gpt-oss-120b").query(ASK)
    assert scripted.bodies()[-1]["model"] == "openai/gpt-oss-120b"


def test_an_edit_fans_out_with_own_seeds_and_a_temperature(scripted):
    scripted.answer = in_turn(edit(0), edit(1, 6), edit(2, 3), edit(3, 4))
    model = model_on(scripted, model_kwargs={"temperature": 0, "top_p": 0.9})
    assert model.query(ASK)["extra"]["actions"][0]["command"] == "sed -i s/a/2/ app.py"
    draft, *siblings = scripted.bodies()
    assert (draft["temperature"], "seed" in draft) == (0, False)
    assert [(body["temperature"], body["top_p"]) for body in siblings] == [(0.7, 0.9)] * 3
    assert len({body["seed"] for body in siblings}) == 3
    assert model.last_record.engine == "chat"


@pytest.mark.parametrize("greedy", [True, False])
def test_siblings_get_a_temperature_once_the_server_s_default_shows_itself_greedy(scripted, greedy):
    def answer(body):
        sampled = body.get("temperature", not greedy) and body.get("seed")
        return Reply(content="so " * 50, command=f"sed -i s/a/{sampled or 0}/ app.py")

    scripted.answer, model = answer, model_on(scripted)
    for _ in range(3):
        model.query(ASK)
    later = [None, *[0.7 if greedy else None] * 3]
    assert [body.get("temperature") for body in scripted.bodies()] == [None] * 4 + later * 2


def test_text_mode_sends_no_tools(scripted):
    scripted.answer = in_turn(Reply(content="Look.\n" + fenced("ls -l")))
    assert model_on(scripted, TTCTextModel).query(ASK)["extra"]["actions"] == [{"command": "ls -l"}]
    assert "tools" not in scripted.bodies()[0]


@pytest.mark.parametrize(
    "reply",
    [
        Reply(content='{"name": "bash", "arguments": {"command": "sed -i s/a/b/ app.py"}}'),
        Reply(arguments='{"command": "sed -i s/a/b'),
        Reply(arguments='{"command": ["sed", "-i"]}'),
        Reply(command="sed -i s/a/b/ app.py", tool="bash<|channel|>commentary"),
        Reply(reasoning="On and on", finish="length"),
    ],
)
def test_a_draft_that_does_not_parse_is_a_format_error(scripted, reply):
    scripted.answer = in_turn(reply)
    model = model_on(
        scripted, format_error_template="{{finish_reason}}", ttc={"early_start": False}
    )
    with pytest.raises(FormatError) as raised:
        model.query(ASK)
    (message,) = raised.value.messages
    assert message["content"] == message["extra"]["response"]["choices"][0]["finish_reason"]
    assert (message["extra"]["cost"], model.totals.unparsable_drafts) == (0, 1)
    assert len(scripted.bodies()) == (4 if "sed -i s/a/b/ app.py" in str(reply) else 1)


def test_a_cost_limit_counts_replies_and_not_losers(scripted, tmp_path):
    registry = tmp_path / "registry.json"
    registry.write_text("\ufeff" + json.dumps({MODEL: {"output_cost_per_token": 0.01}}))
    scripted.answer = in_turn(edit())
    model = model_on(scripted, litellm_model_registry=registry)
    price = 0.01 * len(list(edit().deltas()))
    agent = DefaultAgent(
        model,
        LocalEnvironment(cwd=str(tmp_path)),
        system_template="",
        instance_template="",
        cost_limit=2.5 * price,
    )
    assert agent.run("")["exit_status"] == "LimitsExceeded"
    assert (agent.n_calls, agent.cost) == (3, pytest.approx(3 * price))


def test_keys_reach_no_log_trajectory_or_error(scripted, tmp_path):
    log = tmp_path / "log.jsonl"
    kwargs = {"api_key": KEY, "extra_headers": {"X-Auth": KEY + "2"}, "hf_token": "other-secret"}
    model = model_on(scripted, ttc={"log": log}, model_kwargs=kwargs)
    scripted.answer = in_turn(edit())
    model.query([{"role": "user", "content": f"env printed KEY={KEY}"}])
    scripted.answer = in_turn(Failure(401, f"bad key {KEY}"))
    with pytest.raises(agentttc.RequestRejectedError, match="set api_key") as raised:
        model.query(ASK)
    with_login = model_on(scripted, base_url=scripted.url.replace("//", f"//me:{KEY}@"))
    shown = [model.serialize(), with_login.serialize(), model.get_template_vars(), raised.value]
    assert "secret" not in f"{log.read_text()}{shown}"


def test_many_threads_share_one_start_up_and_one_limit(scripted, tmp_path):
    def answer(body):
        return edit(int(body["messages"][0]["content"]), delay=0.005 * ("seed" in body))

    def episode(number):
        # No sibling is aborted, since the server would count it as running until it heard of that.
        ttc = {"strategy": {"think_first": False}, "limits": {"in_flight": 5}}
        model = model_on(scripted, ttc=ttc | {"log": tmp_path / "log"})
        return model.query([{"role": "user", "content": str(number)}])["extra"]["actions"][0]

    scripted.answer = answer
    with ThreadPoolExecutor(8) as threads:
        commands = [action["command"] for action in threads.map(episode, range(40))]
    assert commands == [f"sed -i s/a/{number}/ app.py" for number in range(40)]
    assert len({record.episode for record in agentttc.read_log(tmp_path / "log")}) == 40
    assert len(scripted.bodies("/v1/chat/completions/render")) == 1
    assert scripted.most_running <= 8 + 5


def test_an_episode_keeps_to_one_server_and_one_rank(scripted):
    scripted.metrics = "\n".join(f'vllm:num_requests_running{{engine="{i}"}} 0' for i in (0, 1))
    places = set()
    with Scripted(in_turn(edit())) as other:
        scripted.answer = other.answer
        for number in range(12):
            model = model_on(scripted, base_url=[scripted.url, other.url])
            model.episode = str(number)
            for _ in range(2):
                model.query([{"role": "user", "content": model.episode}])
        for server in scripted, other:
            places |= {
                (body["messages"][0]["content"], server.port, headers.get("X-data-parallel-rank"))
                for path, headers, body in server.requests
                if path == "/v1/chat/completions"
            }
    assert len(places) == 12
    assert {place[1:] for place in places} == {
        (scripted.port, "0"),
        (scripted.port, "1"),
        (other.port, None),
    }


@pytest.mark.parametrize("fault", [Failure(503), Failure(429), Reply(command="ls", fault="break")])
def test_a_passing_fault_is_retried(scripted, fault):
    scripted.answer = in_turn(fault, Reply(command="pwd"))
    assert model_on(scripted).query(ASK)["extra"]["actions"][0]["command"] == "pwd"


def test_retries_are_bounded_and_the_failure_is_logged(scripted, tmp_path):
    scripted.answer = in_turn(Failure(500))
    with pytest.raises(agentttc.ServerUnavailableError):
        model_on(scripted, ttc={"retries": 1, "log": tmp_path / "log"}).query(ASK)
    assert len(scripted.bodies()) == 2
    assert [record.outcome for record in agentttc.read_log(tmp_path / "log")] == ["error"]


@pytest.mark.parametrize(
    ("answer", "error", "fix"),
    [
        (
            Failure(400, '"auto" tool choice requires more'),
            "RequestRejectedError",
            "--enable-auto-tool-choice",
        ),
        (Failure(400, "maximum context length is 8"), "ContextWindowExceededError", "--max-model"),
    ],
)
def test_a_permanent_fault_is_one_error_with_its_fix(scripted, answer, error, fix):
    scripted.answer = in_turn(answer)
    with pytest.raises(getattr(agentttc, error), match=fix):
        model_on(scripted).query(ASK)
    assert len(scripted.bodies()) == 1


def test_a_limit_that_overflows_the_window_is_lifted(scripted):
    overflow = Failure(400, "'max_tokens' is too large: maximum context length is 8192")
    scripted.answer = lambda body: overflow if "max_tokens" in body else Reply(command="ls")
    assert model_on(scripted, model_kwargs={"max_tokens": 8000}).query(ASK)["extra"]["actions"]


def test_a_server_that_is_down():
    url = f"http://127.0.0.1:{free_port()}/v1"
    with pytest.raises(agentttc.ServerUnavailableError, match=r"vllm serve.*base_url"):
        TTCModel(model_name=MODEL, base_url=url, ttc={"retries": 0}).query(ASK)


def test_a_wrong_model_name(scripted):
    with pytest.raises(agentttc.ModelNotFoundError, match=MODEL):
        model_on(scripted, model_name="acme/codr").query(ASK)


def test_demanding_the_token_api_where_there_is_none(scripted):
    with pytest.raises(agentttc.CapabilityError, match="--enable-scale-out"):
        model_on(scripted, ttc={"engine": "vllm"}).query(ASK)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"base_ulr": "x"}, "did you mean 'base_url'"),
        ({"ttc": {"stratgy": "vote"}}, "ttc.stratgy.*did you mean 'strategy'"),
        ({"ttc": {"strategy": "best-ever"}}, "consilience"),
        ({"ttc": {"n": 0}}, "ttc.n"),
        ({"n": 32}, "another section"),
        ({"base_url": "localhost:8000"}, "http://localhost:8000/v1"),
        ({"base_url": None}, "set base_url"),
    ],
)
def test_bad_settings_are_refused_at_once(config, said):
    with pytest.raises(agentttc.ConfigError, match=said):
        TTCModel(**{"model_name": MODEL, "base_url": "http://127.0.0.1/v1"} | config)


@pytest.mark.parametrize(
    "fault",
    [
        Failure(400),
        Failure(500),
        HANG,
        edit(9, 2, fault="hang"),
        edit(9, 2, fault="break"),
        edit(9, 2, finish="length"),
        edit(9, 2, finish="abort"),
        edit(9, 2, logprobs=False),
    ],
)
def test_a_bad_sibling_never_costs_the_step(scripted, fault):
    scripted.answer = in_turn(edit(0), edit(1, 3), fault)
    model = model_on(scripted, ttc={"limits": {"stall": 1}})
    assert model.query(ASK)["extra"]["actions"][0]["command"] == "sed -i s/a/1/ app.py"
    until(lambda: scripted.running == 0)


def test_a_slow_pool_ends_at_the_deadline(scripted):
    scripted.answer = in_turn(edit(0), Reply(reasoning="on " * 50_000, delay=0.02))
    model = model_on(scripted, ttc={"limits": {"deadline": 0.3}})
    model.query(ASK)
    assert (model.last_record.pool.cut, model.last_record.pool.winner) == ("deadline", 0)


def test_when_every_sibling_fails_the_record_says_so(scripted, caplog):
    scripted.answer = in_turn(edit(0), Failure(400, "no room"))
    model = model_on(scripted)
    model.query(ASK)
    assert model.last_record.outcome == "fallback"
    assert "no room" in model.last_record.error
    assert "no room" in caplog.text


def test_ctrl_c_aborts_the_siblings(scripted, tmp_path):
    def interrupt():
        until(lambda: len(scripted.bodies()) == 4)
        os.kill(os.getpid(), signal.SIGINT)

    scripted.answer = in_turn(edit(0), edit(1, fault="hang"))
    # A background job inherits SIGINT as ignored.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        model_on(scripted, ttc={"log": tmp_path / "log"}).query(ASK)
    signal.signal(signal.SIGINT, former)
    until(lambda: scripted.running == 0)
    assert [record.outcome for record in agentttc.read_log(tmp_path / "log")] == ["cancelled"]
