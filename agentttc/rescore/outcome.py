"""How a selector fares on a labelled pool. Labels are read only here, once a pick has been made."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from agentttc.config import TTCConfig, explained
from agentttc.engines.base import CONFIDENCE
from agentttc.labelled.records import LabelledPool
from agentttc.probes.signals import ProbeReading
from agentttc.rescore.engine import NotInLogError
from agentttc.rescore.recording import Recording
from agentttc.rescore.step import ReplayedStep, Replayer
from agentttc.rescore.whole import WholeReply
from agentttc.strategies import Strategy
from agentttc.strategies.trained import Trained
from agentttc.strategies.ziprc import ByExpectedReward

ORDERS = 8

FORKS_REPEAT = "a fork can only repeat its parent's reply here, so any gain from forking is missed"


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
    steps: Sequence[ReplayedStep] = field(default=(), repr=False)


async def outcome_on(
    pool: LabelledPool,
    settings: dict[str, Any],
    signals: Sequence[ProbeReading] | None = None,
    orders: int = ORDERS,
) -> PoolOutcome:
    """`settings` is a whole `ttc` section, and `signals` has a probe's reading of each candidate.

    It is quickest to try every selector on one pool before the next.
    """
    with explained(TTCConfig, "rescore"):
        config = TTCConfig(**settings | {"log": None})
    recording = _recording_of(pool)
    replies = recording.replies
    if signals is not None:
        replies = list(map(WholeReply.of, pool.pool.candidates, signals))
    evidence = await recording.evidence_for(config)
    caveats = []
    if config.n > 1 and config.strategy.reads_signals:
        caveats += _check_signals(config.strategy, replies, pool, bool(evidence.kinds))
    if config.n > 1 and config.evidence.kinds(True) != evidence.kinds:
        caveats += ["no dry run was recorded, so no check counts"] * (config.sandbox.name != "none")
    replayer = Replayer(recording, config, recording.rulings(config), evidence)
    steps = [
        await replayer.step([replies[place] for place in order], pool.pool.seed + number)
        for number, order in enumerate(orders_of(pool, orders))
    ]
    return PoolOutcome(
        correct=fmean(pool.labels[step.winner] or 0 for step in steps),
        draft=fmean(pool.labels[step.draft] or 0 for step in steps),
        tokens=fmean(step.tokens for step in steps),
        candidates=fmean(step.sampled for step in steps),
        caveats=(*caveats, *[FORKS_REPEAT] * any(step.forks for step in steps)),
        steps=steps,
    )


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
    orders = []
    for draft in drafts * (most // len(drafts)):
        siblings = [place for place in known if place != draft]
        orders.append([draft, *(rng.sample(siblings, len(siblings)) if orders else siblings)])
    return orders


def _check_signals(
    strategy: Strategy, replies: Sequence[WholeReply], pool: LabelledPool, has_evidence: bool
) -> list[str]:
    """Raises if the strategy cannot run on what the replies have. Returns any caveat."""
    probed = replies is not _recording_of(pool).replies
    if isinstance(strategy, Trained) and not probed:
        raise NotInLogError(f"the {strategy.setting}'s signals; give --url, or --model")
    if isinstance(strategy, ByExpectedReward) and not any(len(each.joints) for each in replies):
        raise NotInLogError("the head's whole predictions")
    for name in sorted(strategy.needs.signals):
        if not any(np.isfinite(reply.signals.get(name, [])).any() for reply in replies):
            if name == CONFIDENCE and has_evidence:
                return ["no confidence was recorded, so edits are ranked by evidence alone"]
            raise NotInLogError(f"the signal {name}")
    recorded = pool.pool.settings.get("strategy", {}).get("top_k", strategy.top_k)
    if probed or recorded == strategy.top_k:
        return []
    if "top_k" in strategy.model_fields_set:
        raise NotInLogError(f"confidence over the top {strategy.top_k}; it has the top {recorded}")
    return [f"confidence is over the top {recorded}, as recorded, not the top {strategy.top_k}"]


_latest: list[tuple[LabelledPool, Recording]] = []


def _recording_of(pool: LabelledPool) -> Recording:
    """The latest is kept, since reading the replies takes longer than replaying them."""
    recording = next((recording for of, recording in _latest if of is pool), None)
    _latest[:] = [(pool, recording := recording or Recording(pool))]
    return recording
