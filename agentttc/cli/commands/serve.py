from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from agentttc.cli.proxy_options import Config, Log, Upstreams


def command(
    upstream: Upstreams,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8100,
    host: Annotated[str, Option(help="Any but loopback needs --api-key.")] = "127.0.0.1",
    config: Config = None,
    log: Log = None,
    workspace: Annotated[
        Path | None,
        Option(metavar="DIR", help="The agent's folder. Each edit is tried in a copy of it."),
    ] = None,
    api_key: Annotated[
        str, Option(envvar="AGENTTTC_API_KEY", help="The key that clients must send.")
    ] = "",
    upstream_key: Annotated[
        str, Option(envvar="VLLM_API_KEY", help="The upstream's key.", show_default="the client's")
    ] = "",
) -> None:
    """Give any agent selection at its edits: an OpenAI-compatible proxy for a model server."""
    from agentttc.adapters.proxy import server
    from agentttc.adapters.proxy.app import create_app
    from agentttc.adapters.proxy.settings import load_settings

    ttc, settings = load_settings(config, log)
    if workspace:
        ttc = ttc.model_copy(update={"sandbox": ttc.sandbox.on_folder(workspace)})
    api_key, upstream_key = api_key.strip(), upstream_key.strip()
    with server.listen(host, port, has_key=bool(api_key)) as listener:
        app = create_app(
            upstream, ttc, settings, api_key=api_key, upstream_key=upstream_key, host=host
        )
        typer.echo(f"Serving on {server.url_of(listener)}")
        typer.echo(f"Each edit is the best of up to {ttc.n}. Log: {ttc.log or 'none'}")
        if (folder := ttc.sandbox.folder) and folder.copies:
            typer.echo(f"Edits are tried in copies of {folder.roots[0]}")
        server.run(app, listener, settings.shutdown_grace)
