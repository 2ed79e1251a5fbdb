"""A run, or one step, in the terminal."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table

from agentttc.log.records import StepRecord
from agentttc.log.totals import Totals, evidence_warnings
from agentttc.rescore.engine import length_of
from agentttc.view.pools import action_text, found, ranked
from agentttc.view.run import RunView

_EPISODES_SHOWN = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_run(run: RunView) -> None:
    episodes, totals = list(run.episodes.values()), run.totals
    rows = [(f"{e.name} {e.verdict}", *_cells(e.totals)) for e in episodes[-_EPISODES_SHOWN:]]
    if len(episodes) > 1:
        shown = f" (last {len(rows)} above)" if len(rows) < len(episodes) else ""
        rows.append((f"all {len(episodes):,}{shown}", *_cells(totals)))
    _print_table(("episode", "steps", "fan-outs", "replaced", "decoded", "seconds"), rows)
    notes = {
        "Drafts with no action": totals.unparsable_drafts,
        "Searches that a limit cut short": totals.cut_short,
        "Searches that failed, so that the draft stood": totals.fallen_back,
    }
    for note, count in notes.items():
        if count:
            print(f"{note}: {count:,}")
    for warning in evidence_warnings(totals.evidence):
        print(_plain(warning))


def print_step(record: StepRecord) -> None:
    seconds, pool = record.seconds, record.pool
    lines = [f"Step {record.id} of {record.episode}: {record.outcome}"]
    lines += [f"Trigger: {record.trigger.reason}"] if record.trigger else []
    lines += [f"Error: {record.error}"] if record.error else []
    lines.append(f"Time: draft {seconds.draft:.2f} s, fan-out {seconds.fanout:.2f} s more")
    print(_plain("\n".join(lines)))
    if not pool:
        return
    print(_plain(f"Choice: {pool.why}"))
    for each in pool.evidence:
        print(
            _plain(f"Evidence, {each.kind}: {'' if each.available else 'unavailable: '}{each.note}")
        )
    rows = [
        (
            f"{c.index or 'draft'}: {c.fate}{(note := c.note or found(c)) and f' ({note})'}",
            "" if c.score is None else f"{c.score:.4g}",
            f"{length_of(c):,}",
        )
        for c in ranked(pool)
    ]
    _print_table(("candidate", "score", "tokens"), rows)
    for index in dict.fromkeys((0, pool.winner or 0)):
        print(f"\nCandidate {index}, the winner:" if index else "\nThe draft:")
        print(_plain(action_text(pool.candidates[index])))


def _cells(totals: Totals) -> Iterable[str]:
    counts = (totals.steps, totals.fan_outs, totals.drafts_replaced, totals.decoded_tokens)
    return (*(f"{count:,}" for count in counts), f"{totals.seconds:,.1f}")


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    numbers = (Column(name, justify="right", no_wrap=True) for name in header[1:])
    table = Table(Column(header[0], overflow="fold"), *numbers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_plain, row))
    Console(markup=False, emoji=False, highlight=False).print(table)


def _plain(text: str) -> str:
    """A model's escape codes must not drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
