from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from agentttc.cli import options
from agentttc.errors import SetupError


def command(
    model: Annotated[str, Option("--model", "-m", help="The model's name on the server.")],
    out: Annotated[Path, Option(help="The run's folder. Name it again to resume or extend it.")],
    base_url: Annotated[
        list[str] | None, Option(help="The server's API. Repeat it for several servers.")
    ] = None,
    arms: Annotated[
        str, Option(help="Presets or YAML files, separated by commas.")
    ] = "baseline,default",
    repeats: Annotated[int, Option(min=1, max=1000, help="Episodes for each task and arm.")] = 1,
    config: Annotated[
        list[str] | None,
        Option("--config", "-c", help="A mini-swe-agent file or KEY=VALUE, for all arms."),
    ] = None,
    text: Annotated[
        bool, Option("--text", help="Actions are fenced blocks, not tool calls.")
    ] = False,
    environment: Annotated[
        str, Option(help="docker, apptainer, or another of mini's.", show_default="docker")
    ] = "",
    gpus: Annotated[
        float | None, Option(min=0, help="GPUs in all servers.", show_default="1 a server")
    ] = None,
    block_size: Annotated[
        int | None, Option(min=1, help="Tasks in an arm's turn.", show_default="4 a worker")
    ] = None,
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
    grade: Annotated[
        bool, Option(help="Or leave that to `agentttc grade`.", rich_help_panel="Grading")
    ] = True,
    grade_workers: Annotated[
        int | None,
        Option(
            min=1, show_default="--workers, up to this machine's CPUs", rich_help_panel="Grading"
        ),
    ] = None,
    grade_timeout: options.GradeTimeout = 1800,
    grade_memory: options.GradeMemory = 8,
    grade_network: options.GradeNetwork = False,
) -> None:
    """Run mini-swe-agent on a dataset with and without selection, grade it, and report."""
    from agentttc.harness.machines.hosts import Placement
    from agentttc.harness.report import build_report, print_report, save_page
    from agentttc.harness.run.planning import Experiment
    from agentttc.harness.run.runner import Schedule, run
    from agentttc.harness.run.setup import load_arms, load_setup
    from agentttc.harness.tasks import Selection, load_tasks

    if remove_images and not grade:
        raise typer.BadParameter("--remove-images would remove what grading needs; drop --no-grade")
    urls = options.comma_separated(*base_url or [])
    selection = Selection(options.comma_separated(ids), pattern, positions)
    tasks = selection.apply(load_tasks(dataset, split))
    experiment = Experiment(
        dataset=dataset,
        setup=load_setup(
            model, urls, config or [], text, environment, plain=tasks[0].kind == "plain"
        ),
        arms=load_arms(options.comma_separated(arms)),
        tasks=tasks,
        repeats=repeats,
    )
    grade_workers = grade_workers or options.graders_beside(workers, ray)
    placement = Placement(workers, grade_workers, ray, mirror, remove_images, keep_images)
    grading = options.grading(grade_timeout, grade_memory, grade_network)

    failed = run(experiment, out, placement, Schedule(block_size, gpus, grading if grade else None))
    report = build_report([out])
    print_report(report)
    save_page(report, [out], out / "report.html")
    if failed:
        raise SetupError(f"{failed} episodes failed on our side. The same command retries them.")
