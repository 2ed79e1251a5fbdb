import json
import sys
from pathlib import Path
from typing import Annotated

import typer


def command(
    file: Annotated[
        Path,
        typer.Argument(help="Rows of {tool, arguments}, a trajectory or a folder; - reads stdin."),
    ],
    config: Annotated[
        str | None, typer.Option("--config", "-c", help="A preset or a YAML file.")
    ] = None,
    model: Annotated[str, typer.Option(help="Apply this model's line threshold.")] = "",
) -> None:
    """Say which steps would fan out: one JSON line a step, then a summary on stderr."""
    from agentttc.config import TTCConfig, load_config
    from agentttc.trigger.detect import no_actions_in, steps_at, unknown_tools

    settings = load_config(config) if config else TTCConfig()
    trigger = settings.trigger.for_model(model)
    steps = list(steps_at(file))
    if file.is_dir() and not any(step.actions for step in steps):
        raise no_actions_in(str(file))
    critical = 0
    for step in steps:
        verdict = trigger.assess(step.actions, step.history)
        critical += verdict.critical
        print(json.dumps(step.label | vars(verdict)))
    sys.stdout.flush()

    unknown = unknown_tools(steps, getattr(trigger, "tools", {}))
    summary = f"{critical} of {len(steps)} steps would fan out"
    if unknown and not critical:
        summary = f"No edit was recognised in {len(steps)} steps, so they are not priced"
    elif steps:
        samples = len(steps) + critical * (settings.n - 1)
        summary += f" ({critical / len(steps):.1%}): {samples} samples at n = {settings.n}"
        summary += f", {samples / len(steps):.1f}x the plain agent's"
    if unknown:
        calls = ", ".join(f"{tool} ({count})" for tool, count in unknown.most_common(10))
        summary += f"\nUnknown tools count as routine: {calls}. Name any that edit in trigger.tools"
    typer.echo(summary, err=True)
