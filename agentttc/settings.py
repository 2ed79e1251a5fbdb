"""What all settings share: they are frozen, and a key that we do not know is an error."""

from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def named(value: Any) -> Any:
    if isinstance(value, str):
        value = {"name": value}
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        return value | {"name": value["name"].strip().lower()}
    return value


# Lets `strategy: vote` stand for `strategy: {name: vote}`.
ByName = BeforeValidator(named)
