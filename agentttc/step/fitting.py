"""Fits a step to what its server has shown: that samples cost money, repeat, or lack logprobs."""

from agentttc.config import TTCConfig
from agentttc.engines.base import ChatRequest, Engine
from agentttc.engines.chat import ChatEngine
from agentttc.engines.logprobs import no_logprobs
from agentttc.errors import CapabilityError
from agentttc.pool import Pool

HOSTED_N = 8
# A model that samples may well repeat a short reply, or a long one once or twice.
_REPEATS_THAT_SHOW_GREED, _TOKENS_THAT_SHOW_GREED = 3, 40


class NothingToRankByError(CapabilityError):
    """Unlike a fault, this reaches the caller: every later edit would be sampled in vain too."""


def config_for(engine: Engine, config: TTCConfig) -> TTCConfig:
    if not (isinstance(engine, ChatEngine) and (why := engine.traits.bill.hosted)):
        return config
    if "n" in config.model_fields_set:
        return config
    engine.traits.say_once(
        f"counts as a hosted API, since {why}. Samples there cost money, so n is {HOSTED_N}; "
        "set ttc.n to change that"
    )
    return config.model_copy(update={"n": HOSTED_N})


def for_siblings(request: ChatRequest, engine: Engine, config: TTCConfig) -> ChatRequest:
    """At temperature 0, the request's or else the server's, all samples would be equal."""
    greedy = request.get("temperature") == 0
    if request.get("temperature") is None and isinstance(engine, ChatEngine):
        greedy = bool(engine.traits.greedy_by_default)
    return request | {"temperature": config.temperature} if greedy else request


def learn_default_sampling(request: ChatRequest, engine: Engine, pool: Pool) -> None:
    """A server that does not say its default temperature shows it in the siblings of `request`."""
    if not isinstance(engine, ChatEngine) or request.get("temperature") is not None:
        return
    if (traits := engine.traits).greedy_by_default is not None:
        return
    draft, *siblings = ("".join(each.tokens.pieces) for each in pool.candidates)
    if not all(map(draft.startswith, siblings)):
        traits.greedy_by_default = False
    elif (
        len(pool.draft.tokens) >= _TOKENS_THAT_SHOW_GREED
        and sum(2 * len(text) > len(draft) for text in siblings) >= _REPEATS_THAT_SHOW_GREED
    ):
        traits.greedy_by_default = True
        traits.say_once(
            "gave every sibling the draft's own text, so its default temperature seems to be 0. "
            "Siblings now use ttc.temperature; name a temperature in the request to avoid that"
        )


def check_can_rank(engine: Engine, config: TTCConfig, has_evidence: bool) -> None:
    """Call it once a draft has ended, which shows whether the server gives logprobs."""
    if not isinstance(engine, ChatEngine) or engine.traits.gave_logprobs:
        return
    if config.strategy.reads_signals:
        if not has_evidence:
            raise NothingToRankByError(str(no_logprobs(engine.server.endpoint.public_url)))
        engine.traits.say_once("gives no logprobs, so edits are ranked by evidence alone")
