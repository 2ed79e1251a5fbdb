"""How a selector fares on a labelled pool. Labels are read only here, once a pick has been made."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

from agentttc.config import TTCConfig, explained
from agentttc.labelled.records import LabelledPool
from agentttc.probes.signals import ProbeReading
from agentttc.rescore.engine import NotInLogError
from agentttc.rescore.recording import Recording
from agentttc.rescore.step import ReplayedStep, Replayer

ORDERS = 8


@dataclass(frozen=True)
class PoolOutcome:
    """Means over the orders in which the pool was replayed."""

    # The label of the pick, and that of the draft.
    correct: float
    draft: float
    # Those decoded, for the losers and for written checks too.
    tokens: float
    # Those sampled, the draft included.
    candidates: float
    # Where the replay falls short of a live step, in words for the user.
    caveats: tuple[str, ...] = ()

    @classmethod
    def of(cls, steps: Sequence[ReplayedStep], pool: LabelledPool) -> Self:
        return cls(
            correct=fmean(pool.labels[step.winner] or 0 for step in steps),
            draft=fmean(pool.labels[step.draft] or 0 for step in steps),
            tokens=fmean(step.tokens for step in steps),
            candidates=fmean(step.sampled for step in steps),
            caveats=tuple(dict.fromkeys(caveat for step in steps for caveat in step.caveats)),
        )


async def outcome_on(
    pool: LabelledPool,
    settings: dict[str, Any],
    signals: Sequence[ProbeReading] | None = None,
    orders: int = ORDERS,
) -> PoolOutcome:
    """`settings` is a whole `ttc` section, and `signals` has a probe's reading of each candidate.

    It is quickest to try every selector on one pool before the next.
    """
    return PoolOutcome.of(await steps_on(pool, settings, signals, orders), pool)


async def steps_on(
    pool: LabelledPool,
    settings: dict[str, Any],
    signals: Sequence[ProbeReading] | None = None,
    orders: int = ORDERS,
) -> list[ReplayedStep]:
    replayer = await Replayer.of(_recording_of(pool), config_of(settings), signals)
    seeded = enumerate(orders_of(pool, orders), pool.pool.seed)
    return [await replayer.step(order, seed) for seed, order in seeded]


def config_of(settings: dict[str, Any]) -> TTCConfig:
    with explained(TTCConfig, "rescore"):
        return TTCConfig(**settings | {"log": None})


def orders_of(pool: LabelledPool, most: int = ORDERS) -> list[list[int]]:
    """The first is the recorded one, if that begins with an edit. Each draft has as many turns.

    A candidate with no label is in none, so that every selector's pick can be marked.
    """
    known = [place for place, label in enumerate(pool.labels) if label is not None]
    # With no edit there is no fan-out, and the recorded draft stands.
    if not (edits := sorted(set(known).intersection(pool.edits or [0]))):
        raise NotInLogError("a label for any edit")
    rng = random.Random(pool.id)
    drafts = [edits[0], *rng.sample(edits[1:], min(most, len(edits)) - 1)]
    orders: list[list[int]] = []
    for draft in drafts * (most // len(drafts)):
        siblings = [place for place in known if place != draft]
        orders.append([draft, *(rng.sample(siblings, len(siblings)) if orders else siblings)])
    return orders


_latest: list[tuple[LabelledPool, Recording]] = []


def _recording_of(pool: LabelledPool) -> Recording:
    """The latest is kept, since reading the replies takes longer than replaying them."""
    recording = next((recording for of, recording in _latest if of is pool), None)
    _latest[:] = [(pool, recording := recording or Recording(pool))]
    return recording
