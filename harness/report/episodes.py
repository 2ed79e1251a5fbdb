"""The viewer's page that goes with a report, in which a task's episodes lie side by side."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agentttc.harness.report.arms import Arm, load_arms
from agentttc.harness.report.build import Report
from agentttc.harness.store.folder import PATCH_FILE
from agentttc.harness.store.tally import outcome_of
from agentttc.view.attempts import Attempt
from agentttc.view.page import is_large, link_to, side_by_side, write_page
from agentttc.view.run import RunView


def save_episodes(
    report: Report, folders: list[Path], path: Path, back: Path
) -> dict[tuple[str, str], str]:
    """Returns the link for each gained or lost task, by its arm and its name."""
    attempts = {arm.name: dict(_attempts_of(arm)) for arm in load_arms(folders)}
    pairs = {
        (each.arm, flip.task): _telling_pair(
            attempts[each.baseline][flip.task], attempts[each.arm][flip.task], gained
        )
        for each in report.comparisons
        for gained, flips in [(True, each.gained), (False, each.lost)]
        for flip in flips
    }
    every = [each for arm in attempts.values() for repeats in arm.values() for each in repeats]
    if is_large(file for each in every for file in (each.log, each.trajectory) if file):
        linked = {each for pair in pairs.values() for each in pair}
        every = [replace(each, left_out=each not in linked) for each in every]
    write_page(RunView(folders[0], every), path, back)
    return {flip: link_to(path) + side_by_side(*pair) for flip, pair in pairs.items()}


def _telling_pair(
    baseline: list[Attempt], arm: list[Attempt], gained: bool
) -> tuple[Attempt, Attempt]:
    """A repeat that the better arm resolved, and one that the other finished and did not."""

    def best(repeats: list[Attempt], outcome: str) -> Attempt:
        return max(repeats, key=lambda a: (a.outcome == outcome, a.outcome != "resolved"))

    outcomes = ("unresolved", "resolved") if gained else ("resolved", "unresolved")
    return best(baseline, outcomes[0]), best(arm, outcomes[1])


def _attempts_of(arm: Arm) -> Iterator[tuple[str, list[Attempt]]]:
    """Each task's repeats, with those that have not run."""

    def attempt(task: str, repeat: int) -> Attempt:
        if not (episode := arm.played.get((task, repeat))):
            return Attempt(arm.name, str(repeat), task, "missing")
        folder = arm.folder_of(episode)
        # `grade` keeps a patch only among the logs of its tests.
        places = [folder, episode.verdict and arm.root / episode.verdict.logs]
        patch = next(filter(Path.is_file, (each / PATCH_FILE for each in places if each)), None)
        return Attempt(arm.name, str(repeat), task, outcome_of(episode), folder, patch)

    for task, repeats in arm.repeats.items():
        yield task, [attempt(task, repeat) for repeat in range(repeats)]
