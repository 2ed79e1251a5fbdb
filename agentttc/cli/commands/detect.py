import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from agentttc.errors import InputError


def command(
    file: Annotated[
        Path,
        typer.Argument(help="JSON Lines of {tool, arguments}, or a trajectory; - reads stdin."),
    ],
    config: Annotated[
        str | None, typer.Option("--config", "-c", help="A preset or a YAML file.")
    ] = None,
    model: Annotated[str, typer.Option(help="Apply this model's line threshold.")] = "",
) -> None:
    """Say which steps would fan out: one JSON line a step, then a summary on stderr."""
    from agentttc.config import TTCConfig, load_config
    from agentttc.trigger.detect import read_steps

    settings = load_config(config) if config else TTCConfig()
    trigger = settings.trigger.for_model(model)
    try:
        data = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}; check the path") from None
    steps = read_steps(data, str(file))
    critical = 0
    for step in steps:
        verdict = trigger.assess(step.actions, step.history)
        critical += verdict.critical
        print(json.dumps(step.label | vars(verdict)))
    summary = f"{critical} of {len(steps)} steps would fan out"
    if steps:
        samples = len(steps) + critical * (settings.n - 1)
        summary += f" ({critical / len(steps):.1%}): {samples} samples at n = {settings.n}"
        summary += f", {samples / len(steps):.1f}x the plain agent's"
    sys.stdout.flush()
    typer.echo(summary, err=True)
