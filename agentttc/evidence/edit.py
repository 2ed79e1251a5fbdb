"""What a candidate changes in the project, however that came to be known."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from agentttc.evidence.code import ChangeShape, shape_of
from agentttc.evidence.sandbox import Change
from agentttc.findings import EditEffect
from agentttc.trigger import names

# A package's own `test` or `testing` folder is source: it holds tools for its users' tests.
_TEST = re.compile(
    r"^(?:test|testing|t|spec)/|(?:^|/)(?:tests|__tests__|__snapshots__|testdata|src/test)/"
    r"|(?:^|/)(?:test_[^/]*|tests\.py|[^/]*[_.](?:test|spec)\.\w+)$|^bin/(?:doc)?test$"
)
_TEST_CONFIGURATION = re.compile(
    r"conftest\.py|(?:site|user)customize\.py|.*\.pth|\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg"
    r"|pyproject\.toml|noxfile\.py|package\.json|(?:jest|vitest|karma)\.(?:conf|setup).*"
    r"|\.mocharc.*|\.rspec|phpunit\.xml.*|pom\.xml|makefile|rakefile"
)


@dataclass(frozen=True)
class Edit:
    changes: Sequence[Change]
    # Those that are neither tests nor their configuration.
    source: Sequence[Change]
    shape: ChangeShape
    # Whether the changes hold whole files, and not only the text around each.
    whole: bool

    @classmethod
    def of(cls, changes: Sequence[Change], roots: Sequence[str], whole: bool = True) -> Self:
        relative = [change._replace(path=names.relative(change.path, roots)) for change in changes]
        is_source = [not decides_tests(change.path) for change in relative]
        # A fix that adds a test votes with one that does not.
        voted = [c for c, kept in zip(relative, is_source, strict=True) if kept or not c.after]
        shape = shape_of(voted if any(is_source) else relative, fragments=not whole)
        source = [change for change, kept in zip(changes, is_source, strict=True) if kept]
        return cls(changes, source, shape, whole)

    def effect(self, observed: bool = False, doubt: str = "") -> EditEffect:
        shape = self.shape
        return EditEffect(
            id=shape.id,
            observed=observed,
            size=shape.size,
            doubt=doubt or ("changes only comments or layout" if shape.cosmetic else ""),
            destroyed=sorted(shape.destroyed),
        )


def decides_tests(path: str) -> bool:
    """Whether a file, named from the project's root, is a test or says how tests are run."""
    name = posixpath.basename(path).lower()
    shadows_a_runner = path.partition("/")[0].removesuffix(".py") in ("pytest", "unittest")
    return bool(_TEST.search(path) or _TEST_CONFIGURATION.fullmatch(name) or shadows_a_runner)
