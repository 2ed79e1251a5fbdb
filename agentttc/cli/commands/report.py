import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from agentttc.files import require_place_for_page


def command(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="Folders from `run`, `grade` or stock mini."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    html: Annotated[
        Path | None, typer.Option(help="Where the page goes.", show_default="DIR/report.html")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a row for each episode.")
    ] = None,
    atif: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the trajectories as ATIF.")
    ] = None,
    baseline: Annotated[
        str, typer.Option(help="The arm to compare with.", show_default="baseline, or the first")
    ] = "",
    gpus: Annotated[
        float | None, typer.Option(min=0, help="GPUs in all servers.", show_default="the run's")
    ] = None,
) -> None:
    """Compare arms: resolve rates, costs, and whether a difference is more than noise."""
    from agentttc.harness.report import build_report, print_report, save_page
    from agentttc.harness.report.arms import load_arms
    from agentttc.harness.report.atif import save_atif
    from agentttc.harness.report.spreadsheet import require_place_for_csv, save_csv

    if csv:
        require_place_for_csv(csv)
    if html:
        require_place_for_page(html, "--html")
    report = build_report(folders, baseline, gpus)
    arms = load_arms(folders) if csv or atif else []
    if csv:
        save_csv(arms, csv)
    if atif:
        save_atif(arms, atif)
    if as_json:
        print(json.dumps(asdict(report)))
    else:
        print_report(report)
    save_page(report, folders, html or folders[0] / "report.html")
