"""Parts that users can swap: each is named by an alias or an import path, or is an instance."""

import difflib
import pkgutil
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from pydantic import SerializationInfo, ValidationError

from agentttc.settings import Settings, is_import_path, named


class Part(Settings):
    """A strategy, a trigger or a kind of evidence. Its fields are its settings."""

    name: str = ""
    """Its alias, or the import path of its class."""

    def model_post_init(self, context: Any, /) -> None:
        if not self.name:
            object.__setattr__(self, "name", import_path_of(self))


P = TypeVar("P", bound=Part)


class Seam(Generic[P]):
    """One place for a part, and the parts that we ship for it. The first is the default."""

    def __init__(self, noun: str, base: type, shipped: Iterable[type[P]]) -> None:
        self.noun, self._base = noun, base
        self.aliases: dict[str, type[P]] = {k.model_fields["name"].default: k for k in shipped}

    def find(self, name: Any) -> type[P]:
        if is_import_path(name):
            kind: type[P] = import_class(name)
            if not issubclass(kind, self._base):
                raise ValueError(f"{name} must be a subclass of agentttc.{self._base.__name__}")
            return kind
        if not isinstance(name, str) or name not in self.aliases:
            close = difflib.get_close_matches(str(name), self.aliases, n=1)
            guess = f"did you mean {close[0]!r}? " if close else ""
            raise ValueError(
                f"no {self.noun} is named {name!r}; {guess}"
                f"give one of {', '.join(self.aliases)}, or the import path of your own"
            )
        return self.aliases[name]

    def build(self, value: Any) -> P:
        """From a user's setting. An import path runs that module's code."""
        if isinstance(value, self._base):
            part: P = value  # type: ignore[assignment]
            return part
        if not isinstance(section := named(value), dict):
            raise ValueError(f"give a {self.noun}'s name, its settings, or an instance")
        own = dict(section)
        kind = self.find(own.pop("name", next(iter(self.aliases))))
        return kind.model_validate(own)

    def from_log(self, section: Any) -> P | None:
        """None if it is not ours, or is from a later release. A log's paths are never imported."""
        try:
            return self.aliases[section["name"]].model_validate(section)
        except (KeyError, TypeError, ValidationError):
            return None

    def name_of(self, part: P) -> str:
        """The name that `build` makes such a part from."""
        return part.name if self.aliases.get(part.name) is type(part) else import_path_of(part)

    def dump(self, part: P, info: SerializationInfo) -> dict[str, Any]:
        return part.model_dump(mode=info.mode) | {"name": self.name_of(part)}


def import_path_of(instance: object) -> str:
    return f"{type(instance).__module__}.{type(instance).__qualname__}"


def import_class(path: str) -> type:
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"cannot import {path} ({error}); install its package here, or mend the path"
        ) from None
    if not isinstance(found, type):
        raise ValueError(f"{path} is not a class; give the path as package.module.Class")
    return found
