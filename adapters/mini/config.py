"""mini-swe-agent's `model` section, as its LiteLLM classes read it, and what it means to us."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field, field_validator

from agentttc.config import TTCConfig, explained
from agentttc.errors import ConfigError

# LiteLLM consumes these itself. All other model_kwargs go to the server.
_LITELLM_ONLY = frozenset(
    """
    additional_drop_params allowed_openai_params api_base api_key api_version base_url caching
    custom_llm_provider default_headers drop_params extra_body extra_headers headers
    input_cost_per_token max_retries metadata num_retries organization output_cost_per_token
    request_timeout timeout
    """.split()  # noqa: SIM905
)
_URL_VARIABLES = {
    "hosted_vllm": ("HOSTED_VLLM_API_BASE",),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
}


class TTCModelConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())

    model_name: str
    """The model's name on the server, with or without a LiteLLM prefix such as `hosted_vllm/`."""
    base_url: str | list[str] | None = None
    """The server's API, or a list of replicas. None looks where LiteLLM would."""
    api_key: str | None = Field(default=None, repr=False)
    """The server's key. None looks where LiteLLM would, and then in VLLM_API_KEY."""
    ttc: TTCConfig = Field(default_factory=TTCConfig)
    """How candidates are sampled and chosen."""

    model_kwargs: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Fields for every request, such as `temperature`. LiteLLM's own keys are not sent."""
    litellm_model_registry: Path | None = Field(
        default_factory=lambda: os.getenv("LITELLM_MODEL_REGISTRY_PATH"), validate_default=True
    )
    """A JSON file of token prices, in LiteLLM's format."""
    set_cache_control: Literal["default_end"] | None = None
    """Accepted, and changes nothing: vLLM caches prompts unasked."""
    cost_tracking: Literal["default", "ignore_errors"] = "default"
    """Accepted, and changes nothing: a model with no price costs 0."""
    format_error_template: str = "{{ error }}"
    """The Jinja template of the message that answers a reply with no valid action."""
    observation_template: str = (
        "{% if output.exception_info %}<exception>{{output.exception_info}}</exception>\n"
        "{% endif %}<returncode>{{output.returncode}}</returncode>\n"
        "<output>\n{{output.output}}</output>"
    )
    """The Jinja template that shows a command's result to the model."""
    multimodal_regex: str = ""
    """Finds images in a message's text, as in mini-swe-agent. Empty finds none."""

    @field_validator("ttc", "model_kwargs", mode="before")
    @classmethod
    def _allow_empty_section(cls, section: Any) -> Any:
        return {} if section is None else section

    @property
    def _provider(self) -> str:
        return self.model_kwargs.get("custom_llm_provider") or self.model_name.partition("/")[0]

    @property
    def server_url(self) -> str | list[str] | None:
        from_environment = map(os.getenv, _URL_VARIABLES.get(self._provider, ()))
        given = (self.base_url, *map(self.model_kwargs.get, ("api_base", "base_url")))
        return next(filter(None, (*given, *from_environment)), None)

    @property
    def server_key(self) -> str | None:
        key = self.api_key or self.model_kwargs.get("api_key")
        # Only where LiteLLM would have sent it: `openai/gpt-oss-120b` with our base_url is no
        # reason to hand a server the user's OpenAI key.
        if self._provider == "hosted_vllm" or (self._provider == "openai" and not self.base_url):
            key = key or os.getenv(f"{self._provider.upper()}_API_KEY")
        return str(key or os.getenv("VLLM_API_KEY") or "").strip() or None

    @property
    def headers(self) -> dict[str, str]:
        sections = map(self.model_kwargs.get, ("default_headers", "headers", "extra_headers"))
        return {name: str(value) for each in sections for name, value in (each or {}).items()}

    @property
    def effective_ttc(self) -> TTCConfig:
        """`ttc`, with LiteLLM's and mini's timeout and retries where it sets none."""
        kwargs, attempts = self.model_kwargs, os.getenv("MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT")
        stock = {
            "timeout": kwargs.get("timeout") or kwargs.get("request_timeout"),
            "retries": max(0, int(attempts) - 1) if attempts else kwargs.get("num_retries"),
        }
        given = {key: value for key, value in stock.items() if value is not None}
        own = {key: getattr(self.ttc, key) for key in self.ttc.model_fields_set}
        with explained(TTCConfig, "model_kwargs"):
            return TTCConfig(**(given | own)) if given else self.ttc

    def request_fields(self, overrides: dict[str, Any]) -> dict[str, Any]:
        kwargs = self.model_kwargs | overrides
        unwanted = _LITELLM_ONLY.union(kwargs.get("additional_drop_params") or ())
        fields = {k: v for k, v in kwargs.items() if k not in unwanted and v is not None}
        return fields | (kwargs.get("extra_body") or {})

    @cached_property
    def token_prices(self) -> tuple[float, float]:
        """For input and output, from model_kwargs or the LiteLLM registry file."""
        prices = self._registry_entry() | self.model_kwargs
        return (
            float(prices.get("input_cost_per_token") or 0),
            float(prices.get("output_cost_per_token") or 0),
        )

    def _registry_entry(self) -> dict[str, Any]:
        path = self.litellm_model_registry
        if not (path and path.is_file()):
            return {}
        try:
            registry = orjson.loads(path.read_text(encoding="utf-8-sig"))
            names = (self.model_name, self.model_name.partition("/")[2])
            return dict(next(filter(None, map(registry.get, names)), {}))
        except (ValueError, AttributeError, TypeError) as error:
            raise ConfigError(f"{path} must be a JSON object of models: {error}") from None


class TTCTextModelConfig(TTCModelConfig):
    action_regex: str = r"```mswea_bash_command\s*\n(.*?)\n```"
    """Finds the command in a reply. It must match exactly once, and may have one group."""
    format_error_template: str = (
        "Please always provide EXACTLY ONE action in triple backticks, "
        "found {{actions|length}} actions."
    )
    """The Jinja template of the message that answers a reply without exactly one action."""

    @field_validator("action_regex")
    @classmethod
    def _check_regex(cls, pattern: str) -> str:
        try:
            groups = re.compile(pattern).groups
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if groups > 1:
            raise ValueError("only the command may be a group; write the others as (?:...)")
        return pattern
