import json
from pathlib import Path
from typing import Annotated

import typer

from agentttc.cli import options
from agentttc.errors import SetupError


def command(
    out: Annotated[Path, typer.Option(help="Where verdicts and test logs are kept.")],
    predictions: Annotated[
        list[str] | None,
        typer.Option(
            help="A file, a `mini-extra swebench` folder, or `gold`. Repeat it for more arms. "
            "Leave it out to grade the run in --out."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    dataset: options.Dataset = "verified",
    split: options.Split = "test",
    ids: options.Ids = "",
    pattern: options.Filter = "",
    positions: options.Slice = "",
    workers: options.Workers = 4,
    ray: options.Ray = "",
    mirror: options.Mirror = "",
    remove_images: options.RemoveImages = False,
    keep_images: options.KeepImages = False,
    grade_timeout: options.GradeTimeout = 1800,
    grade_memory: options.GradeMemory = 8,
    grade_network: options.GradeNetwork = False,
) -> None:
    """Grade patches with swebench's tests and verdicts."""
    from agentttc.harness.grade.commands import grade_predictions, grade_run
    from agentttc.harness.machines.hosts import Placement
    from agentttc.harness.store.tally import summarize
    from agentttc.harness.tasks import Selection

    settings = options.grading(grade_timeout, grade_memory, grade_network)
    placement = Placement(
        workers, ray=ray, mirror=mirror, remove_images=remove_images, keep_images=keep_images
    )
    selection = Selection(options.comma_separated(ids), pattern, positions)
    if predictions:
        arms = grade_predictions(predictions, dataset, split, selection, out, settings, placement)
    else:
        arms = grade_run(selection, out, settings, placement)
    summary = summarize(arms)
    print(json.dumps(summary) if as_json else "\n".join(t.describe(n) for n, t in arms.items()))
    if summary["error"]:
        raise SetupError(
            f"{summary['error']} have no verdict through a failure of ours, named above. "
            "They stay in the total. Run the same command to try them again."
        )
