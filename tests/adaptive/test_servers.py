"""Set-ups that each need a vLLM of their own. Run them with `pytest -m slow`."""

import asyncio

import pytest
import torch
from transformers import AutoTokenizer

from agentttc.engines.base import Readout
from agentttc.engines.server import Endpoint
from agentttc.probes.card import read_card
from agentttc.train.features import Served
from rig import agreement
from rig import vllm as rig
from rig.agreement import KINDS, engine_at, greedy, readout_of
from tests.adaptive import live
from tests.adaptive.test_plugin import edits
from tests.local.tiny import byte_tokenizer, tiny_module
from tests.needs import need

pytestmark = pytest.mark.slow

HIDDEN_SIZE = 128
SIZES = {"hidden_size": HIDDEN_SIZE, "head_dim": 64, "initializer_range": 0.1}  # The rig needs 64.
SMALL = ["--max-model-len=256", "--dtype=float32", "--block-size=32"]
INTERPRETED = {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": "", "KV_GB": "1"}


@pytest.fixture(autouse=True)
def installed():
    need(rig.is_installed(), rig.SETUP_HINT)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    module = tiny_module(**SIZES)
    module.save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return str(folder)


def assert_agreement(server, probes, kinds, request):
    async def compare():
        served, local = (
            await engine_at(server.url, server.model),
            await engine_at(None, server.model),
        )
        readouts = [readout_of(kind, probes, server.model, HIDDEN_SIZE) for kind in kinds]
        await asyncio.gather(
            *(agreement.assert_agreement(served, local, each, request) for each in readouts)
        )

    asyncio.run(compare())


def assert_captures(server):
    prompt, reply = list(range(40)), list(range(100, 190))

    async def capture():
        return await (await Served.at(Endpoint(server.url), None)).hidden(prompt, [reply] * 2)

    module = tiny_module(**SIZES)
    for hidden in asyncio.run(capture()):
        expected = agreement.plain_states(module, prompt, reply)[1]
        torch.testing.assert_close(hidden, expected, atol=1e-3, rtol=1e-3)


def test_the_gpu_runner(model, probes):
    flags = [*SMALL, "--max-num-seqs=8", "--max-num-batched-tokens=96"]
    with rig.serve(flags, model, **INTERPRETED) as server:
        assert_agreement(server, probes, ["confidence", "head", "paragraphs"], greedy(8))
        assert_captures(server)


def test_tensor_parallelism_under_preemption(model, probes):
    scarce = ["--num-gpu-blocks-override=12", "--max-num-batched-tokens=48", "--max-num-seqs=16"]
    flags = [*SMALL, *scarce, "--tensor-parallel-size=2"]
    with rig.serve(flags, model, KV_GB="1", OMP_NUM_THREADS="1") as server:
        assert_captures(server)
        assert_agreement(server, probes, KINDS, greedy(60))
        assert server.metric("num_preemptions_total") > 0


def test_a_model_with_reserved_tokens_needs_no_plugin(tmp_path):
    flags, replies, model = rig.replay_flags(), edits(4, 24), tmp_path / "model"
    labels = {reply: index % 2 == 1 for index, reply in enumerate(replies)}
    tokenizer = AutoTokenizer.from_pretrained(rig.HOME / "tokenizer")
    pools = live.write_pools(tmp_path / "pools.jsonl", tokenizer, labels, tasks="ab")
    live.train("zip-rc", pools, "--full", "--model", rig.MODEL, "--out", model, "--batch=2")
    card = read_card(model / "head.safetensors")
    assert card.reserved_ids == range(49152, 49152 + 56)
    with rig.serve([*flags, "--max-logprobs=56"], card.model, plugin=False, KV_GB="1") as server:
        assert_runs_without_the_plugin(server, card, tmp_path / "log")


def assert_runs_without_the_plugin(server, card, log):
    strategy = {"name": "zip-rc", "head": card.path, "interval": 16}
    messages = [{"role": "user", "content": server.script(edits(4, 24))}]
    live.assert_steered_by_a_head(live.step(card.model, server.url, log, strategy, messages))

    async def compare():
        served, local = await engine_at(server.url, card.model), await engine_at(None, card.model)
        local.tokenizer = AutoTokenizer.from_pretrained(rig.HOME / "tokenizer")
        assert not served.probes.has_plugin
        await agreement.assert_agreement(served, local, Readout.of(card), greedy(8))

    asyncio.run(compare())
