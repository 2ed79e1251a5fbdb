"""Checking the model servers, and recording what they are."""

from contextlib import suppress

from minisweagent.exceptions import FormatError

from agentttc.config import TTCConfig
from agentttc.engines.models import find_model
from agentttc.engines.server import Endpoint
from agentttc.errors import ConfigError, EngineError, SetupError
from agentttc.harness.run.setup import Setup
from agentttc.harness.store.records import ServerRecord
from agentttc.runtime import run_sync
from agentttc.step.fitting import check_can_rank
from agentttc.step.replicas import server_at

_QUICK = TTCConfig(n=1, retries=2, timeout=30, log=None)


def try_arm(setup: Setup, ttc: TTCConfig) -> None:
    """One short request to each server, so that what it would refuse is refused now."""
    if not setup.urls and ttc.engine != "local":
        raise ConfigError("no server is named; add --base-url, such as http://localhost:8000/v1")
    for url in setup.urls or [""]:  # The local engine has none.
        model = setup.new_model(ttc.model_copy(update={"n": 1}), url or None)
        with suppress(FormatError):
            model.query([{"role": "user", "content": "Say hello."}], max_tokens=4, min_tokens=None)
        if ttc.n > 1:
            replica = run_sync(model.selector.replica_for(model.episode))
            check_can_rank(replica.engine, ttc, bool(ttc.evidence.kinds(has_sandbox=True)))


def describe_server(setup: Setup, url: str) -> ServerRecord:
    """What the server is now. Raises SetupError if it is down or has lost the model."""
    config = setup.new_model(_QUICK, url).config
    endpoint = Endpoint(url, config.server_key, tuple(config.headers.items()))
    try:
        return run_sync(_describe(endpoint, config.model_name))
    except EngineError as error:
        raise SetupError(
            f"{error}. Finished episodes are kept: the same command resumes."
        ) from None


async def _describe(endpoint: Endpoint, name: str) -> ServerRecord:
    server = server_at(endpoint, _QUICK)
    model = await find_model(server, name)
    version = None
    with suppress(EngineError):  # Not every server has one.
        version = (await server.json("/version")).get("version")
    return ServerRecord(
        url=endpoint.public_url,
        version=version,
        model=model.root or model.id,
        window=model.window,
    )
