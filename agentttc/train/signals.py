"""What a strategy's head or scorer would have reported, had it watched a recorded pool decode."""

import sys
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from agentttc.errors import InputError
from agentttc.labelled.records import LabelledPool
from agentttc.log.records import WITHHELD_ID
from agentttc.probes.card import Card
from agentttc.probes.files import check_fit, load_probe
from agentttc.probes.modules import DecodeStep, Position, Probe
from agentttc.probes.sequence import TrackedScorer
from agentttc.probes.signals import ProbeReading, Readout
from agentttc.strategies.trained import Trained
from agentttc.train.examples import prompt_of
from agentttc.train.features import Source, hidden_states
from agentttc.train.unseen import strategies_by_task

_NO_LOGITS = torch.empty(0)


async def signals_of(
    pools: Sequence[LabelledPool], strategy: Trained, source: Source, cache: Path | None = None
) -> list[list[ProbeReading]]:
    """For each pool and candidate, from a file that has not seen the pool's task.

    The signals are NaN from a candidate's first withheld token on.
    """
    strategies = strategies_by_task(strategy, [pool.task for pool in pools])
    return [await _read(pool, strategies[pool.task].card, source, cache) for pool in pools]


async def _read(
    pool: LabelledPool, card: Card, source: Source, cache: Path | None
) -> list[ProbeReading]:
    card.check_model([source.model])
    if card.kind == "reserved":
        raise InputError(
            f"{card.path} is read from the model's logits, which no replay has; "
            "try it in a run, or train a head without --full"
        )
    probe = load_probe(readout := Readout.of(card), "cpu")
    whole = [candidate.token_ids for candidate in pool.pool.candidates]
    known = {i: [*takewhile(WITHHELD_ID.__ne__, ids)] for i, ids in enumerate(whole)}
    if not (known := {index: ids for index, ids in known.items() if ids}):
        raise InputError(f"the pool {pool.id} has no token ids; record it from a vLLM server")
    states = await hidden_states(source, prompt_of(pool), list(known.values()), cache)
    check_fit(probe, card, states[0].shape[1], vocab_size=sys.maxsize)
    outputs = [np.full((len(ids), probe.cells or 1), np.nan) for ids in whole]
    for (index, ids), hidden in zip(known.items(), states, strict=True):
        outputs[index][: len(ids)] = torch.cat([*map(probe, _steps(probe, ids, hidden))]).numpy()
    return list(map(readout.read, outputs))


def _steps(probe: Probe, ids: list[int], hidden: Tensor) -> Iterator[DecodeStep]:
    """A probe that remembers is fed token by token, as an engine feeds it."""
    if not isinstance(probe, TrackedScorer):
        yield DecodeStep(_NO_LOGITS, hidden)
        return
    probe.seat("reply", None, [])
    for length, (last, row) in enumerate(zip([0, *ids[:-1]], hidden, strict=True)):
        yield DecodeStep(_NO_LOGITS, row[None], torch.tensor([last]), [Position("reply", length)])
