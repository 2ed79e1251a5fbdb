"""Fits a step to what its server has shown: that samples cost money, or come with no logprobs."""

from agentttc.config import TTCConfig
from agentttc.engines.base import Engine
from agentttc.engines.chat import ChatEngine
from agentttc.engines.logprobs import no_logprobs
from agentttc.errors import CapabilityError

HOSTED_N = 8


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


def check_can_rank(engine: Engine, config: TTCConfig, has_evidence: bool) -> None:
    """Call it once a draft has ended, which shows whether the server gives logprobs."""
    if not isinstance(engine, ChatEngine) or engine.traits.gave_logprobs:
        return
    if config.strategy.reads_signals:
        if not has_evidence:
            raise NothingToRankByError(str(no_logprobs(engine.server.endpoint.public_url)))
        engine.traits.say_once("gives no logprobs, so edits are ranked by evidence alone")
