"""The kinds of evidence that we ship. Each file here defines one, and is found by being here."""

import importlib
import pkgutil
from collections.abc import Iterator

from agentttc.evidence.base import Evidence
from agentttc.seams import Seam


def _shipped() -> Iterator[type[Evidence]]:
    for file in pkgutil.iter_modules(__path__, f"{__name__}."):
        for value in vars(importlib.import_module(file.name)).values():
            if getattr(value, "__module__", "") == file.name and Evidence in _bases(value):
                yield value


def _bases(value: object) -> tuple[type, ...]:
    return value.__mro__ if isinstance(value, type) else ()


KINDS = Seam[Evidence]("kind of evidence", Evidence, sorted(_shipped(), key=lambda k: k.stage))
