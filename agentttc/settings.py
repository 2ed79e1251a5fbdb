"""What all settings share: they are frozen, and a key that we do not know is an error."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    # Each field has a docstring, which pydantic is not asked to read: that slows every start.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and ("." in name or ":" in name)


def named(value: Any) -> Any:
    """Lets `strategy: vote` stand for `strategy: {name: vote}`."""
    if isinstance(value, str):
        value = {"name": value}
    if isinstance(value, dict) and isinstance(name := value.get("name"), str):
        return value | {"name": name.strip() if is_import_path(name) else name.strip().lower()}
    return value
