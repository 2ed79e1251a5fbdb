"""Splits keep a repository's tasks together, and in any case the replies to one task."""

import random
import re
from collections import defaultdict
from collections.abc import Mapping

_VALIDATION_PARTS = 5
_SWE_BENCH_ID = re.compile(r"(.+)__(.+)-\d+")

# Each task's repository.
Repositories = Mapping[str, str]


def repository_of(task: str) -> str:
    """A task that is not named as SWE-bench's are is a repository of its own."""
    match = _SWE_BENCH_ID.fullmatch(task)
    return "/".join(match.groups()) if match else task


def folds_of(tasks: Repositories, most: int, seed: int, fewest: int = 2) -> list[set[str]]:
    """Up to `most` folds, as even as whole repositories allow.

    Where there are not `fewest` repositories, each task stands for one.
    """
    by_repository = len(set(tasks.values())) >= fewest
    groups = defaultdict[str, set[str]](set)
    for task in random.Random(seed).sample(sorted(tasks), len(tasks)):
        groups[tasks[task] if by_repository else task].add(task)
    folds: list[set[str]] = [set() for _ in range(min(most, len(groups)))]
    for group in sorted(groups.values(), key=len, reverse=True):
        min(folds, key=len).update(group)
    return folds


def validation_tasks(tasks: Repositories, seed: int) -> set[str]:
    """About a fifth of them."""
    folds = folds_of(tasks, _VALIDATION_PARTS, seed, fewest=_VALIDATION_PARTS)
    return min(folds, key=lambda fold: abs(len(fold) * _VALIDATION_PARTS - len(tasks)))
