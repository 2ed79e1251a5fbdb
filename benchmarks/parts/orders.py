"""Simulates the default's early stop in other orders, from the findings of a step with no stop."""

import random
from statistics import fmean

from agentttc import Candidate, TTCConfig
from agentttc.evidence.review import ranking
from agentttc.stopping import reason_to_stop
from parts.gaps import correct_at_top

ORDERS = 40
CONFIG = TTCConfig()
KINDS = CONFIG.evidence.kinds(has_sandbox=True)
BEFORE_A_STOP = [kind for kind in KINDS if kind.after_each_wave or kind.confirms_a_stop]


def correct_over_orders(record, correct):
    """How often the pick is right, with the candidates sampled in each of many orders."""
    if not record.pool:
        return float(correct[0])
    logged, count = record.pool.candidates, len(correct)
    orders = (random.Random(seed).sample(logged, count) for seed in range(ORDERS))
    return fmean(_correct_in(order, correct) for order in orders)


def _correct_in(order, correct):
    weights, first = CONFIG.evidence.weights, CONFIG.waves.first
    for size in 1, first, 2 * first, 4 * first, len(order):
        found = (each for each in order[:size] if each.evidence)
        pool = [Candidate(each.index, findings=each.evidence.model_copy()) for each in found]
        if reason_to_stop(ranking(pool, BEFORE_A_STOP, weights, False), KINDS, CONFIG.waves):
            break
    if not (ranked := ranking(pool, KINDS, weights, False)):
        return float(correct[order[0].index])
    return correct_at_top([c.findings.total for c in ranked], [correct[c.index] for c in ranked])
