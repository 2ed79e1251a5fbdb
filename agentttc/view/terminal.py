"""A run, or one step, in the terminal."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table

from agentttc.log.records import StepRecord
from agentttc.log.totals import Totals, evidence_warnings
from agentttc.rescore.engine import length_of
from agentttc.view.pools import action_text
from agentttc.view.run import EpisodeView, RunView
from agentttc.view.standings import ranked, reason_for, total_of

_EPISODES_SHOWN = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_run(run: RunView) -> None:
    episodes, totals = list(run.episodes.values()), run.totals
    rows = [(_label(e), *_cells(e.totals)) for e in episodes[-_EPISODES_SHOWN:]]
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
    lines += ["", record.action] if record.action and not pool else []
    print(_plain("\n".join(lines)))
    if not pool:
        return
    print(_plain(f"Choice: {pool.why}"))
    for each in pool.evidence:
        print(
            _plain(f"Evidence, {each.kind}: {'' if each.available else 'unavailable: '}{each.note}")
        )
    by_terms = any(total_of(c) is not None for c in pool.candidates)
    rows = [
        (
            f"{c.index or 'draft'}: {c.fate}{(why := reason_for(pool, c)) and f' ({why})'}",
            "" if (score := total_of(c) if by_terms else c.score) is None else f"{score:.4g}",
            f"{length_of(c):,}",
        )
        for c in ranked(pool)
    ]
    _print_table(("candidate", "score", "tokens"), rows)
    for index in dict.fromkeys((0, pool.winner or 0)):
        print(f"\nCandidate {index}, the winner:" if index else "\nThe draft:")
        print(_plain(action_text(pool.candidates[index])))


def _label(episode: EpisodeView) -> str:
    return f"{episode.name} {episode.attempt.verdict}" if episode.attempt else episode.name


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
