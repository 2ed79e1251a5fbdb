"""The `sandbox` setting: where evidence runs commands."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PlainValidator

from agentttc.evidence.sandbox import Sandbox, Workspace
from agentttc.seams import import_class, import_path_of
from agentttc.secrets import redact
from agentttc.settings import is_import_path, named

_ALIASES = ("auto", "none")


@dataclass(frozen=True)
class SandboxChoice:
    name: str = "auto"
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)
    instance: Sandbox | None = field(default=None, compare=False)

    @classmethod
    def of(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if isinstance(value, Sandbox):
            return cls(import_path_of(value), instance=value)
        if not isinstance(section := named(value or "none"), dict) or "name" not in section:
            raise ValueError("give a sandbox's name, its settings with a `name`, or an instance")
        arguments = dict(section)
        if is_import_path(name := arguments.pop("name")):
            return cls(name, arguments, _build(name, arguments))
        if name not in _ALIASES or arguments:
            raise ValueError("give auto, none, or the import path of your own sandbox")
        return cls(name)

    def within(self, workspace: Workspace) -> Workspace:
        """`auto` keeps the sandbox that came with the agent's environment."""
        return workspace if self.name == "auto" else replace(workspace, sandbox=self.instance)

    def dump(self) -> dict[str, Any]:
        return {"name": self.name, **redact(self.arguments)}


def _build(path: str, arguments: dict[str, Any]) -> Sandbox:
    if not issubclass(kind := import_class(path), Sandbox):
        raise ValueError(f"{path} needs a `try_each` method, as agentttc.Sandbox has")
    try:
        return kind(**arguments)
    except TypeError as error:
        raise ValueError(f"{path} does not take these settings: {error}") from None


AnySandbox = Annotated[
    SandboxChoice, PlainValidator(SandboxChoice.of), PlainSerializer(SandboxChoice.dump)
]
