"""Pools of patches as JSON Lines: `{files, candidates: [{patch}]}` a line."""

import lzma
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from agentttc.config import MAX_CANDIDATES
from agentttc.errors import InputError
from agentttc.problems import problem_text


class _Patch(BaseModel):
    patch: str | None


class PatchPool(BaseModel):
    """Any other field, such as a label, is never read."""

    instance_id: str | None = None
    files: dict[str, str | None] = {}
    candidates: list[_Patch] = Field(min_length=1, max_length=MAX_CANDIDATES)

    @property
    def patches(self) -> list[str]:
        return [candidate.patch or "" for candidate in self.candidates]


def read_patch_pools(path: Path) -> Iterator[PatchPool]:
    opener = lzma.open if path.suffix.lower() == ".xz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield _pool(line, f"{path}, line {number}")
    except (OSError, EOFError, UnicodeDecodeError, lzma.LZMAError) as error:
        raise InputError(f"cannot read {path}: {error}; give JSON Lines in UTF-8") from None


def _pool(line: str, place: str) -> PatchPool:
    try:
        return PatchPool.model_validate_json(line)
    except ValidationError as error:
        raise InputError(
            f"{place} is no row of `files` and `candidates` ({problem_text(error.errors()[0])}); "
            "to pick among predictions files, give several, with --dataset and --out"
        ) from None
