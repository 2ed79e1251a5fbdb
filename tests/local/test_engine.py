"""What is particular to the local engine: batching, reuse of its cache, and its limits."""

import asyncio
import random
import threading
from contextlib import aclosing

import pytest

from agentttc.engines.base import Extension, Readout
from agentttc.engines.local import batch
from agentttc.engines.local.settings import LocalSettings
from agentttc.errors import CapabilityError, EngineError, RequestRejectedError, SetupError
from tests.local.tiny import (
    DEVICES,
    READOUT,
    ask,
    decode,
    stock_confidence,
    tiny_engine,
    tiny_module,
)


@pytest.fixture(params=DEVICES)
def engine(request):
    return tiny_engine(device=request.param)


@pytest.fixture
def passes(engine):
    """The (rows, tokens a row) of each forward pass."""
    shapes = []

    def note(module, args, output):
        assert threading.current_thread() is not threading.main_thread()
        shapes.append(tuple(args[0].shape))

    engine.model.module.get_input_embeddings().register_forward_hook(note)
    return shapes


def cached(draft):
    return draft.response["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_one_prefill_then_one_pass_a_token(engine, passes):
    async def run():
        prefix = await engine.open(ask())
        await asyncio.gather(*(decode(prefix, candidate) for candidate in range(32)))
        return len(prefix.pool.ids)

    prompt = asyncio.run(run())
    assert passes == [(1, prompt - 1)] + [(32, 1)] * 24


def test_the_draft_serves_its_fan_out_and_its_forks(engine):
    async def run():
        draft = await engine.draft(ask(), READOUT)
        prefix = await engine.open(ask())
        forks = decode(prefix, 1), decode(prefix, 2, draft.tokens().ids[:10])
        return draft.tokens(), *await asyncio.gather(*forks)

    draft, sibling, fork = asyncio.run(run())
    assert draft.prefilled > 0
    assert (sibling.prefilled, fork.prefilled) == (0, 0)


def test_a_step_reuses_the_agents_last_prompt():
    engine = tiny_engine(settings=LocalSettings(cached_prompts=2))

    def step(task, turns):
        request = ask(task)
        turn = [{"role": "assistant", "content": "ls"}, {"role": "user", "content": "a.py"}]
        return request | {"messages": request["messages"] + turn * turns}

    async def run():
        first = await engine.draft(step("ours", 0), READOUT)
        for turns in range(3):  # Another agent's steps take one place in the cache, not three.
            await engine.draft(step("theirs", turns), READOUT)
        second = await engine.draft(step("ours", 1), READOUT)
        return first, second, await engine.open(step("ours", 1))

    first, second, prefix = asyncio.run(run())
    assert (cached(first), cached(second)) == (0, first.response["usage"]["prompt_tokens"] - 1)
    expected = stock_confidence(tiny_module(), prefix.pool.ids, second.tokens().ids)
    assert second.tokens().signals["confidence"] == pytest.approx(expected, abs=1e-4)


def test_closing_a_candidate_drops_it_from_the_batch(engine, passes):
    async def run():
        prefix = await engine.open(ask())

        async def leave():
            async with aclosing(prefix.decode(Extension(1, (), 1, None))) as stream:
                await anext(stream)

        await asyncio.gather(decode(prefix), leave())

    asyncio.run(run())
    assert passes[1:] == [(2, 1)] + [(1, 1)] * 23


def test_closing_a_prefix_ends_its_candidates(engine):
    async def run():
        prefix = await engine.open(ask(max_tokens=900))
        stream = prefix.decode(Extension(0, (), 0, None))
        await anext(stream)
        await prefix.aclose()
        return [tokens async for tokens in stream]

    assert len(asyncio.run(run())) < 3


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_pauses_and_forks_matches_plain_transformers(engine, seed):
    rng, replies = random.Random(seed), []

    async def wander(prefix, candidate):
        ids, confidence = [], []
        replies.append((prefix, ids, confidence))
        while len(ids) < 90:
            if rng.random() < 0.3:  # Start again from part of a sibling, which may be running.
                _, other_ids, other = rng.choice([r for r in replies if r[0] is prefix])
                cut = rng.randint(len(other_ids) // 2, min(len(other_ids), 89))
                ids[:], confidence[:] = other_ids[:cut], other[:cut]
            extension = Extension(candidate, tuple(ids), rng.getrandbits(32), READOUT)
            async with aclosing(prefix.decode(extension)) as stream:
                async for tokens in stream:
                    ids += tokens.ids
                    confidence += tokens.signals["confidence"]
                    if rng.random() < 0.05:
                        break
            await asyncio.sleep(rng.random() / 200)

    async def run():
        prefixes = [await engine.open(ask(text, max_tokens=90)) for text in ("one", "one more")]
        await asyncio.gather(*(wander(prefix, i) for prefix in prefixes for i in range(4)))

    asyncio.run(run())
    stock = tiny_module()
    for prefix, ids, confidence in replies:
        assert confidence == pytest.approx(stock_confidence(stock, prefix.pool.ids, ids), abs=1e-4)


def test_a_resumed_candidate_repeats_no_work_and_no_chance(engine):
    async def run():
        prefix = await engine.open(ask())
        whole = await decode(prefix, 0, seed=5)
        return whole, await decode(prefix, 0, whole.ids[:9], seed=5)

    whole, rest = asyncio.run(run())
    assert (rest.ids, rest.prefilled) == (whole.ids[9:], 0)


def test_each_candidate_gets_its_own_readout(engine):
    async def run():
        prefix = await engine.open(ask())
        readouts = [Readout(top_k=20), None, Readout(top_k=2)]
        runs = (decode(prefix, i, readout=readout) for i, readout in enumerate(readouts))
        return prefix.pool.ids, await asyncio.gather(*runs)

    prompt, (wide, bare, narrow) = asyncio.run(run())
    assert (bare.signals, bare.pieces) == ({}, [])
    for tokens, top_k in ((wide, 20), (narrow, 2)):
        expected = stock_confidence(tiny_module(), prompt, tokens.ids, top_k)
        assert tokens.signals["confidence"] == pytest.approx(expected, abs=1e-4)


def test_markers_span_tokens_and_pauses(engine):
    letter = engine.tokenizer.encode("z")[0]

    async def run(after=(), halt_at=(), **options):
        prefix = await engine.open(ask(logit_bias={str(letter): 100}, **options))
        tokens = await decode(prefix, after=after, halt_at=halt_at)
        return len(tokens), tokens.finish

    assert asyncio.run(run(halt_at=("zzz",))) == (3, None)
    assert asyncio.run(run(after=[letter] * 2, stop="zzz")) == (1, "stop")
    assert asyncio.run(run(stop_token_ids=[letter])) == (1, "stop")
    marker = engine.tokenizer.encode("END")
    assert asyncio.run(run(after=marker, halt_at=("END",))) == (21, "length")


def test_a_reply_ends_with_the_context(engine):
    draft = asyncio.run(engine.draft(ask("x" * 1000), READOUT)).response
    assert (draft["usage"]["total_tokens"], draft["choices"][0]["finish_reason"]) == (
        1024,
        "length",
    )


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"response_format": {"type": "json_object"}}, "does not support response_format"),
        ({"tool_choice": "required"}, "does not support tool_choice"),
        ({"temperature": -1}, "temperature"),
        ({"logit_bias": {"99999": 1}}, "logit_bias"),
        ({"messages": []}, "chat template"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "text only"),
    ],
)
def test_refuses_requests_that_it_cannot_honour(engine, options, complaint):
    with pytest.raises(RequestRejectedError, match=complaint):
        asyncio.run(engine.draft(ask(**options), READOUT))


def test_refuses_an_unknown_signal(engine):
    with pytest.raises(CapabilityError, match="no signal reward"):
        asyncio.run(engine.draft(ask(), Readout(signals=frozenset({"reward"}))))


def test_candidates_take_turns_when_memory_is_short(engine, passes, monkeypatch):
    def leave_room_for(tokens):
        monkeypatch.setattr(batch, "free_bytes", lambda _: tokens * engine.model.bytes_per_token)

    async def run():
        prefix = await engine.open(ask())
        return await asyncio.gather(*(decode(prefix, candidate) for candidate in range(8)))

    leave_room_for(10)
    with pytest.raises(SetupError, match="Lower max_tokens"):
        asyncio.run(run())
    assert passes == []
    leave_room_for(80)
    assert [len(tokens) for tokens in asyncio.run(run())] == [24] * 8
    assert max(rows for rows, _ in passes) < 8


def test_survives_a_failed_pass(engine):
    def fail(*_):
        raise RuntimeError("out of memory")

    hook = engine.model.module.model.layers[1].register_forward_hook(fail)
    with pytest.raises(EngineError, match="out of memory"):
        asyncio.run(engine.draft(ask(seed=1), READOUT))
    hook.remove()
    after, fresh = (asyncio.run(e.draft(ask(seed=1), READOUT)) for e in (engine, tiny_engine()))
    assert after.tokens().ids == fresh.tokens().ids
