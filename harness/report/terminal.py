"""The report for a terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from agentttc.harness.files import list_briefly
from agentttc.harness.report import wording
from agentttc.harness.report.build import Report

_FINDING_STYLES = {"better": "bold green", "worse": "bold red"}


def print_report(report: Report) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    columns = (Column(arm.name, justify="right", overflow="fold") for arm in report.arms)
    table = Table("", *columns, box=box.SIMPLE_HEAD)
    for title, rows in wording.tables(report.arms).items():
        table.add_row(title, style="bold")
        for label, cells in rows:
            table.add_row(f" {label}", *cells)
    console.print(table)

    console.soft_wrap = True
    for comparison in report.comparisons:
        style = _FINDING_STYLES.get(comparison.finding, "bold")
        console.print(wording.headline(comparison), style=style)
        for line in (wording.significance(comparison), *wording.controls(comparison)):
            console.print(f"  {line}")
        for title, items in {
            "Gained": [flip.task for flip in comparison.gained],
            "Lost": [flip.task for flip in comparison.lost],
            "Settings that differ": list(map(str, comparison.settings)),
        }.items():
            if items:
                console.print(f"  {title}: {list_briefly(items, 8)}")
    for warning in report.warnings:
        console.print(f"warning: {warning}", style="yellow")
