"""What a server supports, the vLLM flag that fixes each thing that it lacks, and how fast it is."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from agentttc.config import TTCConfig
from agentttc.doctor.checks import CHECKS, ONLY_ON_VLLM, Advice, Unmet
from agentttc.doctor.timing import FanoutTime, time_fanouts
from agentttc.engines.models import find_model
from agentttc.engines.server import Endpoint
from agentttc.errors import EngineError, ModelNotFoundError
from agentttc.step.replicas import connect, engines_on, server_at

_CONFIG = TTCConfig(retries=1, log=None)


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    # Empty when nothing is lacking.
    fix: str = ""
    # What a timing measured.
    figures: dict[str, float] = field(default_factory=dict)


async def examine(endpoint: Endpoint, model_name: str | None = None) -> AsyncIterator[Check]:
    """Each check as it completes. Raises if the server cannot be reached at all."""
    server = server_at(endpoint, _CONFIG)
    try:
        model = await find_model(server, model_name)
    except ModelNotFoundError as error:
        detail, _, fix = str(error).partition("; ")
        yield Check("model", False, detail, fix)
        return
    (engine, *others), _ = await engines_on(server, model)
    window = f", with a window of {model.window} tokens" if model.window else ""
    ranks = f", on {1 + len(others)} data-parallel ranks" if others else ""
    yield Check("model", True, model.id + window + ranks)
    for name, check, fix in CHECKS:
        if check in ONLY_ON_VLLM and not model.on_vllm:
            continue
        try:
            yield Check(name, True, await check(engine))
        except (Advice, Unmet) as lack:
            yield Check(name, isinstance(lack, Advice), str(lack), lack.fix or fix)
        except EngineError as error:
            yield Check(name, False, str(error).partition("; ")[0], fix)


async def measure(endpoint: Endpoint, model_name: str | None = None) -> AsyncIterator[Check]:
    """What a draft takes at an agent's usual prompt, and what fan-outs add to it."""
    model = await find_model(server_at(endpoint, _CONFIG), model_name)
    replica, *_ = await connect(model.id, [endpoint], _CONFIG)
    async for timed in time_fanouts(replica.engine, model.window):
        yield Check(f"time, n={timed.n}", True, _describe(timed), figures=timed._asdict())


def _describe(timed: FanoutTime) -> str:
    if timed.n == 1:
        return (
            f"a draft of {timed.decoded} tokens takes {timed.seconds:.2f} s, "
            f"after a cached prompt of {timed.prompt:,}"
        )
    return (
        f"{timed.n - 1} siblings add {timed.seconds:.2f} s, or {timed.drafts:.2f} drafts' time: "
        f"{timed.decoded:,} tokens decoded, {timed.recomputed:,} prefilled again"
    )
