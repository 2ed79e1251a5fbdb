import io
import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer


def command(
    model: Annotated[
        str | None,
        typer.Option(help="A hub name or a folder. Default: SmolLM2-360M, or the server's first."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="Use this server, and load no model here.")
    ] = None,
    log: Annotated[Path | None, typer.Option(help="Append to this selection log.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="End with one JSON line.")] = False,
    n: Annotated[int, typer.Option("-n", min=2, help="Candidates, the draft included.")] = 32,
    max_tokens: Annotated[
        int | None, typer.Option(min=1, help="For a reply. Default: 192, or 4096 on a server.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**31, help="Repeat a run.")] = None,
    image: Annotated[
        str, typer.Option(help="The sandbox's image, if that is Docker.")
    ] = "python:3.13-slim",
) -> None:
    """Watch an agent fix a small bug, with a real fan-out. Needs no server and no GPU."""
    os.environ.setdefault("MSWEA_SILENT_STARTUP", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    from agentttc.adapters.demo.run import run_demo

    try:
        summary = run_demo(
            model=model,
            base_url=base_url,
            log=log,
            n=n,
            max_tokens=max_tokens,
            seed=seed,
            image=image,
        )
    except KeyboardInterrupt:
        # The sandbox is gone by now. An ordinary exit would wait for a download to finish.
        sys.stdout.flush()
        os._exit(130)
    if as_json:
        typer.echo(json.dumps(summary))
