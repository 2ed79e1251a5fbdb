"""A pilot's report, as data and for a terminal."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from agentttc.errors import InputError
from agentttc.harness.files import list_briefly
from agentttc.harness.pilot.advice import USUAL_REPEATS, PilotAdvice, PilotCost, RunForecast
from agentttc.harness.pilot.comparison import DRAFT, PERFECT, SelectorSummary, compare
from agentttc.harness.pilot.records import PilotFolder
from agentttc.harness.pilot.runner import Pilot
from agentttc.harness.report.wording import points
from agentttc.labelled.reader import read_pools


@dataclass(frozen=True)
class PilotReport:
    n: int
    rollouts: int
    pools: int
    # Those with both right and wrong edits. No pick changes the others.
    mixed_pools: int
    # By task, and by selector, why.
    skipped: dict[str, str]
    left_out: dict[str, str]
    # The draft, the selectors from the best down, and a perfect pick.
    selectors: dict[str, SelectorSummary]
    cost: PilotCost
    advice: PilotAdvice


def build_pilot_report(pilot: Pilot, out: Path, full_tasks: int, gpus: float) -> PilotReport:
    steps = [step for step in PilotFolder(out).steps() if not step.needs_grading]
    skipped = {step.task: step.skipped for step in steps if step.skipped}
    if not (labelled := [step for step in steps if step.effects]):
        reasons = "; ".join(_grouped(skipped)) or "every task failed on our side"
        raise InputError(f"The pilot has no pool to compare on. {reasons}.")
    comparison = asyncio.run(compare(read_pools(out), pilot.n))
    summaries = {name: comparison.summary(name) for name in comparison.picks}
    order = sorted(summaries, key=lambda s: (s != DRAFT, s == PERFECT, -summaries[s].correct))
    forecast = RunForecast(pilot.baseline, steps, comparison)
    return PilotReport(
        n=pilot.n,
        rollouts=pilot.rollouts,
        pools=len(labelled),
        mixed_pools=sum(len({each.label for each in step.effects}) > 1 for step in labelled),
        skipped=skipped,
        left_out=comparison.left_out,
        selectors={name: summaries[name] for name in order},
        cost=forecast.cost(),
        advice=forecast.advice(full_tasks, gpus),
    )


def print_pilot_report(report: PilotReport) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"{report.pools} pools of {report.n}, of which {report.mixed_pools} hold both better and "
        "worse edits."
    )
    gains = _table("Correct", "Gain over the draft (95%)", "Tokens a step")
    curves = _table(*(f"n = {point.n}" for point in report.selectors[DRAFT].curve))
    for name, each in report.selectors.items():
        gain = "" if name == DRAFT else points(each.gain)
        gains.add_row(name, f"{each.correct:.1%}", gain, f"{each.tokens:,.0f}")
        curves.add_row(name, *(f"{point.correct:.1%}" for point in each.curve))
    console.print(gains, curves)
    console.soft_wrap = True
    for note in _notes(report):
        console.print(note)
    console.print(f"\n{' '.join(_advice(report))}", style="bold")


def _table(*titles: str) -> Table:
    columns = (Column(title, justify="right") for title in titles)
    return Table(Column("", no_wrap=True), *columns, box=box.SIMPLE_HEAD)


def _notes(report: PilotReport) -> Iterator[str]:
    yield from (f"Skipped {line}." for line in _grouped(report.skipped))
    yield from (f"Not compared: {line}." for line in _grouped(report.left_out))
    caveats = {name: "; ".join(s.caveats) for name, s in report.selectors.items() if s.caveats}
    yield from (f"For {line}." for line in _grouped(caveats))
    if report.rollouts:
        yield "Labels from rollouts are noisy, which flatters the perfect pick and no other."
    else:
        yield "An agent that tests its edit and tries again closes some of this gap by itself."
    cost = report.cost
    yield (
        f"The pilot decoded {cost.decoded_tokens:,} tokens. That is {cost.share:.1%} of the "
        f"{cost.run_tokens:,} that baseline and default would take on these tasks with "
        f"{USUAL_REPEATS} repeats."
    )


def _advice(report: PilotReport) -> Iterator[str]:
    advice = report.advice
    settings = (report.selectors[advice.preset].settings or {}) | {"n": report.n}
    section = json.dumps(settings)
    if advice.shown:
        yield f"Advice: use {advice.preset}, which is `ttc: {section}`."
    else:
        yield (
            "Advice: this pilot shows no gain beyond noise, so pilot more tasks before a full "
            f"run. The one to try would be {advice.preset}."
        )
    yield f"Over all tasks it gains {points(advice.gain)}."
    if advice.repeats:
        repeats = f"{advice.repeats} repeat{'s' * (advice.repeats > 1)}"
        hours = f", or about {advice.gpu_hours:,.1f} GPU-hours" if advice.gpu_hours else ""
        yield f"To show that on {advice.tasks} tasks takes {repeats} of both arms{hours}."
    else:
        yield f"No run of {advice.tasks} tasks would show that."


def _grouped(reasons: dict[str, str]) -> Iterator[str]:
    names = defaultdict[str, list[str]](list)
    for name, reason in reasons.items():
        names[reason].append(name)
    return (f"{list_briefly(each, 8)}: {reason}" for reason, each in names.items())
