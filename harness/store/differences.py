"""Which settings differ between two nested configurations."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Difference:
    setting: str
    before: Any
    after: Any

    def __str__(self) -> str:
        before, after = _brief(self.before), _brief(self.after)
        return f"{self.setting}: " + ("edited" if before == after else f"{before} -> {after}")


def as_saved(settings: dict[str, Any]) -> Any:
    """As they would be read back from a file, so that only a real change is a difference."""
    return json.loads(json.dumps(settings, default=str))


def differences(before: Any, after: Any, path: str = "") -> Iterator[Difference]:
    if isinstance(before, dict) and isinstance(after, dict):
        # Naming another strategy or trigger says enough about the former one's settings.
        renamed = before.get("name") != after.get("name") and "name" in after
        for key in after if renamed else before | after:
            yield from differences(before.get(key), after.get(key), f"{path}.{key}".lstrip("."))
    elif before != after:
        yield Difference(path, before, after)


def _brief(value: Any) -> str:
    text = "unset" if value is None else " ".join(str(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."
