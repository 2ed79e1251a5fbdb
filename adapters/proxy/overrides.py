"""What a request's `ttc` field may change. Anything that is not allowed here is the server's."""

from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel

from agentttc.config import TTCConfig, explained, merge
from agentttc.errors import ConfigError
from agentttc.evidence.kinds import KINDS
from agentttc.evidence.settings import EvidenceSettings, switches
from agentttc.seams import Seam
from agentttc.settings import is_import_path, named
from agentttc.strategies import STRATEGIES
from agentttc.trigger import TRIGGERS

_PLAIN = ("n", "scope", "filter", "temperature", "early_start", "stream", "waves")
_SEAMS: dict[str, Seam[Any]] = {"strategy": STRATEGIES, "trigger": TRIGGERS}
_LIMITS = ("deadline", "stall", "tokens")
_EVIDENCE = ("static", "weights", "finalists", "timeout", "deadline")


def overridden(server: TTCConfig, overrides: dict[str, Any], max_n: int) -> TTCConfig:
    # Refused before validation, which might open a file or import a module that a setting names.
    for key, value in overrides.items():
        if key in _SEAMS:
            if isinstance(section := named(value), dict):
                current = _SEAMS[key].name_of(getattr(server, key))
                _check_part(key, _SEAMS[key], section.get("name", current), section)
        elif key == "evidence":
            _check_evidence(switches(value))
        elif key == "limits":
            if isinstance(value, dict) and (others := sorted(value.keys() - _LIMITS)):
                raise _not_allowed(f"limits.{others[0]}", _LIMITS)
        elif key not in _PLAIN:
            raise _not_allowed(key, (*_PLAIN, *_SEAMS, "evidence", "limits", "episode"))
    with explained(TTCConfig, "ttc"):
        changed = merge(server.model_dump(include=set(overrides)), overrides)
        given = {key: getattr(server, key) for key in server.model_fields_set}
        config = TTCConfig(**given | changed)
    _check_at_most("n", config.n, max(max_n, server.n))
    for section, keys in ("limits", _LIMITS), ("evidence", ("timeout", "deadline")):
        for key in keys:
            asked, most = (getattr(getattr(each, section), key) for each in (config, server))
            _check_at_most(f"{section}.{key}", asked, most)
    return config


def _check_evidence(section: Any) -> None:
    for key, value in section.items() if isinstance(section, dict) else ():
        if key in EvidenceSettings.model_fields:
            if key not in _EVIDENCE:
                raise _not_allowed(f"evidence.{key}", (*_EVIDENCE, *KINDS.aliases))
        elif isinstance(value, dict):
            _check_part(f"evidence.{key}", KINDS, key, value)
        elif isinstance(value, bool | None) or value == "auto":
            _check_part(f"evidence.{key}", KINDS, key, {})
        else:
            raise ConfigError(f"a request can set ttc.evidence.{key} to true, false or auto")


def _check_part(key: str, seam: Seam[Any], name: Any, section: dict[str, Any]) -> None:
    """Numbers, switches and fixed choices may be set. Free text could name a file or a host."""
    if is_import_path(name):
        aliases = ", ".join(seam.aliases)
        raise ConfigError(f"a request can name a {seam.noun} only by its alias: {aliases}")
    if isinstance(name, str) and (kind := seam.aliases.get(name)):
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
