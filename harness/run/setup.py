"""What every arm of a run shares (prompts, limits, sampling, environment), and what it does not."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from minisweagent.agents.default import AgentConfig
from minisweagent.config import builtin_config_dir, get_config_from_spec
from minisweagent.environments import get_environment_class
from minisweagent.utils.serialize import recursive_merge

from agentttc.adapters.mini import TTCModel, TTCTextModel
from agentttc.config import TTCConfig, explained, load_config
from agentttc.errors import ConfigError
from agentttc.harness.environment import SandboxConfig
from agentttc.problems import invalid_yaml
from agentttc.secrets import redact

logger = logging.getLogger(__name__)

_SECTIONS = ("agent", "environment", "model", "run")
_ADDRESSES = ("base_url", "api_base", "api_key")
# Two of these are also names in `ttc`, where they mean something else.
_SAMPLING = ("temperature", "top_p", "top_k", "max_tokens", "seed", "reasoning_effort")
_OUR_DEFAULTS = {
    "agent": {"cost_limit": 0},
    "environment": {"env": {"BASH_ENV": "/root/.bashrc"}},  # mini sets it for tool calls only.
}
# mini's own prompt asks for a git patch of /testbed.
_PLAIN_PROMPT = """\
<task>
{{task}}
</task>

Do this task by running shell commands. Each starts in {{cwd}}, in a new shell, so `cd` and
variables do not carry over. Use no command that waits for input.

Your work will be judged by the files that you leave on this machine. Running programs are not kept.

Look around first, and check your work. When it is done, run this command, on its own. You cannot
go on after it.

echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT
"""
# No network; a process namespace, so that a timeout kills children; the image's own /root.
_APPTAINER_FLAGS = "--contain --cleanenv --pid --net --network=none --no-mount=home,tmp"


@dataclass(frozen=True)
class Setup:
    """mini-swe-agent's configuration, less the `ttc` section."""

    agent: dict[str, Any]
    environment: dict[str, Any]
    model: dict[str, Any]
    run: dict[str, Any]
    text: bool
    urls: list[str]

    @property
    def uses_docker(self) -> bool:
        return bool(self.environment["environment_class"] == "docker")

    def settings(self) -> dict[str, Any]:
        """All that bears on a result: not where the servers are, nor their keys."""
        model = _without(self.model, _ADDRESSES)
        model["model_kwargs"] = _without(model.get("model_kwargs") or {}, _ADDRESSES)
        shared = {"agent": self.agent, "environment": self.environment, "run": self.run}
        return dict(redact(shared | {"model": model, "text": self.text}))

    def new_model(
        self, ttc: TTCConfig, url: str | None, repeat: int = 0, **request: Any
    ) -> TTCModel:
        if isinstance(seed := (self.model.get("model_kwargs") or {}).get("seed"), int):
            request["seed"] = seed + repeat  # Or else every repeat would be the same.
        settings = recursive_merge(self.model, {"model_kwargs": request})
        return (TTCTextModel if self.text else TTCModel)(**settings, base_url=url, ttc=ttc)


def load_setup(
    model: str,
    urls: Sequence[str],
    specs: Sequence[str],
    text: bool,
    environment: str,
    recorded: dict[str, Any] | None = None,
    *,
    plain: bool = False,
) -> Setup:
    """mini's own SWE-bench configuration, or an earlier run's, and then each of `specs` over it."""
    given = recursive_merge(recorded, *map(_read_spec, specs))
    model_class = str(given.get("model", {}).pop("model_class", "TTCModel")).rpartition(".")[2]
    if model_class not in ("TTCModel", "TTCTextModel"):
        raise ConfigError("--config: every arm uses our model class; remove model.model_class")
    if "ttc" in given.get("model", {}):
        raise ConfigError("--config is shared by all arms; give model.ttc in --arms instead")
    text = text or model_class == "TTCTextModel"
    stock = builtin_config_dir / "benchmarks" / f"swebench{'_backticks' * text}.yaml"
    prompt = {"agent": {"instance_template": _PLAIN_PROMPT}} if plain else {}
    defaults = [] if recorded else [get_config_from_spec(stock), _OUR_DEFAULTS, prompt]
    config = recursive_merge({"run": {}}, *defaults, given)

    if unknown := config["agent"].keys() - (AgentConfig.model_fields.keys() - {"output_path"}):
        raise ConfigError(f"--config: unknown setting agent.{min(unknown)}")
    with explained(AgentConfig, "agent"):
        agent = AgentConfig(**config["agent"]).model_dump(exclude_unset=True)

    model_config = (TTCTextModel if text else TTCModel).config_class
    if misplaced := config["model"].keys() & _SAMPLING:
        raise ConfigError(f"--config: give {min(misplaced)} as model.model_kwargs.{min(misplaced)}")
    with explained(model_config, "model"):
        checked = model_config(**config["model"] | {"model_name": model})
    found = list(urls) or checked.server_url or []
    urls = [found] if isinstance(found, str) else found
    # The key is looked up here, since the nodes of a cluster lack this shell's variables.
    key = checked.model_copy(update={"base_url": urls}).server_key
    return Setup(
        agent=agent,
        environment=_checked_environment(config["environment"], environment),
        model=_without(config["model"], ["base_url"]) | {"model_name": model, "api_key": key},
        run=config["run"],
        text=text,
        urls=urls,
    )


def load_arms(sources: Sequence[str]) -> dict[str, TTCConfig]:
    """Each arm, named after its preset or its file."""
    arms: dict[str, TTCConfig] = {}
    for source in sources:
        config, path = load_config(source), Path(source)
        name = re.sub(r"[^\w.+-]|^\.", "_", path.stem) if path.is_file() else source.lower()
        if name in arms:
            raise ConfigError(f"two arms are named {name}; list each once, or rename a file")
        if path.is_file() and (ignored := _beside_ttc(yaml.safe_load(path.read_bytes()))):
            logger.warning(
                "%s: an arm is only a `ttc` section, so this is ignored: %s. "
                "Settings for all arms go in --config.",
                source,
                ", ".join(ignored),
            )
        arms[name] = config.model_copy(update={"log": None})
    if not arms:
        raise ConfigError("--arms names no arm; try --arms baseline,default")
    return arms


def _beside_ttc(content: Any) -> list[str]:
    if not (isinstance(content, dict) and content.keys() & {"model", "ttc"}):
        return []
    model = content["model"] if isinstance(content.get("model"), dict) else {}
    return [*_without(content, ["model", "ttc"]), *_without(model, ["ttc", "model_class"])]


def _read_spec(spec: str) -> dict[str, Any]:
    shown = spec.partition("=")[0]  # What follows may be a key.
    try:
        is_file = "=" not in spec and Path(spec).is_file()
        content = yaml.safe_load(Path(spec).read_bytes()) if is_file else get_config_from_spec(spec)
    except (OSError, ValueError):
        raise ConfigError(f"--config {shown} is neither a file nor KEY=VALUE") from None
    except yaml.YAMLError as error:
        raise ConfigError(invalid_yaml(f"--config {shown}", error)) from None
    content = content or {}
    if not isinstance(content, dict) or not all(
        name in _SECTIONS and isinstance(section, dict | None) for name, section in content.items()
    ):
        raise ConfigError(
            f"--config {shown} may hold only the sections {', '.join(_SECTIONS)}, "
            "as in agent.step_limit=100 or model.model_kwargs.temperature=1"
        )
    return {name: section for name, section in content.items() if section}


def _checked_environment(settings: dict[str, Any], chosen: str) -> dict[str, Any]:
    kind = chosen or settings["environment_class"]
    settings = _without(settings, ["environment_class"])
    if kind == "docker":
        with explained(SandboxConfig, "environment"):
            settings = SandboxConfig(**settings).model_dump(exclude={"image", "owner"})
    elif kind in ("apptainer", "singularity"):
        # The agent must seem to be root, and must not have a real root's capabilities.
        flags = [*_APPTAINER_FLAGS.split(), "--fakeroot" if os.geteuid() else "--no-privs"]
        settings = {"executable": kind, "exec_args": flags} | settings
        kind = "singularity"
    else:
        try:
            name = get_environment_class(kind).__name__
        except ValueError as error:
            raise ConfigError(f"--environment: {error}") from None
        if name in ("LocalEnvironment", "BubblewrapEnvironment"):
            raise ConfigError(f"{kind} cannot run a task's image; use docker or apptainer")
    return settings | {"environment_class": kind}


def _without(settings: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}
