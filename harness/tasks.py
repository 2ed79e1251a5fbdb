"""Tasks, from the Hub or a file: rows of swebench 5, rows of SWE-smith, and plain rows."""

import json
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from agentttc.errors import InputError
from agentttc.harness.files import list_briefly, read_json_values
from agentttc.problems import first_problem

logger = logging.getLogger(__name__)

HUB_NAMES = {
    "verified": "SWE-bench/SWE-bench_Verified",
    "lite": "SWE-bench/SWE-bench_Lite",
    "full": "SWE-bench/SWE-bench",
    "multilingual": "SWE-bench/SWE-bench_Multilingual",
    "smith": "SWE-bench/SWE-smith",
}
_SUFFIXES = (".jsonl", ".json", ".ndjson", ".parquet")
_NEW_IN_SWEBENCH_5 = ("image", "eval_script", "log_parser", "eval_type")
_PYTEST_NAME = re.compile(r"(?!\.\./)[^\s:]*[./][^\s:]*::")


def _test_names(names: Any) -> Any:
    names = json.loads(names) if isinstance(names, str) else names
    if not isinstance(names, list):
        return names
    # SWE-smith repeats a repository's tests in each of its rows, which would take gigabytes.
    return [sys.intern(name) if isinstance(name, str) else name for name in names]


TestNames = Annotated[list[str], BeforeValidator(_test_names)]
TaskKind = Literal["swe-bench", "swe-smith", "plain"]


class Task(BaseModel):
    """What running and grading need of a row. An agent is given only the problem statement."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    instance_id: str = Field(pattern=r"^\w[\w.+-]*$")  # It names a folder.
    problem_statement: str = ""  # Grading can do without.
    image: str = Field(min_length=1)
    repo: str
    version: str
    base_commit: str = ""
    # The reference: SWE-bench's fix, SWE-smith's bug, or the command that solves a plain task.
    patch: str = ""
    eval_script: str
    log_parser: str
    eval_type: str
    FAIL_TO_PASS: TestNames
    PASS_TO_PASS: TestNames
    kind: TaskKind = "swe-bench"
    workdir: str = ""  # A plain task's, if it is not its image's.


class _PlainRow(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    instance_id: str = Field(validation_alias=AliasChoices("instance_id", "id"))
    image: str
    instruction: str = Field(validation_alias=AliasChoices("instruction", "problem_statement"))
    verify: str = Field(pattern=r"\S")
    workdir: str = Field("", pattern=r"^(/|$)")
    solution: str = ""
    repo: str = ""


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
    tasks = [_parse(row, f"Row {number} of {dataset}") for number, row in enumerate(rows, 1)]
    if not tasks:
        raise InputError(f"The dataset {dataset} has no rows.")
    if unfit := [task.instance_id for task in tasks if not _is_usable(task)]:
        problem = (
            f"{len(unfit)} of the {len(tasks)} rows of {dataset} are SWE-smith tasks that have no "
            f"problem statement or do not use pytest, and are left out: {list_briefly(unfit, 2)}."
        )
        if not (tasks := list(filter(_is_usable, tasks))):
            raise InputError(problem)
        logger.warning("%s", problem)
    counts = Counter(task.instance_id for task in tasks)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"{dataset} lists these tasks twice: {list_briefly(repeated)}. Keep one of each."
        )
    return tasks


def _is_usable(task: Task) -> bool:
    """An SWE-smith row does not say how to run its tests, but pytest's names tell."""
    return task.kind != "swe-smith" or bool(
        task.problem_statement.strip()
        and re.search(r"^\+\+\+ b/.*\.py\b", task.patch, re.MULTILINE)
        and task.FAIL_TO_PASS
        and all(map(_PYTEST_NAME.match, task.FAIL_TO_PASS))
    )


def _read_rows(dataset: str, split: str) -> Iterable[Any]:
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


def _read_hub(name: str, split: str) -> Iterable[Any]:
    from datasets import load_dataset

    if name.startswith(HUB_NAMES["smith"]) and split == "test":
        split = "train"  # Its only one.
    try:
        rows: Iterable[Any] = load_dataset(name, split=split)
        return rows
    except Exception as error:  # datasets, the Hub client and httpx each have their own.
        raise InputError(
            f"Cannot load split {split} of {name} from the Hub: {error}\n"
            "Check the name and your connection, or give --dataset a file."
        ) from None


def _parse(row: Any, where: str) -> Task:
    if not isinstance(row, dict):
        raise InputError(f"{where} is not a JSON object.")
    row = {key: value for key, value in row.items() if value is not None}
    try:
        return Task.model_validate(_fields_of(row, where))
    except ValidationError as error:
        raise InputError(f"{where} is not a task. {first_problem(error)}.") from None


def _fields_of(row: dict[str, Any], where: str) -> dict[str, Any]:
    if row.get("kind") in ("swe-smith", "plain") and "eval_script" in row:
        return row  # As a run's folder keeps it.
    unused = {"version": "", "base_commit": "", "eval_script": "", "workdir": ""}
    if "FAIL_TO_PASS" not in row and row.keys() & {"instruction", "verify"}:
        plain = _PlainRow.model_validate(row)
        return unused | {
            **plain.model_dump(include={"instance_id", "image", "workdir"}),
            "kind": "plain",
            "problem_statement": plain.instruction,
            "repo": plain.repo or plain.image,
            "patch": plain.solution.replace("\r\n", "\n"),
            "eval_script": plain.verify.replace("\r\n", "\n"),
            "log_parser": "",
            "eval_type": "",
            "FAIL_TO_PASS": [],
            "PASS_TO_PASS": [],
        }
    if "eval_script" not in row and "swesmith" in f"{row.get('image_name')} {row.get('repo')}":
        grading = {"log_parser": "parse_log_pytest", "eval_type": "pass_and_fail"}
        return row | unused | grading | {"kind": "swe-smith", "image": row.get("image_name")}
    if "FAIL_TO_PASS" in row and (lacking := [k for k in _NEW_IN_SWEBENCH_5 if not row.get(k)]):
        raise InputError(
            f"{where} is in the format of swebench 4: it lacks {', '.join(lacking)}. "
            f"Use a dataset made for swebench 5, such as {HUB_NAMES['verified']}."
        )
    if row.get("image_assets") not in (None, "", "{}", {}):
        raise InputError(f"{where} has image assets. Multimodal tasks are not supported.")
    return row | {"kind": "swe-bench", "workdir": ""}
