import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from agentttc.errors import InputError

if TYPE_CHECKING:
    from agentttc.config import TTCConfig


def command(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Predictions files, or JSON Lines of {files, candidates: [{patch}]}.",
        ),
    ],
    dataset: Annotated[
        str | None, Option(help="The predictions' tasks: verified, lite, a Hub name or a file.")
    ] = None,
    split: Annotated[str, Option(help="The dataset's split.")] = "test",
    out: Annotated[Path | None, Option(help="The predictions file to write.")] = None,
    config: Annotated[str, Option("--config", "-c", help="A preset or a YAML file.")] = "default",
) -> None:
    """Choose among finished patches, by the score that chooses among edits."""
    from agentttc.config import load_config

    settings = load_config(config)
    if dataset and out:
        _pick_predictions(files, dataset, split, out, settings)
    elif dataset or out:
        raise InputError("to pick among predictions files, give both --dataset and --out")
    else:
        _pick_rows(files, settings)


def _pick_rows(files: list[Path], config: "TTCConfig") -> None:
    from agentttc.pick.patches import pick_patch
    from agentttc.pick.rows import read_patch_pools
    from agentttc.runtime import run_sync

    for path in files:
        pool = None
        for pool in read_patch_pools(path):
            picked = run_sync(pick_patch(pool.patches, pool.files, config))
            named = {"instance_id": pool.instance_id} if pool.instance_id else {}
            typer.echo(json.dumps(named | picked._asdict()))
        if not pool:
            raise InputError(f"{path} is empty; give one pool of patches a line")


def _pick_predictions(
    files: list[Path], dataset: str, split: str, out: Path, config: "TTCConfig"
) -> None:
    from agentttc.harness.files import write_json
    from agentttc.harness.run.picking import pick_for_tasks
    from agentttc.harness.store.predictions import as_predictions, load_patches
    from agentttc.harness.tasks import load_tasks, require_known

    if out.exists():
        raise InputError(f"{out} exists already; give --out another name, or remove it")
    predictions, tasks = list(map(load_patches, files)), load_tasks(dataset, split)
    for path, patches in zip(files, predictions, strict=True):
        require_known(list(patches), tasks, str(path))
    tasks = [task for task in tasks if any(task.instance_id in each for each in predictions)]
    chosen, tried = {}, 0
    for name, picked, ran in pick_for_tasks(predictions, tasks, config):
        chosen[name], tried = predictions[picked.winner].get(name, ""), tried + ran
        typer.echo(json.dumps({"instance_id": name} | picked._asdict()))
    write_json(out, as_predictions(chosen, "agentttc-pick"))
    note = f"Wrote {len(chosen)} predictions to {out}. Tests could be run for {tried} of them"
    rest = "; `agentttc pull` fetches the others' images" * (tried < len(chosen))
    typer.echo(f"{note}{rest}.", err=True)
