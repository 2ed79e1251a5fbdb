"""Checks the parts of a caller's chat request that we read. The server judges the rest."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentttc.config import TTCConfig
from agentttc.engines.base import ChatRequest
from agentttc.errors import InputError
from agentttc.problems import field_of

# Their results cannot be had for a chosen reply.
_WANT_MORE_THAN_A_MESSAGE = (
    "audio",
    "echo",
    "functions",
    "logprob_token_ids",
    "prompt_logprobs",
    "use_beam_search",
)


class MalformedRequestError(InputError):
    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True)


class _Schema(_Shape):
    properties: dict[str, Any] | None = None
    required: list[str] | None = None


class _Function(_Shape):
    name: str
    parameters: _Schema | None = None


class _Tool(_Shape):
    function: _Function | None = None


class _Request(_Shape):
    model: str = Field(min_length=1)
    messages: list[Any] = Field(min_length=1)
    tools: list[_Tool] | None = Field(default=None, fail_fast=True)
    n: int | None = None
    top_logprobs: int | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    max_tokens: float | None = None
    max_completion_tokens: float | None = None
    logit_bias: dict[Any, Any] | None = None


def check_request(request: Any) -> None:
    try:
        _Request.model_validate(request)
    except ValidationError as error:
        problem = error.errors()[0]
        param = field_of(problem) or None
        reason = problem["msg"]
        if problem["type"] == "model_type":
            reason = "it must be a JSON object"
        raise MalformedRequestError(f"{param or 'the request'}: {reason}", param) from None
    # By hand, since a model for each would be the largest cost of a step with a long history.
    for number, message in enumerate(request["messages"]):
        if flaw := _flaw_in(message):
            param = f"messages.{number}{flaw[0]}"
            raise MalformedRequestError(f"{param}: it must be {flaw[1]}", param)


def _flaw_in(message: Any) -> tuple[str, str] | None:
    """The field that is wrong, and what it must be."""
    if not isinstance(message, dict):
        return "", "a JSON object"
    if not isinstance(message.get("role"), str):
        return ".role", "a string"
    content, calls = message.get("content"), message.get("tool_calls")
    if not (content is None or isinstance(content, str) or _are_parts(content)):
        return ".content", "a string, a list of parts, or null"
    if calls and not (isinstance(calls, list) and all(isinstance(call, dict) for call in calls)):
        return ".tool_calls", "a list of JSON objects"
    return None


def _are_parts(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part.get("text", "") if isinstance(part, dict) else part, str)
        for part in content
    )


def asks_for_tokens(request: ChatRequest) -> bool:
    """As a rollout for reinforcement learning does."""
    return bool(request.get("logprobs") or request.get("return_token_ids"))


def reason_not_to_select(request: ChatRequest, config: TTCConfig) -> str | None:
    """What the request asks for that one chosen message cannot give."""
    if request.get("n") not in (None, 1):
        return "n"
    if any(not tool.get("function") for tool in request.get("tools") or ()):
        return "tools that are not functions"
    if (top := request.get("top_logprobs")) and (top < 0 or not request.get("logprobs")):
        return "top_logprobs below 0, or without logprobs"
    if asks_for_tokens(request):
        if config.engine == "local":
            return "logprobs or return_token_ids on the local engine"
        if request.get("include_reasoning") is False:
            return "logprobs or return_token_ids that leave out the reasoning"
        strategy = config.strategy
        if request.get("logprobs") and (strategy.needs.resume or not strategy.readout.is_plain):
            return "logprobs beside a strategy that forks or runs a probe"
    return next(filter(request.get, _WANT_MORE_THAN_A_MESSAGE), None)
