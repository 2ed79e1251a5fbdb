"""`agentttc grade`: verdicts for files of predictions, or for the episodes of a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentttc.errors import InputError
from agentttc.harness.containers.images import LOCAL_PREFIX
from agentttc.harness.grade.grader import Grader, Submission
from agentttc.harness.grade.patch import GradingSettings
from agentttc.harness.machines.hosts import Machines, Placement, open_machines
from agentttc.harness.store.folder import GRADES_FILE, PLAN_FILE, RunFolder
from agentttc.harness.store.mini_runs import distinct_names, name_of, read_stock_arm
from agentttc.harness.store.predictions import load_patches
from agentttc.harness.store.records import EpisodeRecord, GradedArm, Grades, PatchVerdict
from agentttc.harness.store.tally import Tally
from agentttc.harness.tasks import Selection, Task, load_tasks, require_known

GOLD = "gold"


def grade_predictions(
    sources: Sequence[str],
    dataset: str,
    split: str,
    selection: Selection,
    out: Path,
    settings: GradingSettings,
    placement: Placement,
) -> dict[str, Tally]:
    """Grade each source as an arm. They replace the predictions that `out` was last given."""
    every_task = load_tasks(dataset, split)
    tasks = selection.apply(every_task)
    arms: dict[str, GradedArm] = {}
    patches: dict[str, dict[str, str]] = {}
    for name, source in zip(
        distinct_names([name_of(Path(s)) for s in sources]), sources, strict=True
    ):
        given = _patches_of(source, every_task)
        patches[name] = {
            t.instance_id: given[t.instance_id] for t in tasks if t.instance_id in given
        }
        arms[name] = read_stock_arm(Path(source), list(patches[name]))
        arms[name].tasks = [task.instance_id for task in tasks]
    submissions = [Submission(*pair) for each in patches.values() for pair in each.items()]
    local_images = any(task.image.startswith(LOCAL_PREFIX) for task in tasks)
    grades = Grades(dataset=dataset, local_images=local_images, arms=arms)

    with open_machines(out, placement) as machines:
        # Saved first, so that an interrupted command does not leave the former verdicts counted.
        grades.save(out / GRADES_FILE)
        verdicts = dict(_grade(machines, settings, tasks, submissions))
        for name, arm in arms.items():
            for episode in arm.episodes:
                episode.verdict = verdicts[Submission(episode.task, patches[name][episode.task])]
        grades.save(out / GRADES_FILE)
    return {name: Tally(len(arm.tasks), arm.episodes) for name, arm in arms.items()}


def grade_run(
    selection: Selection, out: Path, settings: GradingSettings, placement: Placement
) -> dict[str, Tally]:
    """Grade a run, made here or on another machine. The folder holds its own tasks."""
    folder = RunFolder(out)
    if not (plan := folder.plan()):
        raise InputError(f"{out} holds no run. Give --predictions a file, a folder or `gold`.")
    with open_machines(out, placement) as machines:
        grade_episodes(
            machines, settings, selection.apply(folder.tasks()), list(plan.arms), again=True
        )
    return {
        name: Tally(sum(arm.repeats.values()), list(folder.episodes(name)))
        for name, arm in plan.arms.items()
    }


def grade_episodes(
    machines: Machines,
    settings: GradingSettings,
    tasks: Sequence[Task],
    arms: Sequence[str],
    again: bool = False,
) -> None:
    """Give finished episodes their verdicts. `again` also looks up those that have one."""
    folder, names = RunFolder(machines.folder), {task.instance_id for task in tasks}
    authors = defaultdict[Submission, list[tuple[str, EpisodeRecord]]](list)
    for arm in arms:
        for episode in folder.episodes(arm):
            if episode.task in names and (episode.needs_grading or (again and not episode.failure)):
                authors[Submission(episode.task, folder.patch(arm, episode))].append((arm, episode))
    for submission, verdict in _grade(machines, settings, tasks, list(authors)):
        for arm, episode in authors[submission]:
            if verdict != episode.verdict and (episode.needs_grading or verdict.status != "error"):
                folder.save_episode(arm, episode.model_copy(update={"verdict": verdict}))


def _grade(
    machines: Machines,
    settings: GradingSettings,
    tasks: Sequence[Task],
    submissions: Sequence[Submission],
) -> Iterator[tuple[Submission, PatchVerdict]]:
    grader = Grader(machines, settings)
    names = {each.task for each, known in grader.look_up(tasks, submissions).items() if not known}
    untested = [task for task in tasks if task.instance_id in names]
    machines.require_room(untested)
    # A group waits for its slowest tests, which is worth it only while there are images to pull.
    size = len(tasks) if len(machines.find(untested)) == len(untested) else None
    for group in machines.walk(tasks, size, lambda task: task.instance_id in names):
        yield from grader.grade(group, submissions)


def _patches_of(source: str, tasks: list[Task]) -> dict[str, str]:
    if source == GOLD:
        if not any(task.patch for task in tasks):
            raise InputError(
                "The dataset has no gold patches: its rows lack `patch` or `solution`."
            )
        return {task.instance_id: task.patch for task in tasks}
    if Path(source, PLAN_FILE).exists():
        raise InputError(f"{source} is a run. Grade it with: agentttc grade --out {source}")
    patches = load_patches(Path(source))
    require_known(list(patches), tasks, source)
    return patches
