import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agentttc.cli import options
from agentttc.errors import ConfigError, SetupError


def command(
    run: Annotated[
        Path, Argument(help="A baseline, from `agentttc run` or `mini-extra swebench`.")
    ],
    base_url: Annotated[list[str], Option(help="The server's API. Repeat it for several servers.")],
    out: Annotated[Path, Option(help="The pilot's folder. Name it again to resume or extend it.")],
    n: Annotated[int, Option(min=2, help="Candidates in a pool.")] = 32,
    rollouts: Annotated[
        int, Option(min=0, max=100, help="Label any edit, by letting the agent finish so often.")
    ] = 0,
    arm: Annotated[str, Option(help="The run's arm.", show_default="the plain agent's")] = "",
    model: Annotated[str, Option(help="Its name on the server.", show_default="the run's")] = "",
    config: Annotated[
        list[str] | None,
        Option("--config", "-c", help="A mini-swe-agent file or KEY=VALUE, over the run's."),
    ] = None,
    ttc: Annotated[
        Path | None, Option(help="A YAML file of `ttc` settings, such as evidence and limits.")
    ] = None,
    full_tasks: Annotated[int, Option(min=1, help="Tasks in the run that it advises on.")] = 500,
    gpus: Annotated[
        float | None, Option(min=0, help="GPUs in all servers.", show_default="the run's")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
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
    """Label the candidates of a baseline run's edits, and compare every selector on them."""
    from agentttc.config import load_section
    from agentttc.harness.machines.hosts import Placement
    from agentttc.harness.pilot.baseline import load_baseline
    from agentttc.harness.pilot.report import build_pilot_report, print_pilot_report
    from agentttc.harness.pilot.runner import Pilot, run_pilot
    from agentttc.harness.run.setup import load_setup
    from agentttc.harness.tasks import Selection

    baseline = load_baseline(run, arm, dataset, split)
    if not (model := model or baseline.settings["model"].get("model_name", "")):
        raise ConfigError(f"{run} does not name its model; give --model")
    urls = options.comma_separated(*base_url)
    pilot = Pilot(
        baseline=baseline,
        tasks=Selection(options.comma_separated(ids), pattern, positions).apply(baseline.tasks),
        setup=load_setup(model, urls, config or [], False, "docker", baseline.settings),
        n=n,
        rollouts=rollouts,
        ttc=load_section(ttc) if ttc else {},
        grading=options.grading(grade_timeout, grade_memory, grade_network),
    )
    graders = options.graders_beside(workers, ray)
    placement = Placement(workers, graders, ray, mirror, remove_images, keep_images)

    failed = run_pilot(pilot, out, placement)
    gpus = (baseline.gpus or len(urls)) if gpus is None else gpus
    report = build_pilot_report(pilot, out, full_tasks, gpus)
    if as_json:
        print(json.dumps(asdict(report)))
    else:
        print_pilot_report(report)
    if failed:
        raise SetupError(f"{failed} tasks failed on our side. The same command retries them.")
