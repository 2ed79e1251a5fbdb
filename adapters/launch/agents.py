"""The agents that we can start, and how each is pointed at the proxy.

Only by arguments, variables and files of our own, so that the user's config stays as it is. The key
is never an argument: other users of the machine can read those.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from agentttc.errors import InputError

_PROVIDER = "agentttc"
_KEY_VARIABLE = "AGENTTTC_API_KEY"
# A search may take ten minutes after the draft, which is longer than some agents wait.
_PATIENCE_MS = 30 * 60 * 1000
_LONGEST_REPLY = 32_000


class ProxyAccess(NamedTuple):
    url: str
    key: str
    model: str
    # The model's context window, if the server tells.
    window: int | None
    # For files that the agent is to read. Only this user can, and it goes when the agent ends.
    folder: Path

    def file(self, name: str, content: Any) -> str:
        (path := self.folder / name).write_text(json.dumps(content))
        return str(path)

    @property
    def longest_reply(self) -> int:
        return min(_LONGEST_REPLY, (self.window or 4 * _LONGEST_REPLY) // 4)


class Invocation(NamedTuple):
    # They come before the user's own.
    arguments: list[str]
    variables: dict[str, str]


def _codex(proxy: ProxyAccess) -> Invocation:
    provider = {
        "name": _PROVIDER,
        "base_url": proxy.url,
        "env_key": _KEY_VARIABLE,
        "wire_api": "responses",
        "stream_idle_timeout_ms": _PATIENCE_MS,
    }
    settings = {f"model_providers.{_PROVIDER}.{name}": value for name, value in provider.items()}
    # Only OpenAI's own servers can search the web.
    settings |= {"model_provider": _PROVIDER, "model": proxy.model, "web_search": "disabled"}
    if proxy.window:
        settings["model_context_window"] = proxy.window
    pairs = (("-c", f"{name}={json.dumps(value)}") for name, value in settings.items())
    return Invocation([word for pair in pairs for word in pair], {_KEY_VARIABLE: proxy.key})


def _claude(proxy: ProxyAccess) -> Invocation:
    roles = [f"ANTHROPIC_DEFAULT_{size}_MODEL" for size in ("OPUS", "SONNET", "HAIKU")]
    variables = dict.fromkeys([*roles, "CLAUDE_CODE_SUBAGENT_MODEL"], proxy.model)
    variables |= {f"CLAUDE_CODE_USE_{cloud}": "0" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")}
    variables |= {
        "ANTHROPIC_BASE_URL": proxy.url.removesuffix("/v1"),
        # It would ask whether to use an API key, and write the answer into the user's config.
        "ANTHROPIC_AUTH_TOKEN": proxy.key,
        "ANTHROPIC_API_KEY": "",
        "API_TIMEOUT_MS": str(_PATIENCE_MS),
        # That header opens the prompt and changes with each request, so no prefix would be cached.
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
    }
    if proxy.window:
        variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(proxy.window)
        variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(proxy.longest_reply)
    # The `env` of the user's settings wins over the environment, and these win over that.
    settings = proxy.file("settings.json", {"env": variables})
    return Invocation(["--settings", settings, "--model", proxy.model], variables)


def _opencode(proxy: ProxyAccess) -> Invocation:
    limit = {"context": proxy.window, "output": proxy.longest_reply}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": proxy.url, "apiKey": proxy.key, "timeout": _PATIENCE_MS},
        "models": {proxy.model: {"limit": limit} if proxy.window else {}},
    }
    model = f"{_PROVIDER}/{proxy.model}"
    config = {"provider": {_PROVIDER: provider}, "enabled_providers": [_PROVIDER]}
    content = json.dumps({**config, "model": model, "small_model": model})
    return Invocation([], {"OPENCODE_CONFIG_CONTENT": content})


def _qwen(proxy: ProxyAccess) -> Invocation:
    arguments = ["--auth-type", "openai", "--openai-base-url", proxy.url, "--model", proxy.model]
    return Invocation(arguments, {"OPENAI_API_KEY": proxy.key})


def _aider(proxy: ProxyAccess) -> Invocation:
    model = f"openai/{proxy.model}"
    about: dict[str, Any] = {"litellm_provider": "openai", "mode": "chat"}
    about |= {"max_input_tokens": proxy.window} if proxy.window else {}
    arguments = ["--model", model, "--weak-model", model, "--openai-api-base", proxy.url]
    arguments += ["--model-metadata-file", proxy.file("models.json", {model: about})]
    # A project's .env would win over OPENAI_API_KEY.
    return Invocation(arguments, {"AIDER_OPENAI_API_KEY": proxy.key})


def _mini(proxy: ProxyAccess) -> Invocation:
    variables = {"HOSTED_VLLM_API_BASE": proxy.url, "HOSTED_VLLM_API_KEY": proxy.key}
    # It would ask for a model and a key to keep, and stop at a model that has no price.
    variables |= {"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors"}
    return Invocation(["--model", f"hosted_vllm/{proxy.model}"], variables)


class KnownAgent(NamedTuple):
    title: str
    install: str
    invocation: Callable[[ProxyAccess], Invocation]
    # What runs its commands, and so those in a copy.
    shell: str = "bash"


# By the name of the agent's program.
AGENTS = {
    "codex": KnownAgent("Codex", "npm install -g @openai/codex", _codex),
    "claude": KnownAgent("Claude Code", "npm install -g @anthropic-ai/claude-code", _claude),
    "opencode": KnownAgent("opencode", "npm install -g opencode-ai", _opencode),
    "qwen": KnownAgent("Qwen Code", "npm install -g @qwen-code/qwen-code", _qwen),
    "aider": KnownAgent("aider", "uv tool install --python 3.12 aider-chat", _aider),
    "mini": KnownAgent("mini-swe-agent", "uv tool install mini-swe-agent", _mini, "/bin/sh"),
}


def program_named(name: str) -> str:
    """From that name or the agent's title, as in `claude-code`."""
    for program, agent in AGENTS.items():
        if name.lower().replace("-", " ") in (program, agent.title.lower().replace("-", " ")):
            return program
    raise InputError(
        f"no agent is named {name!r}; give one of {', '.join(AGENTS)}, "
        "or point yours at `agentttc serve --workspace .`"
    )
