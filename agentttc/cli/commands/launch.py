from typing import Annotated

import typer
from typer import Argument, Option

from agentttc.cli.proxy_options import Config, Log, Upstreams


def command(
    agent: Annotated[
        str, Argument(metavar="AGENT", help="codex, claude, opencode, qwen, aider or mini.")
    ],
    upstream: Upstreams,
    arguments: Annotated[
        list[str] | None, Argument(metavar="[-- ARGS]", help="Passed on to the agent.")
    ] = None,
    model: Annotated[
        str | None, Option(help="The model to use.", show_default="the server's only one")
    ] = None,
    config: Config = None,
    log: Log = None,
    upstream_key: Annotated[str, Option(envvar="VLLM_API_KEY", help="The upstream's key.")] = "",
) -> None:
    """Start an agent in this folder, with selection at its edits."""
    from agentttc.adapters.launch.launcher import launch
    from agentttc.adapters.proxy.settings import load_settings

    ttc, settings = load_settings(config, log)
    key = upstream_key.strip() or None
    code = launch(agent, arguments or [], upstream, ttc, settings, model=model, upstream_key=key)
    raise typer.Exit(code)
