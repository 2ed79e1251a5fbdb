"""The `sandbox` setting: where evidence runs commands."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PlainValidator

from agentttc.actions import History
from agentttc.errors import ConfigError
from agentttc.evidence.copies.folder import LocalFolder
from agentttc.evidence.copies.scratch import CopiesWithScratch
from agentttc.evidence.copies.settings import FolderSettings
from agentttc.evidence.sandbox import Sandbox, Workspace
from agentttc.seams import import_class, import_path_of
from agentttc.secrets import redact
from agentttc.settings import is_import_path, named
from agentttc.trigger import DEFAULT_TRIGGER, Edits, Trigger

_ALIASES = ("auto", "none")
_FOLDER = "folder"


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
        if name == _FOLDER:
            return cls(name, FolderSettings(**arguments).model_dump(mode="json"))
        if name not in _ALIASES or arguments:
            raise ValueError("give auto, folder, none, or the import path of your own sandbox")
        return cls(name)

    def on_folder(self, path: Path, **defaults: Any) -> Self:
        """For an agent that is known to work in `path`. With `none`, its files are only read."""
        if self.name not in ("auto", "none", _FOLDER):
            raise ConfigError(f"ttc.sandbox is {self.name}, so it cannot also be {path}; drop one")
        arguments = defaults | {"run": self.name != "none"} | self.arguments | {"path": path}
        return self.of({"name": _FOLDER, **arguments})

    @cached_property
    def folder(self) -> LocalFolder | None:
        """Opened on first use, since a config is also read where its folder is not."""
        return LocalFolder(FolderSettings(**self.arguments)) if self.name == _FOLDER else None

    def rooted(self, trigger: Trigger) -> Trigger:
        """A trigger that knows the folder for the project's, wherever it lies."""
        if not (self.folder and isinstance(trigger, Edits)):
            return trigger
        settings = {name: getattr(trigger, name) for name in type(trigger).model_fields}
        return type(trigger)(**settings | {"roots": (*trigger.roots, *self.folder.roots)})

    def within(self, workspace: Workspace, history: History, trigger: Trigger) -> Workspace:
        """`auto` keeps the sandbox that came with the agent's environment."""
        if self.folder:
            edits = trigger if isinstance(trigger, Edits) else DEFAULT_TRIGGER
            copies = self.folder.copies and CopiesWithScratch(self.folder.copies, history, edits)
            return replace(workspace, sandbox=copies, read=self.folder.read)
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
