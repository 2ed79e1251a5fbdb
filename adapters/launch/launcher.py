"""Starts the proxy on this folder, runs the agent against it, and says what selection did."""

import secrets
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fastapi import FastAPI

from agentttc.adapters.launch.agents import AGENTS, ProxyAccess, program_named
from agentttc.adapters.launch.foreground import holding_warnings, run_in_foreground, users_variables
from agentttc.adapters.proxy import server
from agentttc.adapters.proxy.app import create_app
from agentttc.adapters.proxy.metrics import Metrics
from agentttc.adapters.proxy.settings import ProxySettings
from agentttc.config import TTCConfig, default_log
from agentttc.engines.models import ServedModel, find_model, list_models
from agentttc.engines.server import Endpoint
from agentttc.errors import ConfigError, SetupError
from agentttc.runtime import run_sync
from agentttc.step.replicas import server_at

# With the agent gone, no step is worth finishing.
_GRACE_SECONDS = 1
_MODELS_NAMED = 5


def launch(
    name: str,
    arguments: Sequence[str],
    urls: Sequence[str],
    config: TTCConfig,
    settings: ProxySettings,
    *,
    model: str | None = None,
    upstream_key: str | None = None,
) -> int:
    """Returns the agent's exit code. Our own lines go to stderr, since stdout is the agent's."""
    agent = AGENTS[name := program_named(name)]
    if not (program := shutil.which(name)):
        raise SetupError(f"{name} is not on PATH; install {agent.title} with: {agent.install}")
    served = run_sync(_model_at(Endpoint(urls[0], upstream_key), model, config))
    if not (sandbox := config.sandbox).instance:  # A sandbox of the user's own is kept.
        sandbox = sandbox.on_folder(Path(), shell=(agent.shell, "-c"))
    config = config.model_copy(update={"sandbox": sandbox})
    # Other users of the machine can reach loopback too.
    key = secrets.token_urlsafe()
    app = create_app(urls, config, settings, api_key=key, upstream_key=upstream_key)
    tried = ", tried in copies of this folder" * bool(sandbox.folder and sandbox.folder.copies)
    _say(f"{agent.title} on {served.id}. Each edit is the best of up to {config.n}{tried}.")
    with (
        holding_warnings(),
        _serving(app) as url,
        tempfile.TemporaryDirectory(prefix="agentttc-launch-") as folder,
    ):
        ours = agent.invocation(ProxyAccess(url, key, served.id, served.window, Path(folder)))
        code = run_in_foreground([program, *ours.arguments, *arguments], ours.variables)
    _say(_summary(app.state.metrics, config.log))
    return code


async def _model_at(endpoint: Endpoint, name: str | None, config: TTCConfig) -> ServedModel:
    upstream = server_at(endpoint, config)
    if not name and len(listed := await list_models(upstream)) != 1:
        some = ", ".join(each.id for each in listed[:_MODELS_NAMED])
        has = f"{len(listed)} models, such as {some}" if listed else "no models"
        raise ConfigError(f"{endpoint.public_url} lists {has}; name one with --model")
    return await find_model(upstream, name)


@contextmanager
def _serving(app: FastAPI) -> Iterator[str]:
    """In a thread, so that the proxy ends with this process however that does."""
    with server.listen("127.0.0.1", 0, has_key=True) as listener:
        proxy = server.prepare(app, _GRACE_SECONDS)
        thread = threading.Thread(target=proxy.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield server.url_of(listener)
        finally:
            proxy.should_exit = True
            thread.join()


def _summary(metrics: Metrics, log: Path | None) -> str:
    def count(name: str, **labels: str) -> int:
        return int(metrics.registry.get_sample_value(f"agentttc_{name}_total", labels) or 0)

    edits = count("steps", outcome="selected") + count("steps", outcome="fallback")
    replaced = f"Replaced {count('drafts_replaced')} of {edits} edit{'s' * (edits != 1)}"
    decoded = f"{count('tokens', kind='decoded'):,} tokens decoded in all"
    if not log:
        return f"{replaced}, with {decoded}. To see why next time, give --log."
    # uvx installs no command.
    is_on_path = shutil.which("agentttc", path=users_variables().get("PATH"))
    program = ["agentttc"] if is_on_path else [sys.executable, "-m", "agentttc"]
    view = shlex.join([*program, "view", *[str(log)] * (log != default_log())])
    return f"{replaced}, with {decoded}. To see why: {view}"


def _say(line: str) -> None:
    print(f"agentttc: {line}", file=sys.stderr)
