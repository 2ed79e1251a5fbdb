"""The plugin on real vLLM."""

import asyncio
import json
import sys
from types import SimpleNamespace

import pytest
import torch
from pytest import approx
from transformers import AutoModelForCausalLM, AutoTokenizer

from agentttc import CapabilityError, InputError, Selector, SetupError, TTCConfig, plugin
from agentttc.doctor import CHECKS, examine
from agentttc.engines.base import Readout
from agentttc.engines.local.engine import load
from agentttc.engines.local.settings import LocalSettings
from agentttc.engines.server import Endpoint
from agentttc.engines.vllm import GENERATE
from agentttc.plugin.wire import ASK, Status
from agentttc.train.features import Served
from rig import agreement
from rig.agreement import KINDS, engine_at, greedy, readout_of
from rig.made_up import random_probe
from rig.replies import fenced, thinking, thought
from rig.vllm import HOME, MODEL
from tests.adaptive import live

HIDDEN_SIZE = 576


@pytest.fixture(scope="module")
def local():
    engine = asyncio.run(load(MODEL, LocalSettings(dtype="float32")))
    engine.tokenizer = AutoTokenizer.from_pretrained(HOME / "tokenizer")
    return engine


def test_every_probe_agrees_with_the_local_engine_in_one_batch(plugged, probes, local):
    async def compare():
        served = await engine_at(plugged.url, MODEL)
        readouts = [readout_of(kind, probes, MODEL, HIDDEN_SIZE) for kind in KINDS]
        await asyncio.gather(
            *(agreement.assert_agreement(served, local, each, greedy(12)) for each in readouts)
        )

    asyncio.run(compare())


def generate(server, **sampling):
    body = {"token_ids": [1, 500, 600], "sampling_params": {"temperature": 0} | sampling}
    entries = json.loads(server.call(GENERATE, body))["choices"][0]["logprobs"]["content"]
    return [top["logprob"] for entry in entries for top in entry["top_logprobs"]]


def test_a_request_that_did_not_ask_is_left_alone(plugged):
    asks = {"logprobs": 2, "logprob_token_ids": [7, 8], "max_tokens": 24}
    plain = [{"logprobs": 3, "max_tokens": 8}, asks | {"max_tokens": 8}]

    async def together():
        asker = asks | {"extra_args": {ASK: '{"source": "self_certainty"}'}}
        requests = [asker, *plain]
        return await asyncio.gather(*(asyncio.to_thread(generate, plugged, **r) for r in requests))

    asked, *beside = asyncio.run(together())
    assert asked[1] == Status.OK
    for request, logprobs in zip(plain, beside, strict=True):
        assert logprobs == approx(generate(plugged, **request), abs=1e-3)
        assert max(logprobs) <= 0


def test_a_bad_ask_gets_a_status_and_the_server_lives(plugged, probes):
    head = random_probe(probes, "head", MODEL, HIDDEN_SIZE)
    for ask, status in [
        ("not json", Status.BAD_ASK),
        (["a", "list"], Status.BAD_ASK),
        ('{"source": "confidence", "top_k": 0}', Status.BAD_ASK),
        ('{"source": "confidence", "resumed": 99}', Status.BAD_ASK),
        (json.dumps({"source": head.id}), Status.BAD_ASK),  # It needs more columns.
        ('{"source": "0123456789abcdef"}', Status.NO_SUCH_PROBE),
    ]:
        columns = {"logprobs": 2, "logprob_token_ids": [7, 8], "extra_args": {ASK: ask}}
        assert generate(plugged, max_tokens=1, **columns)[1] == status, ask


def test_a_sampled_token_may_be_one_whose_column_carries_a_signal(plugged):
    async def signals(**options):
        prefix = await (await engine_at(plugged.url, MODEL)).open(greedy(1) | options)
        return await agreement.decode(prefix, Readout(), 1)

    usual = asyncio.run(signals())
    for id in (0, 1):
        forced = asyncio.run(signals(logit_bias={id: 100}))
        assert forced.ids == [id]
        assert forced.signals["confidence"] == approx(usual.signals["confidence"], abs=1e-3)


def test_captured_states_are_the_models(plugged):
    prompt, shared = list(range(1000, 1070)), list(range(2000, 2040))
    replies = [[*shared, 5], [*shared, 6, 7], [9]]  # The cache holds the second one's start.

    async def capture():
        return await (await Served.at(Endpoint(plugged.url), None)).hidden(prompt, replies)

    module = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for reply, hidden in zip(replies, asyncio.run(capture()), strict=True):
        expected = agreement.plain_states(module, prompt, reply)[1]
        torch.testing.assert_close(hidden, expected, atol=2e-3, rtol=1e-3)


def start_up(url, **strategy):
    selector = Selector(MODEL, url, TTCConfig(strategy=strategy, log=None))
    return asyncio.run(selector.replica_for("episode"))


def test_what_cannot_work_is_refused_at_start_up_with_its_fix(plugged, relay, probes, tmp_path):
    def head(folder, model=MODEL, size=HIDDEN_SIZE):
        return random_probe(folder, "head", model, size, tasks=(str(folder),)).path

    for url, path, fix in [
        (relay.url, head(probes / "fine"), r"lacks agentttc's plugin.*pip install"),
        (plugged.url, head(tmp_path), f"AGENTTTC_PROBES={tmp_path} vllm serve"),
        (plugged.url, head(probes / "a", "org/other"), "trained for org/other.*agentttc train"),
        (plugged.url, head(probes / "b", size=8), "another model.*agentttc train zip-rc"),
        (relay.url, random_probe(tmp_path, "reserved", MODEL).path, "--max-logprobs 56"),
    ]:
        with pytest.raises(CapabilityError, match=fix):
            start_up(url, name="zip-rc", head=path)
    with pytest.raises(CapabilityError, match="lacks agentttc's plugin"):
        start_up(relay.url, name="self-certainty")
    with pytest.raises(CapabilityError, match="lacks agentttc's plugin"):
        asyncio.run(Served.at(Endpoint(relay.url), None))


def test_reserved_ids_count_towards_the_bias_that_would_kill_the_server(plugged, probes, tmp_path):
    strategy = {"name": "zip-rc", "head": random_probe(probes, "reserved", MODEL).path}
    bias = dict.fromkeys(range(1000, 2000), 1)
    with pytest.raises(InputError, match="logit_bias may have 1024"):
        live.step(MODEL, plugged.url, tmp_path / "log", strategy, logit_bias=bias)


def test_doctor_says_whether_the_plugin_is_there(plugged, relay, monkeypatch):
    async def signals(url):
        return [check async for check in examine(Endpoint(url))][-1]

    monkeypatch.setattr(
        "agentttc.doctor.CHECKS", [c for c in CHECKS if c[0] in ("token API", "signals")]
    )
    assert "from agentttc's plugin" in asyncio.run(signals(plugged.url)).detail
    assert "pip install" in asyncio.run(signals(relay.url)).fix


def edits(count, words):
    return [thinking(thought(i, words), fenced(f"sed -i s/A/{i}/ app.py")) for i in range(count)]


def test_confidence_goes_on_when_the_server_loses_the_plugin(plugged, relay, tmp_path):
    messages = [{"role": "user", "content": plugged.script(edits(3, 24))}]
    scores = []
    for relay.shows_plugin in (True, False):
        pool = live.step(MODEL, relay.url, tmp_path / "log", "consilience", messages, n=3)
        thoughts = [b["sampling_params"].get("logprobs") for b in relay.bodies(GENERATE)]
        assert [count for count in thoughts if count][-1] == (2 if relay.shows_plugin else 5)
        scores.append(pool.candidates[0].score)
    assert scores[0] == approx(scores[1], abs=1e-2)


def test_probes_trained_from_the_server_drive_its_steps(plugged, probes, tmp_path):
    replies = edits(4, 70)
    tokenizer = AutoTokenizer.from_pretrained(HOME / "tokenizer")
    labels = {reply: index == 3 for index, reply in enumerate(replies)}
    pools = live.write_pools(tmp_path / "pools.jsonl", tokenizer, labels, tasks="ab")
    head, scorer = probes / "trained-head.safetensors", probes / "trained-scorer.safetensors"
    source = ["--url", plugged.url, "--cache", tmp_path / "cache"]
    assert "chance" in live.train("zip-rc", pools, *source, "--out", head, "--epochs=60")
    live.train("scorer", pools, *source, "--out", scorer, "--kind=sequence", "--every=8")
    messages = [{"role": "user", "content": plugged.script(replies)}]

    def step(**strategy):
        return live.step(MODEL, plugged.url, tmp_path / "log", strategy, messages)

    live.assert_steered_by_a_head(step(name="zip-rc", head=head, interval=16))
    live.assert_held_a_tournament(step(name="gambit", scorer=scorer, warmup=16, stop_after=1))


def test_an_untested_set_up_stops_only_a_server_that_was_given_probes(monkeypatch, caplog):
    parallel = SimpleNamespace(pipeline_parallel_size=2)
    assert "pipeline" in plugin.objection_to_runner(SimpleNamespace(parallel_config=parallel))
    assert plugin.objection_to_version("0.36.1+cu130") is None
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(__version__="0.37.0"))
    monkeypatch.delenv(plugin.PROBES_VARIABLE, raising=False)
    monkeypatch.delenv(plugin.PLUGIN_VARIABLE, raising=False)
    plugin.register()
    assert not caplog.text
    monkeypatch.setenv(plugin.PLUGIN_VARIABLE, "1")
    plugin.register()
    assert "does not run on vLLM 0.37.0" in caplog.text
    monkeypatch.setenv(plugin.PROBES_VARIABLE, "no-such-folder")
    with pytest.raises(SetupError, match=r"pip install 'vllm==0\.36"):
        plugin.register()
    with pytest.raises(SetupError, match="must name a folder"):
        plugin.probes_folder()


@pytest.mark.parametrize(
    ("environment", "patched"),
    [
        ({}, False),
        ({"AGENTTTC_PLUGIN": "1"}, True),
        ({"AGENTTTC_PROBES": "probes"}, True),
        ({"AGENTTTC_PLUGIN": "0", "AGENTTTC_PROBES": "probes"}, False),
    ],
)
def test_the_plugin_patches_only_a_server_that_asks(monkeypatch, environment, patched):
    def initialize():
        pass

    wrapper = SimpleNamespace(initialize_from_config=initialize)
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(__version__="0.36.0"))
    module = SimpleNamespace(WorkerWrapperBase=wrapper)
    monkeypatch.setitem(sys.modules, "vllm.v1.worker.worker_base", module)
    monkeypatch.setattr("os.environ", environment)
    plugin.register()
    assert (wrapper.initialize_from_config is not initialize) == patched
