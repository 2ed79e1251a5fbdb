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
    timed: Annotated[
        bool,
        typer.Option("--time", help="Also time fan-outs of 8 and 32 at a 17,000-token prompt."),
    ] = False,
) -> None:
    """Say what a server supports, and which flags it lacks. Exits 1 if it lacks any."""
    from agentttc.doctor import Check, examine, measure
    from agentttc.engines.server import Endpoint

    def show(check: Check) -> None:
        if as_json:
            fields = dataclasses.asdict(check)
            figures = fields.pop("figures")
            typer.echo(json.dumps(fields | figures))
            return
        answer = typer.style("yes", fg="green") if check.ok else typer.style("no ", fg="red")
        typer.echo(f"{'   ' if check.figures else answer}  {check.name:<13} {check.detail}")
        if check.fix:
            typer.echo(f"{'':<19}fix: {check.fix}")

    async def report() -> bool:
        endpoint, failed = Endpoint(url, api_key), set()
        async for check in examine(endpoint, model):
            show(check)
            if not check.ok:
                failed.add(check.name)
        if timed and "model" not in failed:
            async for check in measure(endpoint, model):
                show(check)
        return not failed

    raise typer.Exit(0 if asyncio.run(report()) else 1)
