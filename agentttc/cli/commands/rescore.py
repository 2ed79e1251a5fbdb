import asyncio
import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from agentttc.cli.options import comma_separated
from agentttc.errors import InputError, LogError

if TYPE_CHECKING:
    from agentttc.labelled.records import LabelledPool
    from agentttc.rescore.compare import RescoreResult
    from agentttc.rescore.many import Fitted, Prober, Section

_PROBES = "A head or scorer, on labelled pools"


def command(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[LOG_OR_POOLS]",
            help="A log or a run's folder; labelled pools or a pilot's folder.",
            show_default="the default log",
        ),
    ] = None,
    strategy: Annotated[
        list[str] | None, Option(help="Repeat it, or use commas, to compare several.")
    ] = None,
    preset: Annotated[
        list[str] | None,
        Option(
            metavar="NAME_OR_FILE",
            help="The settings to start from. Repeat it, or use commas, to compare several.",
            show_default="a log's own; for pools, default",
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as strategy.alpha=2, n=8 or scope=full."),
    ] = None,
    labels: Annotated[
        Path | None, Option(help="For a log: JSON Lines of {record, candidate, correct}.")
    ] = None,
    url: Annotated[
        str | None, Option(help="A vLLM server with the plugin.", rich_help_panel=_PROBES)
    ] = None,
    model: Annotated[
        str | None,
        Option(help="One of its models; with no --url, one to load.", rich_help_panel=_PROBES),
    ] = None,
    cache: Annotated[
        Path | None, Option(help="A folder that keeps hidden states.", rich_help_panel=_PROBES)
    ] = None,
    api_key: Annotated[str | None, Option(envvar="VLLM_API_KEY", rich_help_panel=_PROBES)] = None,
    as_json: Annotated[bool, Option("--json", help="One JSON line a selector.")] = False,
) -> None:
    """Replay recorded pools under another strategy or other settings. Nothing is sampled."""
    from agentttc.labelled.reader import holds_pools, read_pools
    from agentttc.log.reader import read_log
    from agentttc.log.sources import logs_in, or_default
    from agentttc.rescore.compare import read_labels, rescore
    from agentttc.rescore.selectors import compare_selectors

    source, assignments = or_default(source), assignments or []
    is_labelled = holds_pools(source)
    presets = comma_separated(*preset or []) or ["default"] * is_labelled
    variants = _variants(presets, comma_separated(*strategy or []), assignments, is_labelled)
    but = f", but with {' '.join(assignments)}" if assignments else ""

    async def on_pools() -> list[dict[str, Any]]:
        probers = await _probers(source, variants, url, api_key, model, cache)
        results = await compare_selectors(read_pools(source), variants | probers)
        return [result.summary() for result in results]

    if is_labelled:
        if labels:
            raise InputError(f"{source} has its own labels; leave out --labels")
        summaries = asyncio.run(on_pools())
        details = list(map(_on_pools, summaries))
    else:
        if url or model:
            raise InputError("--url and --model need labelled pools, which `agentttc pilot` makes")
        records = (record for path in logs_in(source) for record in read_log(path))
        known = read_labels(labels) if labels else {}
        results = asyncio.run(rescore(records, variants, known, afresh=bool(presets)))
        summaries = list(map(vars, results))
        details = [_on_log(result, bool(labels)) for result in results]
    if not summaries[0]["pools"]:
        raise LogError(f"{source} has no fan-out to replay; record a run in which the agent edits")
    for each, lines in zip(summaries, details, strict=True):
        heading = f"{each['name']}{but}: replayed {each['replayed']} of {each['pools']} pools"
        typer.echo(json.dumps(each) if as_json else "\n  ".join([heading, *lines]))
    if useless := [each["name"] for each in summaries if not each["replayed"]]:
        raise LogError(f"no pool could be replayed for {', '.join(useless)}")


def _variants(
    presets: list[str], strategies: list[str], assignments: list[str], is_labelled: bool
) -> dict[str, "Section"]:
    """Each strategy over each preset. With no preset, they are changes to a log's settings."""
    from agentttc.config import load_section, merge
    from agentttc.rescore.compare import REPLAYABLE, changes_from

    allowed = (*REPLAYABLE, "waves", "trigger", "filter", "sandbox") if is_labelled else REPLAYABLE
    variants = {}
    for preset in presets or [""]:
        section = load_section(preset) if preset else {}
        for strategy in strategies or [""]:
            name = f"{preset} with {strategy}" if strategy and presets[1:] else strategy or preset
            changes = changes_from(strategy, assignments, allowed)
            variants[name or "as logged"] = merge(section, changes)
    return variants


async def _probers(
    path: Path,
    selectors: dict[str, "Section"],
    url: str | None,
    api_key: str | None,
    model: str | None,
    cache: Path | None,
) -> dict[str, "Prober"]:
    """For the selectors that need a head or a scorer. Only these need torch."""
    from agentttc.engines.server import Endpoint
    from agentttc.labelled.reader import read_pools
    from agentttc.rescore.outcome import config_of
    from agentttc.strategies.trained import Trained

    strategies = {name: config_of(settings).strategy for name, settings in selectors.items()}
    trained = {name: each for name, each in strategies.items() if isinstance(each, Trained)}
    if not (trained and (url or model)):
        return {}
    from agentttc.train.unseen import strategies_by_task

    tasks = [pool.task for pool in read_pools(path)]
    # This refuses a probe that has seen a task, before any model is loaded.
    folds = {name: strategies_by_task(strategy, tasks) for name, strategy in trained.items()}
    from agentttc.train.jobs import open_source
    from agentttc.train.signals import signals_of

    source = await open_source(Endpoint(url, api_key) if url else None, model)

    async def probe(name: str, pool: "LabelledPool") -> "Fitted":
        fold = folds[name][pool.task]
        (signals,) = await signals_of([pool], fold, source, cache)
        return selectors[name] | {"strategy": fold}, signals

    return {name: partial(probe, name) for name in trained}


def _on_pools(summary: dict[str, Any]) -> list[str]:
    lines = []
    if summary["replayed"]:
        lines += [
            "correct         {correct:.1%}; the draft {draft:.1%}".format(**summary),
            "gain            {value:+.1%} ({low:+.1%} to {high:+.1%})".format(**summary["gain"])
            + f", paired by task, over {summary['tasks']}",
            "a step takes    {tokens:,.0f} tokens, in {candidates:.1f} candidates".format(
                **summary
            ),
        ]
    lines += [f"in {pools}, {caveat}" for caveat, pools in summary["caveats"].items()]
    return lines + [f"{n} left out, for lack of {lack}" for lack, n in summary["lacks"].items()]


def _on_log(result: "RescoreResult", with_labels: bool) -> list[str]:
    def share(count: int, total: int) -> str:
        return f"{count} of {total} ({count / total:.0%})"

    lines = []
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
    return lines
