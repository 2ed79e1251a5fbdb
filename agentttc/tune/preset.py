"""The preset that tuning writes."""

from pathlib import Path

import yaml

from agentttc.errors import InputError
from agentttc.files import make_private_folder, private_opener
from agentttc.tune.validate import Tuning, section_with

_OPENING = "# Weights from `agentttc tune`"


def require_place_for_preset(path: Path) -> None:
    """It may replace an earlier tuning's, but no file of the user's own."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out must end in .yaml, and {path} does not")
    try:
        is_free = not path.exists() or _OPENING.encode().startswith(
            path.read_bytes()[: len(_OPENING)]
        )
    except OSError:
        is_free = False
    if not is_free:
        raise InputError(f"{path} is not a tuned preset, so it is left alone; give another --out")


def write_preset(path: Path, tuning: Tuning) -> None:
    gain = tuning.gain
    heading = (
        f"{_OPENING}, fitted on {tuning.tasks} tasks. On unseen tasks they gained\n"
        f"# {gain.value:+.1%} ({gain.low:+.1%} to {gain.high:+.1%}) over the default.\n"
    )
    try:
        make_private_folder(path.parent)
        with open(path, "w", opener=private_opener) as file:
            file.write(heading + yaml.safe_dump(section_with(tuning.weights)))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; give another --out") from None
