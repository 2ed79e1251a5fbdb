"""SWE-bench tasks, from the Hub or a file, in the row format of swebench 5."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from agentttc.errors import InputError
from agentttc.harness.files import list_briefly, read_json_values
from agentttc.problems import first_problem

HUB_NAMES = {
    "verified": "SWE-bench/SWE-bench_Verified",
    "lite": "SWE-bench/SWE-bench_Lite",
    "full": "SWE-bench/SWE-bench",
    "multilingual": "SWE-bench/SWE-bench_Multilingual",
}
_SUFFIXES = (".jsonl", ".json", ".ndjson", ".parquet")
_NEW_IN_SWEBENCH_5 = ("image", "eval_script", "log_parser", "eval_type")

TestNames = Annotated[
    list[str], BeforeValidator(lambda names: json.loads(names) if isinstance(names, str) else names)
]


class Task(BaseModel):
    """What running and grading need of a row. An agent is given only the problem statement."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    instance_id: str = Field(pattern=r"^\w[\w.+-]*$")  # It names a folder.
    problem_statement: str = ""  # Grading can do without.
    image: str = Field(min_length=1)
    repo: str
    version: str
    base_commit: str = ""
    patch: str = ""
    eval_script: str
    log_parser: str
    eval_type: str
    FAIL_TO_PASS: TestNames
    PASS_TO_PASS: TestNames


@dataclass(frozen=True)
class Selection:
    """Which tasks to take: by id, then by pattern, then by position."""

    ids: Sequence[str] = ()
    pattern: str = ""
    positions: str = ""

    def apply(self, tasks: list[Task]) -> list[Task]:
        if self.ids:
            require_known(self.ids, tasks, "--ids")
            tasks = [task for task in tasks if task.instance_id in self.ids]
        try:
            pattern = re.compile(self.pattern)
        except re.error as error:
            raise InputError(f"--filter is not a regular expression: {error}.") from None
        tasks = [task for task in tasks if pattern.match(task.instance_id)]
        if self.positions:
            if not re.fullmatch(r"(-?\d+)?:(-?\d+)?(:-?[1-9]\d*)?", self.positions):
                raise InputError(f"--slice takes START:STOP, such as 0:50, not {self.positions!r}.")
            tasks = tasks[slice(*(int(end) if end else None for end in self.positions.split(":")))]
        if not tasks:
            raise InputError("No task is left after --filter and --slice. Widen them.")
        return tasks


def require_known(ids: Sequence[str], tasks: list[Task], source: str) -> None:
    if unknown := sorted(set(ids) - {task.instance_id for task in tasks}):
        raise InputError(
            f"{source} names tasks that the dataset lacks: {list_briefly(unknown)}. "
            "Check the ids, --dataset and --split."
        )


def load_tasks(dataset: str, split: str = "test") -> list[Task]:
    rows = _read_rows(dataset, split)
    if not rows:
        raise InputError(f"The dataset {dataset} has no rows.")
    tasks = [_parse(row, f"Row {number} of {dataset}") for number, row in enumerate(rows, 1)]
    counts = Counter(task.instance_id for task in tasks)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"{dataset} lists these tasks twice: {list_briefly(repeated)}. Keep one of each."
        )
    return tasks


def _read_rows(dataset: str, split: str) -> list[Any]:
    if dataset.lower() in HUB_NAMES:
        return _read_hub(HUB_NAMES[dataset.lower()], split)
    path = Path(dataset).expanduser()
    if path.is_dir():
        files = (path / f"{split}{suffix}" for suffix in _SUFFIXES)
        path = next(filter(Path.exists, files), path / f"{split}.jsonl")
    elif re.fullmatch(r"\w[\w.-]*/[\w.-]+", dataset) and not (
        path.exists() or dataset.lower().endswith(_SUFFIXES)
    ):
        return _read_hub(dataset, split)
    if not path.exists():
        raise InputError(
            f"There is no file {path}. --dataset takes a file, a Hub name (OWNER/NAME), "
            f"or one of: {', '.join(HUB_NAMES)}."
        )
    if path.suffix.lower() != ".parquet":
        return read_json_values(path)
    import pyarrow.parquet

    try:
        return list(pyarrow.parquet.read_table(path).to_pylist())
    except pyarrow.ArrowException as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def _read_hub(name: str, split: str) -> list[Any]:
    from datasets import load_dataset

    try:
        return list(load_dataset(name, split=split))
    except Exception as error:  # datasets, the Hub client and httpx each have their own.
        raise InputError(
            f"Cannot load split {split} of {name} from the Hub: {error}\n"
            "Check the name and your connection, or give --dataset a file."
        ) from None


def _parse(row: Any, where: str) -> Task:
    if not isinstance(row, dict):
        raise InputError(f"{where} is not a JSON object.")
    if "FAIL_TO_PASS" in row and (lacking := [k for k in _NEW_IN_SWEBENCH_5 if not row.get(k)]):
        raise InputError(
            f"{where} is in the format of swebench 4: it lacks {', '.join(lacking)}. "
            f"Use a dataset made for swebench 5, such as {HUB_NAMES['verified']}."
        )
    if row.get("image_assets") not in (None, "", "{}", {}):
        raise InputError(f"{where} has image assets. Multimodal tasks are not supported.")
    try:
        return Task.model_validate({key: value for key, value in row.items() if value is not None})
    except ValidationError as error:
        raise InputError(f"{where} is not a SWE-bench task. {first_problem(error)}.") from None
