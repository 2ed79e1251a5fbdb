import asyncio
import dataclasses
import json
from typing import Annotated

import typer


def command(
    url: Annotated[str, typer.Argument(help="The server, such as http://localhost:8000/v1.")],
    model: Annotated[str | None, typer.Option(help="Default: the server's first model.")] = None,
    api_key: Annotated[str | None, typer.Option(envvar="VLLM_API_KEY")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON line a check.")] = False,
) -> None:
    """Say what a server supports, and which flags it lacks. Exits 1 if it lacks any."""
    from agentttc.doctor import examine
    from agentttc.engines.server import Endpoint

    async def report() -> bool:
        healthy = True
        async for check in examine(Endpoint(url, api_key), model):
            healthy &= check.ok
            if as_json:
                typer.echo(json.dumps(dataclasses.asdict(check)))
                continue
            answer = typer.style("yes", fg="green") if check.ok else typer.style("no ", fg="red")
            typer.echo(f"{answer}  {check.name:<13} {check.detail}")
            if check.fix:
                typer.echo(f"{'':<19}fix: {check.fix}")
        return healthy

    raise typer.Exit(0 if asyncio.run(report()) else 1)
