"""What a request's `ttc` field may change. Anything that is not allowed here is the server's."""

from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel

from agentttc.config import TTCConfig, explained, merge
from agentttc.errors import ConfigError
from agentttc.settings import named

_PLAIN = ("n", "scope", "filter", "temperature", "early_start", "evidence")
_CHOSEN_BY_NAME = ("strategy", "trigger")
_LIMITS = ("deadline", "stall", "tokens")


def overridden(server: TTCConfig, overrides: dict[str, Any], max_n: int) -> TTCConfig:
    # Refused before validation, which might open a file that a setting names.
    for key, value in overrides.items():
        if key in _CHOSEN_BY_NAME:
            _check_part(key, getattr(server, key), named(value))
        elif key == "limits":
            if isinstance(value, dict) and (others := sorted(value.keys() - _LIMITS)):
                raise _not_allowed(f"limits.{others[0]}", _LIMITS)
        elif key not in _PLAIN:
            raise _not_allowed(key, (*_PLAIN, *_CHOSEN_BY_NAME, "limits", "episode"))
    with explained(TTCConfig, "ttc"):
        config = TTCConfig(**merge(server.model_dump(), overrides))
    _check_at_most("n", config.n, max(max_n, server.n))
    for key in _LIMITS:
        _check_at_most(f"limits.{key}", getattr(config.limits, key), getattr(server.limits, key))
    return config


def _check_part(key: str, current: Any, section: Any) -> None:
    """Numbers, switches and fixed choices may be set. Free text could name a file or a host."""
    if not isinstance(section, dict):
        return
    kinds: tuple[type[BaseModel], ...] = get_args(TTCConfig.model_fields[key].annotation)
    name = section.get("name", current.name)
    for kind in kinds:
        if kind.model_fields["name"].default == name:
            plain = [k for k, field in kind.model_fields.items() if _is_plain(field.annotation)]
            if others := sorted(section.keys() - plain):
                raise _not_allowed(f"{key}.{others[0]}", tuple(plain))


def _is_plain(annotation: Any) -> bool:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal or annotation in (int, float, bool, type(None), ...):
        return True
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return all(_is_plain(field.annotation) for field in annotation.model_fields.values())
    return bool(parts) and all(map(_is_plain, parts[:1] if origin is Annotated else parts))


def _check_at_most(key: str, value: float | None, most: float | None) -> None:
    if most is not None and (value is None or value > most):
        raise ConfigError(f"ttc.{key} may be {most:g} at most on this server")


def _not_allowed(key: str, allowed: tuple[str, ...]) -> ConfigError:
    return ConfigError(f"a request cannot set ttc.{key}; there it can set {', '.join(allowed)}")
