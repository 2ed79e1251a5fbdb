"""Predictions in any shape that swebench reads: a list, JSON Lines, or mini's preds.json."""

import logging
from pathlib import Path
from typing import Any

from agentttc.errors import InputError
from agentttc.harness.files import list_briefly, read_json_values

logger = logging.getLogger(__name__)

PREDICTIONS_FILE = "preds.json"


def load_patches(path: Path) -> dict[str, str]:
    """Each task's patch, from a file or from a `mini-extra swebench` folder."""
    if path.is_dir():
        path /= PREDICTIONS_FILE
    patches: dict[str, str] = {}
    repeated: set[str] = set()
    rows = [row for value in read_json_values(path) for row in _rows(value)]
    for number, row in enumerate(rows, 1):
        if not (
            isinstance(row, dict)
            and isinstance(row.get("instance_id"), str)
            and "model_patch" in row
            and isinstance(row["model_patch"], str | None)
        ):
            raise InputError(
                f"Prediction {number} of {path} needs `instance_id` and `model_patch`, as text."
            )
        name, patch = row["instance_id"].strip(), row["model_patch"] or ""
        if name in patches:
            repeated.add(name)
        patches[name] = patch
    if repeated:
        logger.warning(
            "%s lists %s more than once. As in swebench, the last of each counts.",
            path,
            list_briefly(sorted(repeated)),
        )
    if not patches:
        raise InputError(f"{path} has no predictions.")
    return patches


def as_predictions(patches: dict[str, str], model: str) -> dict[str, dict[str, str]]:
    return {
        name: {"model_name_or_path": model, "instance_id": name, "model_patch": patch}
        for name, patch in patches.items()
    }


def _rows(value: Any) -> list[Any]:
    if isinstance(value, dict) and all(isinstance(row, dict) for row in value.values()):
        return [{"instance_id": name} | row for name, row in value.items()]
    return [value]
