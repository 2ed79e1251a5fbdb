from pathlib import Path
from typing import Annotated

import typer

from agentttc.cli import options
from agentttc.errors import SetupError


def command(
    out: Annotated[Path, typer.Option(help="Where images.json records the digests.")] = Path(
        "runs/images"
    ),
    dataset: options.Dataset = "verified",
    split: options.Split = "test",
    ids: options.Ids = "",
    pattern: options.Filter = "",
    positions: options.Slice = "",
    workers: options.Workers = 4,
    ray: options.Ray = "",
    mirror: options.Mirror = "",
) -> None:
    """Pull the tasks' Docker images ahead of a run."""
    from agentttc.harness.containers.images import IMAGES_FILE
    from agentttc.harness.files import list_briefly
    from agentttc.harness.machines.hosts import Placement, open_machines
    from agentttc.harness.machines.workers import Failure
    from agentttc.harness.tasks import Selection, load_tasks

    selection = Selection(options.comma_separated(ids), pattern, positions)
    tasks = selection.apply(load_tasks(dataset, split))
    with open_machines(
        out, Placement(workers, ray=ray, mirror=mirror, keep_images=True)
    ) as machines:
        machines.require_room(tasks)
        images = machines.pull(tasks)
    if failed := sorted(task for task, image in images.items() if isinstance(image, Failure)):
        raise SetupError(
            f"No image for {list_briefly(failed)}. The same command pulls only the missing."
        )
    print(f"All {len(tasks)} tasks have their image. The digests are in {out / IMAGES_FILE}.")
