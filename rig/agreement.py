"""Holds the plugin's signals against the local engine's, and those against plain transformers."""

import asyncio

import numpy as np
import torch
from pytest import approx

from agentttc import TTCConfig
from agentttc.engines.base import Extension, Readout, Tokens
from agentttc.engines.server import Endpoint
from agentttc.probes.card import Steps
from agentttc.probes.signals import LOGIT_SIGNALS
from agentttc.step.replicas import connect
from rig.made_up import random_probe

KINDS = ["confidence", "self_certainty", "head", "reserved", "mlp", "sequence", "paragraphs"]
KINDS.append("confidence+self_certainty")


def readout_of(kind, folder, model, hidden_size):
    if (signals := frozenset(kind.split("+"))) <= LOGIT_SIGNALS:
        return Readout(top_k=7, signals=signals)
    fields = {"first_id": 100} if kind == "reserved" else {}
    if kind == "paragraphs":  # Steps that end at tokens, which only the device has in time.
        kind, folder = "sequence", folder / kind
        fields = {"steps": Steps(after=range(0, 4000, 2))}
    return Readout.of(random_probe(folder, kind, model, hidden_size, **fields))


async def engine_at(url, model):
    config = TTCConfig(engine="vllm" if url else "local", retries=0)
    return (await connect(model, [Endpoint(url)] if url else [], config))[0].engine


def greedy(length, text="Count from one to twenty."):
    messages = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": text}]
    return {"messages": messages, "temperature": 0, "max_tokens": length, "ignore_eos": True}


async def decode(prefix, readout, candidate, after=(), parent=None):
    tokens = Tokens()
    async for run in prefix.decode(Extension(candidate, after, 0, readout, parent=parent)):
        tokens.extend(run)
    return tokens


async def every_way(engine, readout, request):
    """The draft, a sibling, a fork of that sibling, and the sibling resumed."""
    await engine.prepare(readout)
    prefix = await engine.open(request)
    draft, whole = await asyncio.gather(engine.draft(request, readout), decode(prefix, readout, 1))
    half = whole.ids[: len(whole) // 2]
    forked = await decode(prefix, readout, 2, half, parent=1)
    return draft.tokens(), whole, forked, await decode(prefix, readout, 1, whole.ids[:-2])


def assert_same(found, expected, readout):
    """`found` may be the tail of `expected`. The plugin rounds a joint to a byte a cell."""
    start = len(expected) - len(found)
    assert found.ids == expected.ids[start:]
    assert found.signals.keys() == readout.signals
    for name, values in found.signals.items():
        tolerance = {"rel": 0.03, "abs": 0.005} if readout.cells else {"abs": 2e-3}
        assert values == approx(expected.signals[name][start:], **tolerance), name
    assert np.array(found.joints) == approx(np.array(expected.joints[start:]), abs=0.01)


async def assert_agreement(served, local, readout, request):
    await local.prepare(readout)
    expected = (await local.draft(request, readout)).tokens()
    assert all(len(set(values)) > 1 for values in expected.signals.values())
    for found in await every_way(served, readout, request):
        assert_same(found, expected, readout)


@torch.no_grad()
def plain_states(module, prompt, reply):
    """The logits and the hidden state that each of the reply's tokens was sampled from."""
    output = module(torch.tensor([[*prompt, *reply[:-1]]]), output_hidden_states=True)
    return output.logits[0, -len(reply) :], output.hidden_states[-1][0, -len(reply) :]
