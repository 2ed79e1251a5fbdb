import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from agentttc.errors import InputError


def command(
    log: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LOG_OR_RUN]", help="A log, or a run's folder.", show_default="the default log"
        ),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="The page.", show_default="beside the log")
    ] = None,
    page: Annotated[bool, Option(help="Or only print the summary.")] = True,
    step: Annotated[
        str | None, Option(metavar="RECORD_ID", help="Print this step's ranking, and no page.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """See why each step was chosen: one HTML page that works offline, and a summary."""
    from agentttc.log.sources import or_default
    from agentttc.view.page import write_page
    from agentttc.view.run import RunView
    from agentttc.view.terminal import print_run, print_step

    run = RunView.at(log := or_default(log))
    if step:
        if not (record := run.find(step)):
            raise InputError(f"{log} has no record {step}; a reply names its own in ttc.record")
        return typer.echo(record.model_dump_json()) if as_json else print_step(record)
    out = out or (log / "selections.html" if log.is_dir() else log.with_suffix(".html"))
    if page:
        write_page(run, out)
    else:
        for _ in run.read():
            pass
    if as_json:
        summary = {"episodes": len(run.episodes), "page": str(out) if page else None}
        return typer.echo(json.dumps(summary | run.totals.model_dump()))
    print_run(run)
    return typer.echo(f"Open {out.absolute().as_uri()}") if page else None
