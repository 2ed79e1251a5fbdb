"""`agentttc pick` on predictions files, with the tasks' images here."""

import json

from agentttc.harness.store.predictions import as_predictions, load_patches
from agentttc.harness.tasks import load_tasks
from rig.harness import GOLD, invoke


def test_predictions_are_tried_in_the_tasks_image_and_merged(toys, tmp_path):
    first, second = (task.instance_id for task in load_tasks(str(toys))[:2])
    stale = GOLD.replace("a - b", "a % b")  # Only the image shows that it does not apply.
    runs = [{first: stale}, {first: stale, second: GOLD}, {first: GOLD}]
    files = [tmp_path / f"{number}.json" for number in range(len(runs))]
    for file, patches in zip(files, runs, strict=True):
        file.write_text(json.dumps(as_predictions(patches, "model")))

    invoke("pick", *files, "--dataset", toys, "--out", out := tmp_path / "picked.json")

    assert load_patches(out) == {first: GOLD, second: GOLD}
