"""Splits are by task, or by repository: replies to one task are too alike to test each other."""

import random
import re
from collections import Counter
from collections.abc import Iterable

from agentttc.errors import InputError

VALIDATION_SHARE = 0.2
_SWE_BENCH_ID = re.compile(r"(.+__.+)-\d+")


def repository_of(task: str) -> str:
    """A task that is not named as SWE-bench's are is a repository of its own."""
    match = _SWE_BENCH_ID.fullmatch(task)
    return match[1] if match else task


def validation_tasks(tasks: Iterable[str], seed: int) -> set[str]:
    names = sorted(set(tasks))
    if len(names) < 2:
        raise InputError("training needs replies to two tasks or more, to validate on one")
    return set(random.Random(seed).sample(names, max(1, round(VALIDATION_SHARE * len(names)))))


def folds_of(tasks: Iterable[str], count: int) -> list[set[str]]:
    """The tasks that each fold holds out: whole repositories, in shares as even as they allow."""
    names = sorted(set(tasks))
    sizes = Counter(map(repository_of, names))
    if count > len(sizes):
        raise InputError(f"the data has {len(sizes)} repositories; ask for no more folds than that")
    folds: list[set[str]] = [set() for _ in range(count)]
    for repository, _ in sizes.most_common():
        min(folds, key=len).update(name for name in names if repository_of(name) == repository)
    return folds
