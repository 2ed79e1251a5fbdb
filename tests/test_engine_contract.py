"""What every engine promises (agentttc/engines/base.py), on one model and on real servers."""

import asyncio
from contextlib import ExitStack, aclosing
from dataclasses import dataclass

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from agentttc.config import TTCConfig
from agentttc.engines.base import CONFIDENCE, Engine, Extension, Readout
from agentttc.engines.server import Endpoint
from agentttc.errors import ContextWindowExceededError
from agentttc.step.replicas import connect
from rig.vllm import MODEL
from tests.local import llama_cpp
from tests.local.tiny import READOUT, decode, stock_confidence

STORY = "Tell me a long story about a lighthouse."


def ask(text, **options):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 12} | options


def text_in(message):
    return (message.get("reasoning") or "") + (message["content"] or "")


@dataclass
class Subject:
    name: str
    engine: Engine
    runner: asyncio.Runner
    # How far its confidence may be from transformers' in float32.
    tolerance: float

    def run(self, *coroutines):
        async def together():
            return await asyncio.gather(*coroutines)

        results = self.runner.run(together())
        return results if len(results) > 1 else results[0]

    def draft(self, request, readout=READOUT):
        return self.run(self.engine.draft(request, readout))

    def open(self, request):
        return self.run(self.engine.open(request))


@pytest.fixture(scope="module")
def subjects(request, tmp_path_factory):
    """Engines by name, each started on first use."""
    with ExitStack() as stack:

        def start(name):
            endpoints, tolerance = [], 1e-3
            if name == "llama.cpp":
                flags = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
                server = llama_cpp.serve(tmp_path_factory.mktemp("gguf"), *flags)
                endpoints = [Endpoint(stack.enter_context(server))]
            elif name != "local":
                endpoints = [Endpoint(request.getfixturevalue("vllm").url)]
                tolerance = 0.5 if vllm_is_in_bfloat16() else tolerance
            runner = stack.enter_context(asyncio.Runner())
            engine = "auto" if name == "llama.cpp" else name
            config = TTCConfig(engine=engine, n=2, local={"device": "cpu"})
            (replica,) = runner.run(connect(MODEL, endpoints, config))
            assert replica.engine.name == name.replace("llama.cpp", "chat")
            return Subject(name, replica.engine, runner, tolerance)

        started = {}
        yield lambda name: started.get(name) or started.setdefault(name, start(name))


def vllm_is_in_bfloat16():
    """As rig/vllm_cpu/serve.sh decides it."""
    return torch.cpu._is_avx512_bf16_supported()


@pytest.fixture(params=["local", "vllm", "chat", "llama.cpp"])
def subject(request, subjects):
    return subjects(request.param)


@pytest.fixture(params=["local", "vllm"])
def resuming(request, subjects):
    subject = subjects(request.param)
    assert subject.engine.capabilities.resume
    return subject


@pytest.fixture(scope="module")
def reference():
    """The confidence of a reply's tokens, from plain transformers."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    module = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def confidence(request, reply, top_k=5):
        prompt = tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True)
        return stock_confidence(module, prompt["input_ids"], reply, top_k)

    return confidence


def test_a_draft_is_a_chat_completion(subject):
    draft = subject.draft(ask("Say hello.", temperature=0, max_tokens=40))
    (choice,), usage, tokens = draft.response["choices"], draft.response["usage"], draft.tokens()
    assert (draft.response["object"], choice["message"]["role"]) == ("chat.completion", "assistant")
    assert choice["finish_reason"] == tokens.finish == "stop"
    assert usage["total_tokens"] == usage["prompt_tokens"] + usage["completion_tokens"]
    assert usage["completion_tokens"] == len(tokens.ids) == len(tokens.signals[CONFIDENCE])
    assert "".join(tokens.pieces).removesuffix("<|im_end|>") == text_in(draft.message)


# The local engine refuses tools for this model, whose template has none.
@pytest.mark.parametrize("subject", ["vllm", "chat", "llama.cpp"], indirect=True)
def test_a_request_with_tools_gets_signals(subject):
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
    tokens = subject.draft(ask(STORY, tools=tools, max_tokens=3)).tokens()
    assert len(tokens.signals[CONFIDENCE]) == 3


def test_a_repetition_penalty_is_applied(subject):
    request = ask("Repeat this: no no no no no no no no no no", temperature=0, max_tokens=8)
    drafts = (subject.engine.draft(request | {"repetition_penalty": p}, READOUT) for p in (1, 2))
    plain, penalised = subject.run(*drafts)
    assert plain.tokens().ids != penalised.tokens().ids


def test_max_tokens_ends_a_reply(subject):
    draft = subject.draft(ask(STORY, max_tokens=5))
    assert draft.response["choices"][0]["finish_reason"] == draft.tokens().finish == "length"
    assert len(draft.tokens()) == 5


def test_a_stop_string_ends_a_candidate_and_is_cut_from_it(subject):
    prefix = subject.open(ask("Count from 1 to 9.", temperature=0, max_tokens=30, stop=["3"]))
    tokens = subject.run(decode(prefix))
    text = text_in(subject.run(prefix.parse(0, tokens)))
    assert tokens.finish == "stop"
    assert text and "3" not in text and "".join(tokens.pieces).startswith(text)


def test_confidence_is_of_the_raw_distribution(subject, reference):
    # So hot that sampled tokens often fall outside the top K, and the settings would show.
    request = ask(STORY, temperature=1.6, top_k=40, top_p=0.98, seed=1)
    readout, prefix = Readout(top_k=12), subject.open(request)
    draft, sibling = subject.run(
        subject.engine.draft(request, readout), decode(prefix, 7, readout=readout)
    )
    for tokens in (draft.tokens(), sibling):
        expected = reference(request, tokens.ids, readout.top_k)
        assert tokens.signals[CONFIDENCE] == pytest.approx(expected, abs=subject.tolerance)


def test_characters_of_several_tokens_keep_signals_in_step(subject):
    request = ask("Repeat after me: 灯台 🦀 灯台 🦀", temperature=0, max_tokens=24)
    request["messages"] = [
        *request["messages"],
        {"role": "assistant", "content": "灯台 🦀 灯台 🦀"},
    ]
    request["messages"].append(request["messages"][0])
    draft = subject.draft(request)
    tokens = draft.tokens()
    assert not text_in(draft.message).isascii()
    assert len(tokens.ids) == len(tokens.pieces) == len(tokens.signals[CONFIDENCE])
    if subject.name == "llama.cpp":  # It reports only the last token of each character.
        assert "".join(tokens.pieces) == text_in(draft.message)
    else:
        assert len(tokens) == draft.response["usage"]["completion_tokens"]


def test_candidates_follow_their_seeds_and_parse_to_their_text(subject):
    prefix = subject.open(ask(STORY, temperature=1.0))
    seeds = [1, 2, 3, 1]
    replies = subject.run(*(decode(prefix, i, seed=seed) for i, seed in enumerate(seeds)))
    assert len({tuple(tokens.ids) for tokens in replies[:3]}) == 3
    assert replies[0].ids[:4] == replies[3].ids[:4]  # Rounding may part them later.
    for candidate, tokens in enumerate(replies):
        assert text_in(subject.run(prefix.parse(candidate, tokens))) == "".join(tokens.pieces)
    subject.run(prefix.aclose())


def test_a_candidate_needs_no_readout(subject):
    prefix = subject.open(ask(STORY, temperature=0, max_tokens=6))
    bare, read = subject.run(decode(prefix, 0, readout=None), decode(prefix, 1))
    assert (len(bare), bare.finish) == (6, "length")
    assert text_in(subject.run(prefix.parse(0, bare))) == "".join(read.pieces)


def test_an_abandoned_candidate_leaves_the_others(subject):
    endless = subject.open(ask(STORY, max_tokens=4000, ignore_eos=True))
    short = subject.open(ask(STORY, max_tokens=4))

    async def abandon():
        task = asyncio.create_task(decode(endless))
        beside = await decode(short, 1)
        assert task.cancel()
        return beside, await decode(short, 2)

    assert [(len(each), each.finish) for each in subject.run(abandon())] == [(4, "length")] * 2


def test_a_prompt_past_the_context_is_refused(subject):
    with pytest.raises(ContextWindowExceededError):
        subject.draft(ask("1 " * 9000))


def test_a_limit_past_the_context_is_not(subject):
    draft = subject.draft(ask("Say hello.", temperature=0, max_tokens=10**6))
    assert draft.tokens().finish == "stop"


def test_a_halted_candidate_resumes_where_it_was(resuming):
    prefix = resuming.open(ask(STORY, temperature=0, max_tokens=16))
    whole = resuming.run(decode(prefix, 0))
    marker = "".join(whole.pieces[4:6])
    head = resuming.run(decode(prefix, 1, halt_at=(marker,)))
    assert (head.ids, head.finish) == (whole.ids[:6], None)
    rest = resuming.run(decode(prefix, 1, after=head.ids))
    assert (rest.ids, rest.finish) == (whole.ids[6:], "length")
    spent = resuming.run(decode(prefix, 1, after=whole.ids))
    assert (spent.ids, spent.finish) == ([], "length")


def test_forks_go_their_own_ways_from_the_parents_tokens(resuming, reference):
    request = ask(STORY, temperature=1.2, max_tokens=18, seed=3)
    stem = resuming.draft(request).tokens().ids[:8]
    prefix = resuming.open(request)
    forks = resuming.run(*(decode(prefix, candidate, after=stem) for candidate in (1, 2)))
    assert forks[0].ids != forks[1].ids
    for fork in forks:
        expected = reference(request, stem + fork.ids)[8:]
        assert fork.signals[CONFIDENCE] == pytest.approx(expected, abs=resuming.tolerance)


def test_local_and_vllm_agree_on_the_same_tokens(subjects):
    local, vllm = subjects("local"), subjects("vllm")
    request = ask("Explain this:\n" + "def add(a, b):\n    return a - b\n" * 20, max_tokens=24)
    theirs = vllm.run(decode(vllm.open(request), seed=1))
    prefix = local.open(request)

    async def confidence_at(position):
        extension = Extension(position, theirs.ids[:position], 0, READOUT)
        async with aclosing(prefix.decode(extension)) as stream:
            return (await anext(stream)).signals[CONFIDENCE][0]

    ours = local.run(*map(confidence_at, range(len(theirs))))
    assert ours == pytest.approx(theirs.signals[CONFIDENCE], abs=vllm.tolerance)
