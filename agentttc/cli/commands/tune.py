import asyncio
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from agentttc.tune.validate import Tuning


def command(
    pools: Annotated[Path, Argument(help="A pilot's folder, or a file of labelled pools.")],
    out: Annotated[Path, Option(help="The preset to write, if it beats the default.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON line.")] = False,
) -> None:
    """Fit the score's weights to labelled pools, and test them on unseen tasks."""
    from agentttc.tune.preset import require_place_for_preset, write_preset
    from agentttc.tune.validate import tune

    require_place_for_preset(out)
    tuning = asyncio.run(tune(pools))
    if tuning.beats_default:
        write_preset(out, tuning)
    verdict = {"written": tuning.beats_default, "out": str(out) if tuning.beats_default else None}
    typer.echo(json.dumps(verdict | asdict(tuning)) if as_json else "\n".join(_lines(tuning, out)))


def _lines(tuning: "Tuning", out: Path) -> Iterator[str]:
    from agentttc.tune.fit import DEFAULTS
    from agentttc.tune.validate import FEWEST_REPOSITORIES

    few = f", since they have fewer than {FEWEST_REPOSITORIES} known repositories"
    yield (
        f"{tuning.pools} pools of {tuning.tasks} tasks, in {tuning.folds} folds "
        f"by {tuning.split_by}{few * (tuning.split_by == 'task')}"
    )
    if tuning.left_out:
        yield f"  {tuning.left_out} more are left out; `agentttc rescore` says what they lack"
    moves = [f"{term} {DEFAULTS[term]:g} to {weight:g}" for term, weight in tuning.weights.items()]
    yield f"  weights         {', '.join(moves) or 'the defaults fit best'}"
    if tuning.idle_terms:
        yield f"  not tunable     {', '.join(tuning.idle_terms)}: these never told edits apart"
    yield "  on unseen tasks {tuned:.1%} correct; the default {default:.1%}".format(
        **tuning.correct
    )
    yield "  gain            {value:+.1%} ({low:+.1%} to {high:+.1%})".format(**vars(tuning.gain))
    yield "  a step takes    {tuned:,.0f} tokens; the default {default:,.0f}".format(
        **tuning.tokens
    )
    if tuning.beats_default:
        yield f"Wrote {out}. Try it with `agentttc run --arms default,{out}`."
    else:
        earlier = f" {out} is from an earlier tuning." * out.exists()
        yield (
            "Tuning does not beat the default on unseen tasks, so nothing was written. "
            f"Keep the default, or label more tasks.{earlier}"
        )
