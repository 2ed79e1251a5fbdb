"""What vLLM's scheduler prefills twice, on the cache layouts of the paper's two models."""

import asyncio

import pytest

from agentttc import Selector, ToolCalls, TTCConfig
from agentttc.engines.base import Extension
from agentttc.probes.card import Steps
from rig.made_up import random_probe
from rig.weightless import Pace
from tests.servers.kit import BLOCKS, edits, request_for, settled_steps


def spent(server, request, observer=None, **ttc):
    """A step's record, and the tokens that the scheduler decoded and prefilled again for it."""

    async def main():
        selector = Selector(server.model, server.url, TTCConfig(**ttc))
        await selector.replica_for("")  # Connecting prefills a few tokens.
        settled_steps(server)
        return await selector.step(request, ToolCalls(request["tools"]), observer=observer)

    record, steps = asyncio.run(main()).record, settled_steps(server)
    assert record.outcome == "selected", record.error
    # What the server decoded after an abort was on its way would only flatter a ratio.
    decoded = min(sum(each.decoded for each in steps), record.tokens.decoded)
    return record, decoded, sum(each.prefilled for each in steps) - record.tokens.prompt


@pytest.mark.parametrize("ttc", [{"preset": "consilience"}, {}], ids=["consilience", "default"])
@pytest.mark.parametrize("flag", [True, False], ids=["flag", "no flag"])
def test_gpt_oss_recomputes_a_tenth_at_most(gpt_oss, stock_gpt_oss, flag, ttc):
    server = gpt_oss if flag else stock_gpt_oss
    request = request_for(server, edits(server, 32, words=1000), block_end=True)
    record, decoded, recomputed = spent(server, request, **ttc)
    print(f"decoded {decoded}, recomputed {recomputed}, logged {record.tokens.recomputed}")
    assert decoded > 4000
    assert recomputed <= 0.1 * decoded
    if ttc:
        # A request that is aborted before its first token never says what it prefilled.
        resumed = {move.candidate for move in record.pool.moves if move.kind == "resume"}
        aborted = [c for c in record.pool.candidates if c.index in resumed and not c.finish]
        unreported = sum(BLOCKS[server.model] if flag else len(c.token_ids) for c in aborted)
        assert 0 <= recomputed - record.tokens.recomputed <= unreported


@pytest.mark.parametrize("ttc", [{"preset": "consilience"}, {}], ids=["consilience", "default"])
def test_the_hybrid_prefills_no_more_than_for_one_request_of_32(hybrid, ttc):
    replies = edits(hybrid, 32, words=60)
    record, _, ours = spent(hybrid, request_for(hybrid, replies, block_end=True), **ttc)

    request = request_for(hybrid, replies, block_end=True)
    hybrid.call("/v1/chat/completions", request)  # The recipe has a draft too.
    settled_steps(hybrid)
    hybrid.call("/v1/chat/completions", request | {"n": 32, "seed": 1})
    recipe = sum(each.prefilled for each in settled_steps(hybrid))
    print(f"ours {ours}, the recipe's {recipe}, logged {record.tokens.recomputed}")
    assert 0 < ours <= recipe


def test_a_fork_of_gambits_recomputes_a_block_at_most(server, tmp_path):
    scorer = random_probe(tmp_path, "mlp", server.model, steps=Steps(every=32))
    strategy = {"name": "gambit", "scorer": scorer.path, "warmup": 700, "interval": 100, "swap": 2}
    request = request_for(server, edits(server, 8, words=1200), branch=True)
    sizes = []

    def watch(pool):
        sizes[:] = [(c.inherited, c.tokens.prefilled) for c in pool.candidates[1:] if c.decoded]

    ttc = {"preset": "consilience", "n": 8, "strategy": strategy, "early_start": False}
    record, _, recomputed = spent(server, request, observer=watch, **ttc)
    forks = [prefilled for inherited, prefilled in sizes if inherited]
    print(f"forks {forks}, recomputed {recomputed}, logged {record.tokens.recomputed}")
    block = BLOCKS[server.model]
    assert forks
    assert max(forks) <= block
    assert recomputed <= block * (len(record.pool.candidates) - 1)


@pytest.mark.parametrize("decoded", [100, 700])
@pytest.mark.parametrize("name", ["gpt_oss", "stock_gpt_oss", "hybrid"])
def test_a_resume_is_priced_at_what_it_prefills(gpt_oss, stock_gpt_oss, hybrid, name, decoded):
    server = {"gpt_oss": gpt_oss, "stock_gpt_oss": stock_gpt_oss, "hybrid": hybrid}[name]
    request = request_for(server, edits(server, 1, words=1000)) | {"max_tokens": decoded + 1}

    async def main():
        engine = (await Selector(server.model, server.url).replica_for("")).engine
        prefix = await engine.open(request)
        ids = [id async for run in prefix.decode(Extension(1, (), 1, None)) for id in run.ids]
        settled_steps(server)
        await anext(prefix.decode(Extension(1, ids[:decoded], 1, None)))
        return prefix.resume_cost(decoded)

    server.set_pace(Pace(step=0))
    try:
        price = asyncio.run(main())
    finally:
        server.set_pace(Pace())
    assert price == sum(each.prefilled for each in settled_steps(server))
