"""The ways in which vLLM surprises a client, each on the real server."""

import asyncio
import json
import subprocess
import sys

import pytest

import agentttc
from agentttc import Selector, ToolCalls, TTCConfig
from agentttc.adapters.mini import TTCModel
from agentttc.engines.base import Extension, Readout, Tokens
from agentttc.engines.logprobs import read_logprobs, token_confidence
from agentttc.engines.routes import GENERATE
from rig.proxy import until
from rig.replies import thinking, thought, tool_call
from rig.scripted import HANG, Failure, Reply

CHAT = "/v1/chat/completions"


def edits(count):
    return [thinking(thought(i, 18), tool_call(f"sed -i s/a/{i}/ a.py")) for i in range(count)]


def ask(text):
    return [{"role": "user", "content": text}]


def run(vllm, relay, replies, ttc=None, **kwargs):
    ttc = {"preset": "consilience", "n": len(replies), "early_start": False} | (ttc or {})
    model = TTCModel(model_name=vllm.model, base_url=relay.url, model_kwargs=kwargs, ttc=ttc)
    return model.query(ask(vllm.script(replies))), model.last_record


def siblings_sent(relay):
    # Start-up probes ask for one token.
    return [body for body in relay.bodies(GENERATE) if body["sampling_params"]["max_tokens"] > 1]


@pytest.mark.parametrize("k", [5, 20])
def test_chats_top_logprobs_are_not_the_top_ones(vllm, k):
    # The forced words are unlikely, so the sampled token is mostly outside the top k.
    request = {"messages": ask(vllm.script("<think>zebra qux vole")), "max_tokens": 6}

    async def both_ways():
        engine = (await Selector(vllm.model, vllm.url).replica_for("")).engine
        draft = await engine.draft(request, Readout(k))
        prefix = await engine.open(request)
        runs = [run async for run in prefix.decode(Extension(1, (), 1, Readout(k)))]
        return draft.tokens(), runs

    draft, runs = asyncio.run(both_ways())
    exact = [value for run in runs for value in run.signals["confidence"]]
    naive = json.loads(vllm.call(CHAT, request | {"logprobs": True, "top_logprobs": k}))
    entries = naive["choices"][0]["logprobs"]["content"]
    wrong = [token_confidence([top["logprob"] for top in e["top_logprobs"]], k) for e in entries]
    assert draft.ids == [token for run in runs for token in run.ids]
    assert draft.signals["confidence"] == pytest.approx(exact, abs=1e-3 if k == 5 else 0.03)
    assert wrong != pytest.approx(exact, abs=0.1)


def test_masked_tokens_do_not_count_as_confidence():
    top = [{"logprob": value} for value in (-1.0, -0.5, -3.0, -9999.0, -9999.0, -9999.0)]
    tokens = read_logprobs([{"token": "a", "top_logprobs": top}], 5)
    assert tokens.signals["confidence"] == [1.5]


def test_siblings_are_separate_cheap_requests_on_the_drafts_cache(vllm, relay):
    _, record = run(vllm, relay, edits(4), cache_salt="arm-1")
    sent = siblings_sent(relay)
    thoughts = [body for body in sent if len(body["token_ids"]) == record.tokens.prompt]
    actions = [body for body in sent if body not in thoughts]
    assert [body["sampling_params"]["logprobs"] for body in thoughts] == [5] * 3
    assert all(body["sampling_params"]["logprobs"] is None for body in actions)
    assert len({body["sampling_params"]["seed"] for body in sent}) == len(sent)
    for body in sent:
        assert "request_id" not in body
        assert body["sampling_params"].get("n", 1) == 1
        assert (body["priority"], body["cache_salt"]) == (1, "arm-1")
    assert record.tokens.recomputed <= 32 * len(sent)  # A block each, at most.
    assert "return_token_ids" not in relay.bodies()[0]  # It would send the prompt back.
    assert len(relay.bodies(f"{CHAT}/render")) == 2


def test_hidden_reasoning_is_still_scored(vllm, relay):
    reply, record = run(vllm, relay, edits(2), include_reasoning=False)
    assert "reasoning" not in reply
    assert all(c.scope == "reasoning" and c.score for c in record.pool.candidates)


def test_a_model_with_no_think_tags_halts_at_its_call_beside_the_users_stops(vllm, relay):
    replies = [thought(i, 18) + tool_call(f"sed -i s/a/{i}/ a.py") for i in range(2)]
    _, record = run(vllm, relay, replies, stop=["STOP", "HALT"])
    sibling = record.pool.candidates[1]
    assert (record.outcome, sibling.pieces[sibling.reasoning_end :]) == (
        "selected",
        ["<tool_call>"],
    )


@pytest.mark.parametrize("kwargs", [{"parallel_tool_calls": False}, {"presence_penalty": 1.5}])
def test_stateful_sampling_is_decoded_whole(vllm, relay, kwargs):
    _, record = run(vllm, relay, edits(2), **kwargs)
    (sent,) = siblings_sent(relay)
    assert (record.outcome, sent["sampling_params"]["stop"]) == ("selected", [])


def test_a_resumed_candidate_keeps_the_users_stop_and_limit(vllm):
    replies = [thinking("Hm.", "keep STOP drop")]
    request = {"messages": ask(vllm.script(replies)), "stop": ["STOP"], "max_tokens": 30}

    async def decode():
        replica = await Selector(vllm.model, vllm.url).replica_for("")
        prefix = await replica.engine.open(request)
        tokens, finishes = Tokens(), []
        for halt_at in ("</think>",), ():
            async for run in prefix.decode(Extension(1, tuple(tokens.ids), 1, None, halt_at)):
                tokens.extend(run)
            finishes.append(tokens.finish)
        spent = [run async for run in prefix.decode(Extension(1, (9,) * 30, 1, None))]
        return finishes, await prefix.parse(1, tokens), spent[-1].finish

    finishes, message, past_limit = asyncio.run(decode())
    assert (finishes, message["content"].strip(), past_limit) == ([None, "stop"], "keep", "length")


def test_too_much_logit_bias_never_reaches_the_server(vllm, relay):
    with pytest.raises(agentttc.InputError, match="1024"):
        run(vllm, relay, edits(2), logit_bias=dict.fromkeys(range(1025), 1))
    assert not relay.bodies()


def test_a_limit_past_the_window_is_clamped(vllm, relay):
    assert run(vllm, relay, edits(2), max_tokens=100_000)[1].outcome == "selected"


def test_a_prompt_past_the_window_is_one_error(vllm, relay):
    with pytest.raises(agentttc.ContextWindowExceededError, match="--max-model-len"):
        TTCModel(model_name=vllm.model, base_url=relay.url).query(ask("word " * 9000))
    assert len(relay.bodies()) == 1


@pytest.mark.parametrize(
    ("fault", "deadline", "outcome"), [(Failure(500), 600, "fallback"), (HANG, 0.2, "selected")]
)
def test_a_broken_render_leaves_the_draft(vllm, relay, fault, deadline, outcome):
    # The render that follows the draft is the one with tools and no stream.
    relay.answer = lambda body: fault if "tools" in body and "stream" not in body else None
    _, record = run(vllm, relay, edits(2), ttc={"limits": {"deadline": deadline}})
    assert (record.outcome, record.pool.winner) == (outcome, 0)


@pytest.mark.parametrize("engine", ["vllm", "chat"])
def test_a_cancelled_step_leaves_nothing_running(vllm, engine):
    endless = [thinking(thought(i, 3000), "") for i in (1, 2)]
    request = {"messages": ask(vllm.script([*edits(1), *endless])), "tools": TTCModel.tools}

    async def cancel_when_thinking():
        def observer(pool):
            if all(candidate.tokens for candidate in pool.candidates):
                step.cancel()

        selector = Selector(
            vllm.model, vllm.url, TTCConfig(preset="consilience", n=3, engine=engine)
        )
        format = ToolCalls(TTCModel.tools)
        step = asyncio.create_task(selector.step(request, format, observer=observer))
        with pytest.raises(asyncio.CancelledError):
            await step
        # The connections are still open, so only the step can have aborted them.
        await asyncio.to_thread(until, lambda: not vllm.metric("num_requests_running"))

    asyncio.run(cancel_when_thinking())


def doctor(url, *flags):
    command = [sys.executable, "-m", "agentttc", "doctor", url, "--json", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    return done, {check["name"]: check for check in map(json.loads, done.stdout.splitlines())}


def test_doctor_on_a_server_that_has_it_all(vllm):
    vllm.script(thinking("Yes.", tool_call("ls")), when="Call the bash tool")
    done, checks = doctor(vllm.root)
    assert all(checks[name]["ok"] for name in ("tool calls", "token API", "prefix cache")), checks
    assert checks["reply cache"]["detail"].startswith("kept")  # Full attention needs no flag.
    assert done.returncode == 0


def test_doctor_names_the_flag_for_each_no(scripted):
    scripted.answer = lambda body: Reply(content="ls", logprobs=False)
    done, checks = doctor(scripted.url)
    assert (done.returncode, checks["model"]["ok"]) == (1, True)
    assert "--tool-call-parser" in checks["tool calls"]["fix"]
    assert "--max-logprobs" in checks["logprobs"]["fix"]
    assert "--enable-scale-out" in checks["token API"]["fix"]
    assert "--enable-prefix-caching" in checks["prefix cache"]["fix"]
    assert "--served-model-name" in doctor(scripted.url, "--model=other")[1]["model"]["fix"]
