"""The judge: the model itself compares the two best effects, in one token and in both orders."""

import asyncio
import math

from agentttc.engines.base import NextTokenEngine
from agentttc.errors import CapabilityError
from agentttc.evidence.base import StepContext
from agentttc.evidence.effects import with_effects
from agentttc.evidence.ranking import pair_to_judge
from agentttc.pool import Candidate

# It opens the model's own reply, so all before it is the step's prompt, which is cached.
_QUESTION = """\
I have drafted two edits, and will now compare them.

Edit A:
{a}

Edit B:
{b}

Only one of them does the task correctly. The correct one is Edit"""


async def gather(case: StepContext) -> str:
    with_effects(case)
    if not (pair := pair_to_judge(case.finalists)):
        return "no two effects were left to compare"
    first, second = pair
    async with asyncio.timeout(case.settings.deadline):
        forward, backward = await asyncio.gather(
            _margin(first, second, case), _margin(second, first, case)
        )
    # The difference cancels the model's liking for either place.
    preference = round((1 + math.tanh((forward - backward) / 4)) / 2, 4)
    first.findings.preference, second.findings.preference = preference, round(1 - preference, 4)
    return f"candidate {first.index} over candidate {second.index}: {preference:.0%}"


async def _margin(a: Candidate, b: Candidate, case: StepContext) -> float:
    """The log-odds of A against B."""
    if not isinstance(case.engine, NextTokenEngine):
        raise CapabilityError(f"the {case.engine.name} engine cannot judge; use a server")
    opening = _QUESTION.format(a=_spelt(a), b=_spelt(b))
    logprobs = await case.engine.next_token(case.request, opening)
    case.decoded += 1
    found = [[p for token, p in logprobs if token.strip() == letter] for letter in "AB"]
    if not any(found):
        raise CapabilityError(
            "the model answered neither A nor B; its server must honour continue_final_message"
        )
    for_a, for_b = (max(each, default=min(p for _, p in logprobs)) for each in found)
    return for_a - for_b


def _spelt(candidate: Candidate) -> str:
    return "\n".join(f"```\n{action}\n```" for action in candidate.actions)
