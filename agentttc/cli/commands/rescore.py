import asyncio
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from agentttc.errors import LogError

if TYPE_CHECKING:
    from agentttc.rescore.compare import RescoreResult


def command(
    log: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LOG_OR_RUN]", help="A log, or a run's folder.", show_default="the default log"
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None,
        Option(help="Repeat it, or use commas, to compare several.", show_default="the logged one"),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as strategy.alpha=2, n=8 or scope=full."),
    ] = None,
    labels: Annotated[
        Path | None, Option(help="JSON Lines of {record, candidate, correct}, for accuracy.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="One JSON line a strategy.")] = False,
) -> None:
    """Replay logged pools under another strategy or other settings. It needs no model."""
    from agentttc.log.reader import read_log
    from agentttc.log.sources import logs_in, or_default
    from agentttc.rescore.compare import changes_from, read_labels, rescore

    log = or_default(log)
    names = [name.strip() for each in strategy or [""] for name in each.split(",")]
    variants = {name or "as logged": changes_from(name, assignments or []) for name in names}
    records = (record for path in logs_in(log) for record in read_log(path))
    comparisons = asyncio.run(rescore(records, variants, read_labels(labels) if labels else {}))
    if not comparisons[0].pools:
        raise LogError(f"{log} has no fan-out to replay; record a run in which the agent edits")
    for comparison in comparisons:
        text = _describe(comparison, assignments or [], bool(labels))
        typer.echo(json.dumps(vars(comparison)) if as_json else text)
    if useless := [comparison.name for comparison in comparisons if not comparison.replayed]:
        raise LogError(f"no pool could be replayed for {', '.join(useless)}")


def _describe(result: "RescoreResult", assignments: list[str], with_labels: bool) -> str:
    def share(count: int, total: int) -> str:
        return f"{count} of {total} ({count / total:.0%})"

    but = f", but with {' '.join(assignments)}" if assignments else ""
    lines = [f"{result.name}{but}: replayed {result.replayed} of {result.pools} pools"]
    if result.replayed:
        lines += [
            f"winner changes  {share(result.winner_changed, result.replayed)}",
            f"action changes  {share(result.action_changed, result.replayed)}",
            f"tokens decoded  {result.tokens_replayed:,}; the log's: {result.tokens_logged:,}",
        ]
    if result.labelled:
        new, logged, draft = (
            share(result.correct[pick], result.labelled) for pick in ("new", "logged", "draft")
        )
        lines.append(f"correct         {new}; the logged winner {logged}; the draft {draft}")
    elif with_labels and result.replayed:
        lines.append("no pool has labels for its draft and for both winners")
    for lack, pools in result.lacks.most_common():
        lines.append(f"{pools} left out, since the log lacks {lack}")
    if result.lacks and result.replayed:
        lines.append("the figures are biased: pools are left out most where the choice differs")
    return "\n  ".join(lines)
