"""What a run folder has been asked to do. More can be added; nothing can be changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from agentttc.config import TTCConfig, explained
from agentttc.errors import ConfigError, InputError
from agentttc.evidence.settings import as_stored
from agentttc.harness.containers.images import LOCAL_PREFIX
from agentttc.harness.files import list_briefly
from agentttc.harness.run.setup import Setup
from agentttc.harness.store.differences import as_saved, differences
from agentttc.harness.store.folder import RunFolder
from agentttc.harness.store.records import ArmPlan, RunPlan
from agentttc.harness.tasks import Task
from agentttc.secrets import redact
from agentttc.train.unseen import cards_of, configs_by_task

_ANOTHER_FOLDER = "Undo that, or use another --out."


@dataclass(frozen=True)
class Experiment:
    dataset: str
    tasks: list[Task]
    setup: Setup
    arms: dict[str, TTCConfig]
    repeats: int = 1

    @cached_property
    def configs(self) -> dict[str, dict[str, TTCConfig]]:
        """By arm and task. An arm's tasks differ only in the fold of its trained probe."""
        names = [task.instance_id for task in self.tasks]
        return {arm: configs_by_task(ttc, names) for arm, ttc in self.arms.items()}

    def __post_init__(self) -> None:
        if blank := [task.instance_id for task in self.tasks if not task.problem_statement.strip()]:
            raise InputError(
                f"{self.dataset} has no problem_statement for {list_briefly(blank)}. Add it."
            )
        plain = [task.kind == "plain" for task in self.tasks]
        if any(plain) and not all(plain):
            raise InputError(
                f"{self.dataset} mixes plain rows with others, which need another prompt. "
                "Choose one kind with --filter."
            )
        if any(plain) and not self.setup.uses_docker:
            raise ConfigError("Only Docker can keep a plain task's changes. Drop --environment.")


def extended_plan(folder: RunFolder, experiment: Experiment) -> tuple[RunPlan, list[Task]]:
    """The folder's plan and tasks, with the experiment added. Nothing is written."""
    settings = as_saved(experiment.setup.settings())
    plan = folder.plan() or RunPlan(dataset=experiment.dataset, settings=settings)
    plan.settings = redact(plan.settings)  # An earlier release knew fewer names for a secret.
    if changed := _changes(plan.settings, settings):
        raise ConfigError(
            f"The settings that the arms of {folder.path} share ({', '.join(plan.arms)}) have "
            f"changed: {changed}. {_ANOTHER_FOLDER}"
        )
    for name, ttc in experiment.arms.items():
        wanted = ttc.model_dump(mode="json")
        probes = [card.id for card in cards_of(ttc)]
        arm = plan.arms.setdefault(name, ArmPlan(ttc=wanted, probes=probes))
        if (stored := _settings_of(name, arm)) != wanted:
            raise ConfigError(
                f"The arm {name} has changed since it ran in {folder.path}: "
                f"{_changes(stored, wanted)}. Give the new settings a file with another name. "
                f"Or, to resume the arm, add these to its file; for a preset, make a {name}.yaml "
                f"that starts with `preset: {name}`:\n\n"
                + yaml.safe_dump(_to_restore(stored, wanted), sort_keys=False)
            )
        if arm.probes != probes:
            raise ConfigError(
                f"The arm {name} ran in {folder.path} with another head or scorer of the same "
                f"name. {_ANOTHER_FOLDER}"
            )
        for task in experiment.tasks:
            arm.repeats[task.instance_id] = max(
                experiment.repeats, arm.repeats.get(task.instance_id, 0)
            )
    tasks = _merged(folder.tasks(), experiment.tasks)
    plan.local_images = any(task.image.startswith(LOCAL_PREFIX) for task in tasks)
    return plan, tasks


def _settings_of(name: str, arm: ArmPlan) -> dict[str, Any]:
    """A setting that a later release added takes its default, but newer evidence stays off."""
    evidence = as_stored(arm.ttc.get("evidence"))
    with explained(TTCConfig, f"The stored settings of the arm {name}"):
        return TTCConfig(**{"waves": None} | arm.ttc | {"evidence": evidence}).model_dump(
            mode="json"
        )


def _to_restore(stored: Any, wanted: Any) -> Any:
    """The least of `stored` that, put over `wanted`, gives `stored` again."""
    if not (isinstance(stored, dict) and isinstance(wanted, dict)):
        return stored
    if stored.keys() != wanted.keys() or stored.get("name") != wanted.get("name"):
        return stored
    differing = (key for key in stored if key == "name" or stored[key] != wanted[key])
    return {key: _to_restore(stored[key], wanted[key]) for key in differing}


def _merged(known: Sequence[Task], given: Sequence[Task]) -> list[Task]:
    tasks = {task.instance_id: task for task in known}
    for task in given:
        former = tasks.setdefault(task.instance_id, task)
        if fields := [d.setting for d in differences(former.model_dump(), task.model_dump())]:
            raise ConfigError(
                f"The dataset's row for {task.instance_id} has changed since it was run "
                f"({list_briefly(fields)}). {_ANOTHER_FOLDER}"
            )
    return list(tasks.values())


def _changes(before: dict[str, Any], after: dict[str, Any]) -> str:
    return list_briefly([str(difference) for difference in differences(before, after)])
